package evenkeel

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

var (
	errRequestCanceled        = errors.New("net/http: request canceled")
	errRequestCanceledWaiting = errors.New("net/http: request canceled while waiting for connection")
)

// lateWatch is how long a request with a deadline waits before a goroutine watches
// its Request.Cancel. Nearly always that channel comes from Client.Timeout, which
// sets the deadline too.
const lateWatch = 10 * time.Millisecond

// cancelContext ends with its parent, when Request.Cancel is closed, or when it is
// aborted. Until somebody waits on it, it only looks at the parent and the channel,
// so that a quick request pays for no child context (lab scenario cost-client).
type cancelContext struct {
	parent context.Context
	signal <-chan struct{} // It is Request.Cancel, and may be nil.

	stopped atomic.Bool
	made    atomic.Bool // The fields below are set.
	once    sync.Once
	child   context.Context
	cancel  context.CancelCauseFunc
	late    *time.Timer
}

func (c *cancelContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }

func (c *cancelContext) Done() <-chan struct{} { return c.makeChild().Done() }

func (c *cancelContext) Err() error {
	select {
	case <-c.signal:
		c.signalled()
	default:
	}
	if c.made.Load() || c.stopped.Load() {
		return c.makeChild().Err()
	}
	return c.parent.Err()
}

// Value goes through the child once there is one, since context.Cause finds it so.
func (c *cancelContext) Value(key any) any {
	if c.made.Load() {
		return c.child.Value(key)
	}
	return c.parent.Value(key)
}

func (c *cancelContext) makeChild() context.Context {
	c.once.Do(func() {
		c.child, c.cancel = context.WithCancelCause(c.parent)
		switch _, bounded := c.Deadline(); {
		case c.signal != nil && bounded:
			c.late = time.AfterFunc(lateWatch, c.watch)
		case c.signal != nil:
			go c.watch()
		}
		c.made.Store(true)
		if c.stopped.Load() {
			c.stop()
		}
	})
	return c.child
}

// watch ends with the child.
func (c *cancelContext) watch() {
	select {
	case <-c.signal:
		c.signalled()
	case <-c.child.Done():
	}
}

// signalled reports a timeout once the deadline has passed, because Client.Timeout
// gives both signals at the same moment.
func (c *cancelContext) signalled() {
	if deadline, ok := c.Deadline(); ok && !time.Now().Before(deadline) {
		c.abort(context.DeadlineExceeded)
	} else {
		c.abort(errRequestCanceled)
	}
}

// abort ends the request with err.
func (c *cancelContext) abort(err error) {
	c.makeChild()
	c.cancel(message.Abort{Err: err})
}

// stop is called when the exchange is over.
func (c *cancelContext) stop() {
	c.stopped.Store(true)
	if !c.made.Load() {
		return
	}
	if c.late != nil {
		c.late.Stop()
	}
	c.cancel(nil)
}
