package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/tune"
)

// lane is a kind of conn that a request can wait for.
type lane uint8

const (
	general   lane = iota // the best protocol that the server selects
	bulkHTTP1             // for a body that a window would throttle
	bulkHTTP2             // multiplexed, but carrying one body at a time
	fresh                 // straight from a dial; the conn is general afterwards
	undecided             // a large body, until the server's window is known
	lapsed                // past its deadline, until its context wakes it
	lanes

	// connLanes are the ones that conns belong to.
	connLanes = fresh
)

// queue is a list of waiters in the order of their coming.
type queue struct {
	oldest, newest *waiter
	len            int
	turn           uint
}

func (o *Origin) enqueue(w *waiter, l lane, now time.Time) {
	q := &o.queues[l]
	w.lane, w.queued, w.older, w.newer = l, true, q.newest, nil
	if q.newest == nil {
		q.oldest = w
	} else {
		q.newest.newer = w
	}
	q.newest = w
	q.len++
	if o.waiting++; o.waiting == 1 {
		o.demand.queueSince = now
	}
}

func (o *Origin) dequeue(w *waiter) {
	q := &o.queues[w.lane]
	if w.older == nil {
		q.oldest = w.newer
	} else {
		w.older.newer = w.newer
	}
	if w.newer == nil {
		q.newest = w.older
	} else {
		w.newer.older = w.older
	}
	w.queued, w.older, w.newer = false, nil, nil
	q.len--
	if o.waiting--; o.waiting == 0 {
		o.demand.queueEnded(time.Now())
	}
}

// anyWaiter is the oldest of the first lane that has one, or nil.
func (o *Origin) anyWaiter() *waiter {
	for l := range o.queues {
		if w := o.queues[l].oldest; w != nil {
			return w
		}
	}
	return nil
}

// move puts a waiter in another lane.
func (o *Origin) move(w *waiter, l lane, now time.Time) {
	o.dequeue(w)
	o.enqueue(w, l, now)
}

// finish ends a wait, with or without a conn.
func (o *Origin) finish(w *waiter, now time.Time) {
	o.dequeue(w)
	o.counts.Queued++
	o.counts.QueueTime += now.Sub(w.Since)
	if w.want.Timed {
		w.lease.Wait = o.explain(w, now)
	}
	w.dial = nil
}

func (o *Origin) fail(w *waiter, cause exchange.Cause, err error, now time.Time) {
	o.finish(w, now)
	w.lease.Cause, w.err = cause, err
	w.ready <- struct{}{}
}

func (o *Origin) failWaiters(cause exchange.Cause, err error, which func(*waiter) bool) {
	now := time.Now()
	for l := range o.queues {
		for w := o.queues[l].oldest; w != nil; {
			next := w.newer
			if which(w) {
				o.fail(w, cause, err, now)
			}
			w = next
		}
	}
}

// newestFirst reports from which end a queue that is not empty is served.
func (q *queue) newestFirst(now time.Time) bool {
	return tune.NewestFirst(now, q.oldest.Waiting, q.newest.Waiting, q.turn)
}

// A deadline that has ended nothing after lapse is not one: some detached contexts
// still report that of the context they were made from.
const lapse = 250 * time.Millisecond

// revive gives such waiters their turn after all.
func (o *Origin) revive(now time.Time) {
	for q := &o.queues[lapsed]; q.len > 0; {
		w := q.oldest
		if at := w.Deadline.Add(lapse); now.Before(at) {
			o.wake(now, at)
			return
		}
		w.Deadline = time.Time{}
		o.move(w, o.laneFor(&w.want), now)
	}
}

// next is the waiter whose turn it is. It sets aside those that have expired, whose
// goroutines may not run for a while in a process that is short of CPU.
func (o *Origin) next(l lane, now time.Time) *waiter {
	q, standing := &o.queues[l], o.overload(now)
	for q.len > 0 {
		w := q.oldest
		buried := q.len > 1 && w.Buried(now, standing)
		if !buried && !w.expired(now) && q.newestFirst(now) {
			w = q.newest
		}
		switch {
		case w.expired(now):
			o.move(w, lapsed, now)
			o.wake(now, now.Add(lapse))
		case buried || w.TooLate(now, standing, o.reply.Value()):
			o.counts.Shed++
			o.fail(w, exchange.CauseTimeout, errShed, now)
		default:
			return w
		}
	}
	return nil
}

const errShed = message.Timeout("evenkeel: timeout: overloaded, and no reply could come before the deadline")

// overload is how long there has been a queue, if the pool is kept from growing
// for want of CPU. Then each request that waits in vain takes some from the rest.
func (o *Origin) overload(now time.Time) time.Duration {
	if o.config.NoShedding || o.waiting == 0 || now.Sub(o.demand.pausedUntil) > overloadLasts {
		return 0
	}
	return o.demand.standing(now)
}

// overloadLasts bridges the stalls of a process that is short of CPU.
const overloadLasts = 50 * time.Millisecond

// dispatch gives waiters the conns that are free, and dials for the rest.
func (o *Origin) dispatch(now time.Time) {
	if o.waiting == 0 {
		return
	}
	o.routeUploads(now)
	for l := range connLanes {
		for w := o.next(l, now); w != nil; w = o.next(l, now) {
			c := o.take(l, &w.want, now)
			if c == nil {
				break
			}
			o.queues[l].turn++
			o.hand(w, c, now)
		}
	}
	o.dialForWaiters(now)
}

func (o *Origin) hand(w *waiter, c *Conn, now time.Time) {
	o.grant(c, &w.want, &w.lease, now)
	o.finish(w, now)
	w.ready <- struct{}{}
}
