package message

import (
	"context"
	"sync"
)

// A Watcher is told when a context ends, on a goroutine that may block.
type Watcher interface {
	// ContextEnded gets the context's ContextError.
	ContextEnded(err error)
}

// A Watch tells one Watcher of the end of a context. The zero value is off.
type Watch struct {
	stop   func() bool
	shared *SharedWatch
}

// Start does nothing for a context that cannot end.
func (w *Watch) Start(ctx context.Context, to Watcher) {
	if lender, ok := ctx.(interface{ SharedWatch() *SharedWatch }); ok {
		if shared := lender.SharedWatch(); shared != nil && shared.take(to) {
			w.shared = shared
			return
		}
	}
	if ctx.Done() != nil {
		w.stop = context.AfterFunc(ctx, func() { to.ContextEnded(ContextError(ctx)) })
	}
}

// On reports whether a context is being watched.
func (w *Watch) On() bool { return w.stop != nil || w.shared != nil }

// Stop turns the watch off. The Watcher may be being told already.
func (w *Watch) Stop() {
	if w.shared != nil {
		w.shared.giveBack()
	} else if w.stop != nil {
		w.stop()
	}
	*w = Watch{}
}

// A SharedWatch serves the requests that have one context in turn, so that they
// need not each register with it. Such a context gives it from a method named
// SharedWatch.
type SharedWatch struct {
	mu      sync.Mutex // It guards the fields below.
	current Watcher
	ended   bool
}

// NewSharedWatch watches ctx until that ends.
func NewSharedWatch(ctx context.Context) *SharedWatch {
	s := new(SharedWatch)
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		to := s.current
		s.ended = true
		s.mu.Unlock()
		if to != nil {
			to.ContextEnded(ContextError(ctx))
		}
	})
	return s
}

// take fails if another has the watch, or it is over.
func (s *SharedWatch) take(to Watcher) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := s.current == nil && !s.ended
	if free {
		s.current = to
	}
	return free
}

func (s *SharedWatch) giveBack() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
}
