package pool

import (
	"context"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/tune"
)

// waiter is a request without a conn. Whoever takes it off its queue sets lease
// or err and signals ready, unless that is the request itself.
type waiter struct {
	tune.Waiting
	number uint64 // among the origin's waiters; a clock can give two the same time
	ctx    context.Context
	want   Want
	lane   lane
	dial   *dialing      // the one that it caused, while that is under way
	ready  chan struct{} // with room for the one signal
	lease  Lease
	err    error

	queued       bool
	older, newer *waiter
}

// spareWaiters are kept for reuse. In an overload most requests only wait, and
// what that costs is taken from the others.
const spareWaiters = 256

func (o *Origin) newWaiter(ctx context.Context, want Want, now time.Time) (w *waiter) {
	if last := len(o.spare) - 1; last >= 0 {
		w, o.spare = o.spare[last], o.spare[:last]
	} else {
		w = &waiter{ready: make(chan struct{}, 1)}
	}
	o.waiters++
	w.number, w.ctx, w.want, w.Since = o.waiters, ctx, want, now
	if deadline, ok := ctx.Deadline(); ok && now.Sub(deadline) < lapse {
		w.Deadline = deadline
	}
	return w
}

func (w *waiter) expired(now time.Time) bool {
	return !w.Deadline.IsZero() && !now.Before(w.Deadline)
}

func (o *Origin) await(w *waiter, lease *Lease) error {
	ctx := w.ctx
	select {
	case <-w.ready:
	case <-ctx.Done():
	}
	o.mu.Lock()
	if w.queued {
		o.finish(w, time.Now())
	}
	*lease = w.lease
	err := w.err
	if len(w.ready) == 0 && len(o.spare) < spareWaiters {
		*w = waiter{ready: w.ready}
		o.spare = append(o.spare, w)
	}
	o.unlock()
	if ctx.Err() == nil {
		return err
	}
	if c := lease.Conn; c != nil {
		lease.Conn = nil
		_ = c.Release(-1) // unused, so nobody is told why it was not kept
	}
	lease.Cause = exchange.ContextCause(ctx)
	return message.ContextError(ctx)
}
