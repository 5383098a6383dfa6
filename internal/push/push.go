// Package push lets a resolver say that its answer has changed, so that those
// who asked it do so again at once. The listener travels in the lookup's context,
// and so passes through any resolver that wraps another.
package push

import (
	"context"
	"maps"
	"sync"
	"weak"
)

// A Listener is one who asks. No [Signal] keeps it alive.
type Listener struct{ Changed func() }

type listenerKey struct{}

// WithListener returns the context for a lookup by l.
func WithListener(ctx context.Context, l *Listener) context.Context {
	return context.WithValue(ctx, listenerKey{}, l)
}

// A Signal belongs to something that answers lookups. The zero value is ready.
type Signal struct {
	mu        sync.Mutex // It guards the rest.
	listeners map[weak.Pointer[Listener]]struct{}
	pruneAt   int // Collected listeners are dropped when there are more than this.
}

// Listen has the next Fire tell the listener in ctx, if there is one. Call it
// before reading the answer, so that no change falls between the two.
func (s *Signal) Listen(ctx context.Context) {
	l, ok := ctx.Value(listenerKey{}).(*Listener)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listeners == nil {
		s.listeners = map[weak.Pointer[Listener]]struct{}{}
	}
	s.listeners[weak.Make(l)] = struct{}{}
	if len(s.listeners) > s.pruneAt {
		maps.DeleteFunc(s.listeners, func(l weak.Pointer[Listener], _ struct{}) bool { return l.Value() == nil })
		s.pruneAt = 2 * len(s.listeners)
	}
}

// Fire tells each listener once, and forgets it. Call it after storing the new
// answer, with no lock held.
func (s *Signal) Fire() {
	s.mu.Lock()
	listeners := s.listeners
	s.listeners, s.pruneAt = nil, 0
	s.mu.Unlock()
	for listener := range listeners {
		if l := listener.Value(); l != nil {
			l.Changed()
		}
	}
}
