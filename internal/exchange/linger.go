package exchange

import "time"

// Linger is how long a multiplexed stream waits for its end, once the caller has
// left a reply that may be whole. Many servers end a stream in an empty frame of
// its own, and count a reset against the conn. whole says that all of a declared
// length has come. Otherwise this may be a cancel, of which the server should
// hear soon, so the wait only outlasts a delayed acknowledgement.
func Linger(whole bool, rtt time.Duration) time.Duration {
	if whole {
		return time.Second + rtt
	}
	return 50*time.Millisecond + rtt
}
