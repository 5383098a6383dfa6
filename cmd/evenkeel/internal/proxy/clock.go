package proxy

import (
	"sync"
	"time"
)

// A clock limits how long an upstream may keep a request waiting. It stands
// still while the request's body is awaited from the caller, and begins anew
// when a piece of it is taken, so that a long upload is not a slow upstream.
// One that was never started does nothing.
type clock struct {
	mu               sync.Mutex // It guards the fields below.
	timer            *time.Timer
	limit            time.Duration
	stopped, expired bool
	paused           bool
}

func (c *clock) start(limit time.Duration, expire func()) {
	c.limit, c.timer = limit, time.AfterFunc(limit, expire)
}

func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halt()
}

func (c *clock) halt() {
	if c.timer != nil && !c.paused {
		c.paused, c.expired = true, !c.timer.Stop()
	}
}

func (c *clock) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused && !c.stopped && !c.expired {
		c.paused = false
		c.timer.Reset(c.limit)
	}
}

// reuse makes a stopped clock a paused one, whose limit is no less than least.
func (c *clock) reuse(least time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped, c.limit = false, max(c.limit, least)
}

// stop ends the clock until any reuse, and reports whether it had run out.
func (c *clock) stop() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halt()
	c.stopped = true
	return c.expired
}
