package pool

import (
	"net"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

const (
	// stuckWait is how long a waiter hopes for a busy conn, or a new answer
	// from the resolver, when dials fail.
	stuckWait = time.Second
	// freshAnswer is too young to be worth asking for again.
	freshAnswer = 250 * time.Millisecond
)

// failHopeless ends the waits that no dial can serve: every address has failed
// since they began, or fails so steadily that it is not to be dialled yet.
func (o *Origin) failHopeless(now time.Time) {
	var last *address
	upTo := o.waiters
	for _, a := range o.addrs {
		switch {
		case !a.eligible:
			continue
		case a.err == nil || a.dialing > a.overdue:
			return
		case !now.Before(a.health.DialAt()):
			upTo = min(upTo, a.failedWaiter)
		}
		if last == nil || a.failedWaiter > last.failedWaiter {
			last = a
		}
	}
	if last == nil || o.lookAgain(now) {
		return
	}
	cause, err := last.cause, last.err
	if o.lookup.err != nil && len(o.conns) == 0 {
		cause, err = exchange.CauseDNS, &net.OpError{Op: "dial", Net: "tcp", Err: o.lookup.err}
	}
	served := len(o.conns) > 0 && now.Sub(o.heardAt()) < stuckWait
	o.failWaiters(cause, err, func(w *waiter) bool {
		if until := w.Since.Add(stuckWait); served && w.lane == general && now.Before(until) {
			o.wake(now, until)
			return false
		}
		return w.number <= upTo
	})
}

func (o *Origin) heardAt() (at time.Time) {
	for _, a := range o.addrs {
		if a.heardAt.After(at) {
			at = a.heardAt
		}
	}
	return at
}

// lookAgain reports whether waiters are to wait for a lookup before they fail:
// the name may have moved since the last.
func (o *Origin) lookAgain(now time.Time) bool {
	l, w := &o.lookup, o.anyWaiter()
	if o.unresolved != "" || w == nil {
		return false
	}
	if l.cancel == nil && l.askedAt.Before(w.Since) && now.Sub(l.askedAt) > freshAnswer {
		o.resolveAhead(w.ctx, now)
	}
	until := l.askedAt.Add(stuckWait)
	if l.cancel == nil || !now.Before(until) {
		return false
	}
	o.wake(now, until)
	return true
}
