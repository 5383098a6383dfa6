package proxy

import (
	"sync"
	"time"
)

// An upstreamTimer limits how long an upstream may keep a request waiting. It stands
// still while the request's body is awaited from the caller, and begins anew
// when a piece of it is taken, so that a long upload is not a slow upstream.
// One that was never started does nothing.
type upstreamTimer struct {
	mu               sync.Mutex // It guards the fields below.
	timer            *time.Timer
	limit            time.Duration
	stopped, expired bool
	paused           bool
}

func (c *upstreamTimer) start(limit time.Duration, expire func()) {
	c.limit, c.timer = limit, time.AfterFunc(limit, expire)
}

func (c *upstreamTimer) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauseLocked()
}

func (c *upstreamTimer) pauseLocked() {
	if c.timer != nil && !c.paused {
		c.paused, c.expired = true, !c.timer.Stop()
	}
}

func (c *upstreamTimer) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused && !c.stopped && !c.expired {
		c.paused = false
		c.timer.Reset(c.limit)
	}
}

// reuse makes a stopped timer a paused one, whose limit is at least minimum.
func (c *upstreamTimer) reuse(minimum time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped, c.limit = false, max(c.limit, minimum)
}

// stop ends the timer until any reuse, and reports whether it had run out.
func (c *upstreamTimer) stop() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauseLocked()
	c.stopped = true
	return c.expired
}
