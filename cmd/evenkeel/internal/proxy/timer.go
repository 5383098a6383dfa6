package proxy

import (
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// An upstreamTimer limits how long an upstream may keep a request waiting. It stands
// still while the request's body is awaited from the caller, and begins anew
// when a piece of it is taken, so that a long upload is not a slow upstream.
// One that was never started does nothing.
type upstreamTimer struct {
	scope *inbound.Scope // It is nil until start, and is cancelled with upstreamTimeout.

	mu      sync.Mutex // It guards the fields below.
	limit   time.Duration
	stopped bool
}

func (t *upstreamTimer) start(scope *inbound.Scope, now time.Time, limit time.Duration) {
	t.scope, t.limit = scope, limit
	scope.SetAlarm(now.Add(limit), upstreamTimeout)
}

func (t *upstreamTimer) pause() {
	if t.scope != nil {
		t.scope.StopAlarm()
	}
}

func (t *upstreamTimer) restart() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.scope != nil && !t.stopped {
		t.scope.SetAlarm(time.Now().Add(t.limit), upstreamTimeout)
	}
}

// reuse makes a stopped timer a paused one, whose limit is at least minimum.
func (t *upstreamTimer) reuse(minimum time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped, t.limit = false, max(t.limit, minimum)
}

// stop ends the timer until any reuse.
func (t *upstreamTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.pause()
}
