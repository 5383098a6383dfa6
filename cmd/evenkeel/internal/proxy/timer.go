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
	scope *inbound.Scope // It is cancelled with upstreamTimeout or deadlinePassed.

	mu         sync.Mutex    // It guards the fields below.
	limit      time.Duration // It is zero for none.
	callersDue time.Time     // Unless it is zero, nothing puts the end off past it.
	running    bool
}

func (t *upstreamTimer) start(scope *inbound.Scope, now time.Time, limit time.Duration, callersDue time.Time) {
	t.scope, t.limit, t.callersDue, t.running = scope, limit, callersDue, true
	t.set(now)
}

// due is when the time runs out if it begins at now, or zero for never. callers
// says that the caller chose it.
func (t *upstreamTimer) due(now time.Time) (due time.Time, callers bool) {
	if t.limit > 0 && !now.IsZero() {
		due = now.Add(t.limit)
	}
	if !t.callersDue.IsZero() && (due.IsZero() || t.callersDue.Before(due)) {
		return t.callersDue, true
	}
	return due, false
}

// set has the time begin at now, or stand still if that is zero.
func (t *upstreamTimer) set(now time.Time) {
	switch due, callers := t.due(now); {
	case due.IsZero():
		t.scope.StopAlarm()
	case callers:
		t.scope.SetAlarm(due, deadlinePassed)
	default:
		t.scope.SetAlarm(due, upstreamTimeout)
	}
}

func (t *upstreamTimer) pause()   { t.reset(time.Time{}) }
func (t *upstreamTimer) restart() { t.reset(time.Now()) }

func (t *upstreamTimer) reset(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running {
		t.set(now)
	}
}

// reuse makes a stopped timer a paused one, for the reply's body. A limit that it
// has is raised to minimum.
func (t *upstreamTimer) reuse(minimum time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running, t.limit, t.callersDue = t.limit > 0, max(t.limit, minimum), time.Time{}
}

// stop ends the timer until any reuse.
func (t *upstreamTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running {
		t.running = false
		t.scope.StopAlarm()
	}
}
