package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"

	"evenkeel.example/evenkeel/internal/push"
)

// A Watch follows the endpoints of one [Service], until it is closed. It is safe
// for concurrent use, and any number of transports may share it.
type Watch struct {
	service Service
	board   board
	stop    context.CancelFunc
	stopped chan struct{}
}

// Watch starts to follow a Service, with the cluster's fields as they are now. It
// does not wait for the API server, and fails only if a setting is wrong.
func (c *Cluster) Watch(s Service) (*Watch, error) {
	s.Namespace = cmp.Or(s.Namespace, c.Namespace)
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if s.Namespace == "" {
		return nil, fmt.Errorf("kube: service %s needs a namespace", s.Name)
	}
	server, err := c.serverURL()
	if err == nil {
		_, _, err = c.credentials()
	}
	if err != nil {
		return nil, s.wrap(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &Watch{service: s, stop: stop, stopped: make(chan struct{})}
	w.board.filled = make(chan struct{})
	f := &follower{
		api: api{cluster: *c, server: server, service: s}, board: &w.board, seed: maphash.MakeSeed(),
		logger: cmp.Or(c.Logger, slog.Default()).With("service", s.Namespace+"/"+s.Name),
	}
	go func() { // It ends with Close.
		defer close(w.stopped)
		f.run(ctx)
	}()
	return w, nil
}

// Endpoints returns the endpoints that are ready, or if there are none, those that
// still serve as they terminate. With neither, the error says why.
//
// It waits only for the API server's first answer or failure. After an answer, the
// last one stays in force however the API server fails.
//
// If ctx comes from a transport's call of its resolver, that transport asks again
// as soon as the answer changes.
func (w *Watch) Endpoints(ctx context.Context) ([]netip.AddrPort, error) {
	if w.board.answer.Load() == nil {
		select {
		case <-w.board.filled:
		case <-w.stopped:
			return nil, w.service.wrap(errors.New("the watch was closed before its first answer"))
		case <-ctx.Done():
			return nil, w.service.wrap(fmt.Errorf("waiting for the API server: %w", ctx.Err()))
		}
	}
	w.board.changed.Listen(ctx)
	a := w.board.answer.Load()
	if a.err != nil {
		return nil, w.service.wrap(a.err)
	}
	return slices.Clone(a.addrs), nil
}

// Zone returns the zone of one of the endpoints, or "" if it has none or is not one.
func (w *Watch) Zone(addr netip.AddrPort) string {
	if a := w.board.answer.Load(); a != nil {
		return a.zones[addr]
	}
	return ""
}

// Close ends the watch. Its last answer stays, for requests that are under way.
// The error is always nil.
func (w *Watch) Close() error {
	w.stop()
	<-w.stopped
	w.board.changed.Fire() // A resolver may have put another watch in its place.
	return nil
}

// board holds the answer in force. One goroutine posts, and any may read.
type board struct {
	answer  atomic.Pointer[answer]
	filled  chan struct{} // It is closed once there is an answer.
	changed push.Signal
}

func (b *board) post(a *answer) {
	switch old := b.answer.Swap(a); {
	case old == nil:
		close(b.filled)
	case !a.equal(old):
		b.changed.Fire()
	}
}
