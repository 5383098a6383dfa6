package pool

import (
	"cmp"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// demand is what an origin knows about its need for conns, and their cost.
type demand struct {
	setup     tune.Setup
	releases  tune.Tally // over setup.Patience
	salvaging int

	queueSince time.Time  // since when there have been waiters without a break
	queued     tune.Tally // seconds with waiters, over queueSpan

	grownAt     time.Time // when a dial last took the pool above level
	pausedUntil time.Time // before which nothing can have ended a pause
	level       int       // the size that the pool may regain without a pause
	abandoned   int       // hanging dials, since one succeeded
	permits     int       // handshakes that the gate has granted
	atGate      bool
	failed      steps // of the last dial that failed
	failedAt    time.Time
	starvedAt   time.Time // when one last failed for want of a descriptor
}

const (
	// An origin that has had waiters for more than a quarter of queueSpan
	// has too few conns, however briefly each of them waited.
	queueSpan = time.Second
	// pauseReview is how often a pause in growth is reconsidered.
	pauseReview = 5 * time.Millisecond
)

func (d *demand) freed(now time.Time) { d.releases.Add(now, d.setup.Patience(), 1) }

func (d *demand) queueEnded(now time.Time) {
	d.queued.Add(now, queueSpan, min(now.Sub(d.queueSince), queueSpan).Seconds())
}

// standing is the length of the present queue's life, plus that of the others in
// the last queueSpan.
func (d *demand) standing(now time.Time) time.Duration {
	return time.Duration(d.queued.Sum(now, queueSpan)*float64(time.Second)) + now.Sub(d.queueSince)
}

func (d *demand) chronic(now time.Time) bool { return d.standing(now) > queueSpan/4 }

// dialForWaiters starts as many dials as the waiters need and the rules allow.
func (o *Origin) dialForWaiters(now time.Time) {
	if o.waiting == 0 {
		return
	}
	if len(o.addrs) == 0 {
		o.resolveForWaiters(now)
		return
	}
	if d := &o.demand; len(o.dials) == 0 && len(o.conns) >= d.level && now.Before(d.pausedUntil) && o.waiting == o.queues[general].len+o.queues[lapsed].len {
		o.wake(now, d.pausedUntil)
		return // as in nearly every call during an overload
	}
	o.markOverdue(now)
	if o.unresolved == "" && slices.ContainsFunc(o.dials, func(d *dialing) bool { return d.overdue }) {
		o.lookup.eager = true // the name may have moved, and no request may come to ask
		o.refresh(o.anyWaiter().ctx, now)
		o.wake(now, now.Add(time.Second))
	}
	o.failHopeless(now)
	for l := range undecided {
		for n := o.shortfall(l, now); n > 0 && o.dialFor(l, now); n-- {
		}
	}
}

// shortfall is how many more dials a lane's waiters need: they must outnumber
// both what is being dialled and the conns that are about to become free.
func (o *Origin) shortfall(l lane, now time.Time) int {
	q := &o.queues[l]
	waiters := q.len
	if l == general && len(o.conns) == 0 {
		waiters += o.queues[undecided].len
	}
	if waiters == 0 {
		return 0
	}
	each := 1
	if l == general && o.speaks == exchange.HTTP2 {
		each = cmp.Or(o.mux.streams, assumedStreams)
		if o.config.StrictStreams {
			if o.anyShared(func(c *Conn) bool { return c.usable(c.muxed.Status()) }) {
				return 0
			}
			each = waiters
		}
		// A server that allows no stream would allow none on another conn.
		if o.anyShared(func(c *Conn) bool { s := c.muxed.Status(); return s.Streams == 0 && c.usable(s) }) {
			return 0
		}
		each = min(each, waiters)
	}
	// With few descriptors left, none goes to a second dial to the same address.
	thrifty := len(o.addrs) == 1 && o.pool.short()
	for _, d := range o.dials {
		if d.lane == l && (!d.overdue || thrifty) && (!o.config.NoKeepAlive || d.waiter() != nil) {
			waiters -= each
		}
	}
	if waiters > 0 && l == general && q.len > 0 {
		waiters -= o.soonFree(q, now)
	}
	return (max(waiters, 0) + each - 1) / each
}

func (o *Origin) anyShared(is func(*Conn) bool) bool {
	for _, a := range o.choices {
		for _, c := range a.shared {
			if is(c) {
				return true
			}
		}
	}
	return false
}

// soonFree expects as many conns to be released in the time of a dial as were in
// the last such time. It stops expecting when that has not come true.
func (o *Origin) soonFree(q *queue, now time.Time) int {
	patience := o.demand.setup.Patience()
	until := q.oldest.Since.Add(patience)
	if !now.Before(until) {
		return 0
	}
	soon := o.resting
	if !o.demand.chronic(now) {
		soon = max(soon, min(int(o.demand.releases.Sum(now, patience)), o.inFlight-o.demand.salvaging))
	}
	if soon > 0 {
		o.wake(now, until)
	}
	return soon
}

// dialFor starts one dial for a lane, if it may.
func (o *Origin) dialFor(l lane, now time.Time) bool {
	a := o.dialTarget(now)
	if a == nil {
		return false
	}
	if !o.room() && !o.makeRoom(l, a, now) || o.sparesDescriptors(now) {
		return false
	}
	w := o.ownerFor(l, now)
	if w == nil || !o.paced(w, now) || !o.admitted(now) {
		return false
	}
	o.startDial(w.ctx, a, l, now).own(w)
	return true
}

// ownerFor is the first waiter in line that has no dial of its own under way.
func (o *Origin) ownerFor(l lane, now time.Time) *waiter {
	q := &o.queues[l]
	if q.len == 0 && l == general {
		q = &o.queues[undecided]
	}
	if q.len == 0 {
		return nil
	}
	w, newest := q.oldest, q.newestFirst(now)
	if newest {
		w = q.newest
	}
	for first := w; ; {
		if w.dial == nil || w.dial.overdue {
			return w
		}
		if newest {
			w = w.older
		} else {
			w = w.newer
		}
		if w == nil {
			return first // all have one, for another lane
		}
	}
}

// paced reports whether the pool may grow now. When either end is short of CPU,
// more conns only move the queue to where the newest cannot be served first.
func (o *Origin) paced(w *waiter, now time.Time) bool {
	d, size := &o.demand, len(o.conns)+len(o.dials)
	var budget time.Duration
	if !w.Deadline.IsZero() {
		budget = w.Deadline.Sub(w.Since)
	}
	pause := d.setup.Pause(size, o.reply.Value(), budget)
	if pause > 0 && size < d.level {
		return true
	}
	if at := d.grownAt.Add(pause); now.Before(at) {
		d.pausedUntil = now.Add(min(at.Sub(now), pauseReview))
		o.wake(now, at)
		return false
	}
	d.grownAt, d.level = now, size+1
	return true
}
