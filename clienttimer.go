package evenkeel

import (
	"net/http"
	"runtime"
	"sync/atomic"
	"time"
)

// clientTimer lets an http.Client notice its own Timeout before it sees our error.
// The client sets a deadline and, for the same moment, a timer that closes
// Request.Cancel. It names its Timeout in an error only if that timer has fired.
//
// The deadline may be the caller's own instead, with the timer far off. The two
// look alike, so the wait is short if the last one was in vain.
type clientTimer struct{ inVain atomic.Bool }

// The long wait outlasts the time slices of a busy machine.
const shortTimerWait, longTimerWait = time.Millisecond, 20 * time.Millisecond

// await is called before an error for req is returned.
func (t *clientTimer) await(req *http.Request) {
	cancelled := req.Cancel //nolint:staticcheck // An http.Client sets it for every request with a Timeout.
	if deadline, ok := req.Context().Deadline(); cancelled == nil || !ok || time.Now().Before(deadline) {
		return
	}
	wait := longTimerWait
	if t.inVain.Load() {
		wait = shortTimerWait
	}
	select {
	case <-cancelled:
	case <-time.After(wait):
		runtime.Gosched() // The client's goroutine may be queued behind this one.
	}
	select {
	case <-cancelled:
		t.inVain.Store(false)
	default:
		t.inVain.Store(true)
	}
}
