package dial

import (
	"crypto/ecdh"
	"math"
	"runtime"
	"time"
)

// agreementsInHandshake is how many X25519 key agreements take as much CPU as a
// client's TLS 1.3 handshake does, with its other keys and its system calls.
const agreementsInHandshake = 10

// HandshakeCPU estimates the CPU time of one TLS handshake on this machine. It
// times a computation of its own, because the time of a real handshake includes
// waiting for the network, for the scheduler and for the user's callbacks.
func HandshakeCPU() time.Duration {
	// Being preempted can only make a sample too long.
	const samples = 3
	least := time.Duration(math.MaxInt64)
	for range samples {
		start := time.Now()
		_, _ = ecdh.X25519().NewPrivateKey(make([]byte, 32)) // Working out the public key is one agreement.
		least = min(least, time.Since(start))
	}
	if least == 0 && runtime.GOOS == "windows" {
		return 500 * time.Microsecond // Its clock can be too coarse to tell.
	}
	return agreementsInHandshake * least
}
