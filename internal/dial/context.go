package dial

import (
	"context"
	"time"
)

// Context is the context of one dial. A user's dialer may tie a tunnel to it, or
// hand its deadline on to a server. So it shows no deadline, and never ends once
// the dial has succeeded.
type Context struct {
	context.Context // It gives the values alone.

	// ended is hidden from derived contexts, which so take their error from Err
	// and can tell a timeout from a cancel.
	ended context.Context
	end   context.CancelCauseFunc
	timer *time.Timer // It is nil if there is no deadline.
}

// NewContext returns a context with the values of ctx, which times out at
// deadline unless that is zero.
func NewContext(ctx context.Context, deadline time.Time) *Context {
	c := &Context{Context: context.WithoutCancel(ctx)}
	c.ended, c.end = context.WithCancelCause(context.Background())
	if !deadline.IsZero() {
		c.timer = time.AfterFunc(time.Until(deadline), func() { c.end(context.DeadlineExceeded) })
	}
	return c
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.ended.Done() }

// Err implements context.Context.
func (c *Context) Err() error { return context.Cause(c.ended) }

// AfterFunc spares each derived context a goroutine.
func (c *Context) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.ended, f) }

// Keep lifts the time limit of a dial that has succeeded.
func (c *Context) Keep() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// Cancel ends a dial that has failed or is no longer wanted.
func (c *Context) Cancel() {
	c.Keep()
	c.end(context.Canceled)
}
