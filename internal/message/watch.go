package message

import (
	"context"
	"sync"
	"time"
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
	post   *Post
}

// Start does nothing for a context that cannot end. post may be nil, and now is
// for its use.
func (w *Watch) Start(ctx context.Context, to Watcher, post *Post, now time.Duration) {
	if ctx == context.Background() {
		return
	}
	if lender, ok := ctx.(interface{ SharedWatch() *SharedWatch }); ok {
		if shared := lender.SharedWatch(); shared != nil && shared.take(to) {
			w.shared = shared
			return
		}
	}
	switch {
	case post != nil && post.busy(now):
		w.post = post
		post.hold(ctx, to)
		post.count()
	case ctx.Done() != nil:
		w.stop = register(ctx, to)
		post.count()
	}
}

func register(ctx context.Context, to Watcher) (stop func() bool) {
	return context.AfterFunc(ctx, func() { to.ContextEnded(ContextError(ctx)) })
}

// On reports whether a context is being watched.
func (w *Watch) On() bool { return w.stop != nil || w.shared != nil || w.post != nil }

// Stop turns the watch off. The Watcher may be being told already.
func (w *Watch) Stop() {
	switch {
	case w.shared != nil:
		w.shared.giveBack()
	case w.post != nil:
		w.post.release()
	case w.stop != nil:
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
