package inbound

import (
	"context"
	"sync"
	"time"
)

// A Scope is the context of a stream, with an alarm that can end it. The context
// also ends when the caller leaves, or when a drain runs out of time.
//
// The requests of an HTTP/1 connection share one until it ends, so that each
// costs neither a context nor a timer. Whatever a handler derives from it, it
// must therefore cancel.
type Scope struct {
	// Spare is the handler's, for what the next request of the scope may use again.
	Spare any

	ctx    context.Context
	cancel context.CancelCauseFunc

	mu    sync.Mutex // It guards the fields below.
	due   time.Time  // It is zero while the alarm is off.
	cause error
	timer *time.Timer
	wakes time.Time // It is when timer fires, or zero. It may be before due.
}

func newScope(parent context.Context) *Scope {
	s := new(Scope)
	s.ctx, s.cancel = context.WithCancelCause(parent)
	return s
}

// Context returns the context.
func (s *Scope) Context() context.Context { return s.ctx }

// Cancel ends the context.
func (s *Scope) Cancel(cause error) { s.cancel(cause) }

// SetAlarm has the context end at due, in place of any time set before.
func (s *Scope) SetAlarm(due time.Time, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due, s.cause = due, cause
	if s.wakes.IsZero() || due.Before(s.wakes) {
		s.arm()
	}
}

// StopAlarm turns the alarm off. It cannot go off once StopAlarm has returned.
func (s *Scope) StopAlarm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = time.Time{}
}

// arm needs s.mu.
func (s *Scope) arm() {
	s.wakes = s.due
	if s.timer == nil {
		s.timer = time.AfterFunc(time.Until(s.due), s.wake)
	} else {
		s.timer.Reset(time.Until(s.due))
	}
}

func (s *Scope) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakes = time.Time{}
	switch {
	case s.due.IsZero():
	case time.Now().Before(s.due):
		s.arm()
	default:
		s.cancel(s.cause)
	}
}

// close ends the context and frees the timer.
func (s *Scope) close() {
	s.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
}
