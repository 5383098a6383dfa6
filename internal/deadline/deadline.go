// Package deadline reads the headers in which a caller says how long it will wait.
package deadline

import (
	"net/http"
	"strconv"
	"time"
)

// These are the headers' canonical names.
const (
	Envoy   = "X-Envoy-Expected-Rq-Timeout-Ms"
	GRPC    = "Grpc-Timeout"
	Connect = "Connect-Timeout-Ms"
)

// Longest is the most that is taken for a deadline. Callers write more to mean none.
const Longest = 24 * time.Hour

// The specifications of gRPC and of Connect allow so many digits. Envoy has no rule.
const grpcDigits, millisDigits = 8, 10

var grpcUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// Timeout returns the shortest time that h gives, which is zero if it has run out.
// A value that is malformed or over [Longest] is ignored. So is a zero in Envoy's
// header, where it means no limit.
func Timeout(h http.Header) (timeout time.Duration, ok bool) {
	take := func(digits string, most int, unit time.Duration, least uint64) {
		n, err := strconv.ParseUint(digits, 10, 64)
		if err != nil || len(digits) > most || n < least || n > uint64(Longest/unit) {
			return
		}
		if d := time.Duration(n) * unit; !ok || d < timeout {
			timeout, ok = d, true
		}
	}
	for _, value := range h[Envoy] {
		take(value, millisDigits, time.Millisecond, 1)
	}
	for _, value := range h[Connect] {
		take(value, millisDigits, time.Millisecond, 0)
	}
	for _, value := range h[GRPC] {
		if last := len(value) - 1; last > 0 && grpcUnits[value[last]] != 0 {
			take(value[:last], grpcDigits, grpcUnits[value[last]], 0)
		}
	}
	return timeout, ok
}
