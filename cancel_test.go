package evenkeel

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

// Whether or not somebody has waited on it, the context ends in the same way.
func TestCancelContextEndsAlikeWhenWaitedOn(t *testing.T) {
	own := errors.New("the caller's own cause")
	type ends struct {
		*cancelContext
		signal chan struct{}
		parent context.CancelCauseFunc
	}
	for want, end := range map[error]func(ends){
		errRequestCanceled:       func(e ends) { close(e.signal) },
		errDownloadIdle:          func(e ends) { e.abort(errDownloadIdle) },
		own:                      func(e ends) { e.parent(own) },
		context.Canceled:         func(e ends) { e.stop() },
		context.DeadlineExceeded: func(e ends) { time.Sleep(time.Second); close(e.signal) },
	} {
		for _, waitedOn := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				root, cancelRoot := context.WithCancelCause(t.Context())
				defer cancelRoot(nil)
				parent, cancel := context.WithTimeout(root, time.Second)
				defer cancel()
				signal := make(chan struct{})
				c := &cancelContext{parent: parent, signal: signal}
				if c.Err() != nil || c.made.Load() {
					t.Fatal("looking at it ended it, or made a child")
				}
				if waitedOn {
					c.Done()
				}
				end(ends{c, signal, cancelRoot})
				if err := message.ContextError(c); !errors.Is(err, want) {
					t.Errorf("waited on %v: got %v, want %v", waitedOn, err, want)
				}
				select {
				case <-c.Done():
				default:
					t.Errorf("waited on %v: %v left Done open", waitedOn, want)
				}
			})
		}
	}
}
