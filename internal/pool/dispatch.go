package pool

import (
	"math"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/tune"
)

// dispatcher brings an origin's requests and its TCP conns together. Requests
// wait only for those: one that finds no QUIC conn ready goes on TCP.
type dispatcher struct {
	config *Config
	path   *path
	other  *path // This is the QUIC path, which shares MaxConns, or nil.
	storm  *storm

	queue                  waitQueue
	uploads                uploads
	overload               tune.Overload
	reply                  tune.Latency
	givingUpFrom, gaveUpAt time.Time // Callers have kept giving up between these times.
	pausedAt               int       // While a storm pauses growth, conns are only replaced up to this number.
	held                   hold      // This was the last reason not to dial for a waiter.
	heldTill               time.Time
}

// ErrShed ends a wait early in an overload.
const ErrShed = message.Timeout("evenkeel: timeout: overloaded, and no reply could come before the deadline")

// alone reports whether no request waits for a conn or for the head of a reply,
// beside so many of the caller's own.
func (d *dispatcher) alone(own int) bool {
	expects := func(p *path) bool { return p != nil && p.addrs.heads > 0 && p.conns.inFlight > p.conns.salvages.len }
	return d.queue.len == own && !expects(d.path) && !expects(d.other)
}

// room is how many more conns a path may have. QUIC gets at most half of the
// user's limit, since TCP must be able to take over.
func (d *dispatcher) room(p *path) int {
	most := d.config.MaxConns
	switch {
	case most <= 0:
		return math.MaxInt32
	case d.other == nil:
		return most - d.path.places()
	case p == d.other:
		return min(most-d.path.places(), most/2) - p.places()
	}
	return most - d.path.places() - d.other.places()
}

// arrive fills in lease if a conn is free, and otherwise returns a waiter.
func (d *dispatcher) arrive(fx *effects, want *Want, lease *Lease, alone bool) *waiter {
	d.path.use(fx, want, alone)
	d.overload.Arrived()
	l := d.laneFor(fx, want)
	if l < connLanes && d.queue.waiting(l) == 0 {
		if c := d.take(fx, l, want, alone); c != nil {
			d.path.grant(fx, c, want, lease)
			return nil
		}
	}
	if l == placed {
		if a := d.path.addrs.choose(fx.now, want, nil); a != nil && a.line.waiters.len == 0 {
			if c := d.takeAt(fx, a, want); c != nil {
				d.path.grant(fx, c, want, lease)
				return nil
			}
		}
	}
	if want.Avoid != nil {
		l = private
	}
	w := d.queue.add(fx.ctx, *want, l, fx.now)
	if limit := d.overload.Limit(); limit > 0 && d.queue.superfluous(w, limit/2) {
		d.shed(fx, w)
	}
	return w
}

func (d *dispatcher) laneFor(fx *effects, want *Want) lane {
	switch {
	case want.Fresh || d.config.NoKeepAlive:
		return private
	case want.Upload != tune.Upload{} && d.path.speaks != exchange.HTTP1:
		if l := d.uploads.route(fx, want.Upload, max(d.path.echo.Value(), d.path.rtt.Value())); l != general {
			return l
		}
	}
	return d.plainLane(want)
}

// plainLane is the lane of a request that needs no special conn.
func (d *dispatcher) plainLane(want *Want) lane {
	if d.path.addrs.choosy(want) {
		return placed
	}
	return general
}

// heldBack reports whether an overload allows no more requests in flight.
func (d *dispatcher) heldBack() bool {
	limit := d.overload.Limit()
	return limit > 0 && d.path.conns.inFlight >= limit
}

func (d *dispatcher) take(fx *effects, l lane, want *Want, alone bool) *Conn {
	if d.heldBack() {
		d.overload.HeldBack()
		return nil
	}
	return d.path.take(fx, l, want, alone, d.room(d.path) <= 0)
}

// leave ends the wait of a request whose context has ended, unless it is over already.
func (d *dispatcher) leave(fx *effects, w *waiter) {
	if w.queued() {
		w.lease.awaited = w.at
		if len(w.dials) > 0 {
			w.lease.awaited = w.dials[0].addr
		}
		d.gaveUp(fx, fx.now.Sub(w.since), true)
		d.finish(fx, w)
	}
}

// replied records a reply that came after so long on a conn.
func (d *dispatcher) replied(took time.Duration) {
	d.reply.Add(took)
	d.overload.Replied(took, d.path.conns.inFlight)
}

// gaveUp records a request whose caller left after so long. waited says that the
// queue took most of that time.
func (d *dispatcher) gaveUp(fx *effects, after time.Duration, waited bool) {
	if waited {
		d.queue.missedAt = fx.now
	}
	if d.path.speaks == exchange.HTTP2 {
		return // No conn is lost, and none would be saved by holding requests back.
	}
	if fx.now.Sub(d.gaveUpAt) > stormLife {
		d.givingUpFrom = fx.now
	}
	d.gaveUpAt = fx.now
	d.overload.GaveUp(fx.now, after, d.path.conns.inFlight)
	if d.path.secure() {
		d.storm.gaveUp(fx.now, d.config.HandshakeCPU())
	}
}

// dispatch gives waiters the conns that are free, and dials for the rest.
func (d *dispatcher) dispatch(fx *effects) {
	d.overload.Review(fx.now)
	if d.queue.len == 0 {
		return
	}
	d.routeUploads(fx)
	d.place(fx)
	d.serveOldestPlaced(fx)
	for l := range connLanes {
		for w := d.next(fx, l); w != nil; w = d.next(fx, l) {
			c := d.take(fx, l, &w.want, d.alone(1) && !w.want.Stranger)
			if c == nil {
				break
			}
			d.hand(fx, w, c)
		}
	}
	d.servePlaced(fx)
	if d.queue.len > 0 {
		d.dialForWaiters(fx)
	}
}

// next is the waiter whose turn it is. Those that have no chance are passed
// over, and in an overload they fail at once: each that waited in vain would take
// CPU from the others.
func (d *dispatcher) next(fx *effects, l lane) *waiter {
	q, overloaded := &d.queue, d.overload.Limit() > 0
	for l == general {
		w := q.tooLate(fx.now, d.reply.Likely(), overloaded)
		if w == nil {
			break
		}
		if overloaded && !d.config.NoShedding && !w.expired(fx.now) {
			q.shedAt, q.shedBudget = fx.now, w.budget
			d.shed(fx, w)
			continue
		}
		if !w.expired(fx.now) {
			*fx.notes.on(aboutQueue) = note{
				choice: "passing over the oldest", reason: "they have less time left than a reply takes", until: fx.now.Add(noteLife),
			}
		}
		q.passOver(w)
	}
	w, again := q.next(l, fx.now, overloaded)
	fx.wake(again)
	return w
}

func (d *dispatcher) shed(fx *effects, w *waiter) {
	fx.counts.Shed++
	*fx.notes.on(aboutQueue) = note{
		choice: "shedding", reason: "the CPU is overloaded, so requests that could not get their turn in time fail early", until: fx.now.Add(noteLife),
	}
	d.overload.Shed(w.budget)
	d.fail(fx, w, exchange.CauseTimeout, ErrShed)
}

// routeUploads moves the bodies that waited to learn about the server.
func (d *dispatcher) routeUploads(fx *effects) {
	reroute := func(l lane) {
		for _, w := range d.queue.lines[l].values() {
			d.queue.move(w, d.laneFor(fx, &w.want))
		}
	}
	if d.queue.waiting(undecided) > 0 {
		if first := d.path.conns.all.oldest(); first != nil && fx.now.Sub(first.madeAt) >= settleWait {
			d.uploads.guessWindow()
		} else if first != nil {
			fx.wake(first.madeAt.Add(settleWait))
		}
		if d.uploads.known || d.path.speaks == exchange.HTTP1 {
			reroute(undecided)
		}
	}
	if d.queue.waiting(bulkHTTP1) > 0 && (d.uploads.noHTTP1.Get(fx.now) || d.uploads.noChunks.Get(fx.now)) {
		reroute(bulkHTTP1)
	}
}

func (d *dispatcher) hand(fx *effects, w *waiter, c *Conn) {
	d.path.grant(fx, c, &w.want, &w.lease)
	w.lease.waited, w.lease.squeezed = fx.now.Sub(w.since), w.spent(fx.now, 2)
	d.finish(fx, w)
	w.ready <- struct{}{}
}

func (d *dispatcher) fail(fx *effects, w *waiter, cause exchange.Cause, err error) {
	w.lease.Cause, w.err = cause, err
	if w.failure != nil && w.failure.cause == cause {
		w.lease.awaited = w.failure.addr
	}
	d.finish(fx, w)
	w.ready <- struct{}{}
}

func (d *dispatcher) failAll(fx *effects, cause exchange.Cause, err error) {
	for _, w := range d.queue.all() {
		d.fail(fx, w, cause, err)
	}
}

// finish ends a wait, with or without a conn.
func (d *dispatcher) finish(fx *effects, w *waiter) {
	fx.counts.Queued++
	fx.counts.QueueTime += fx.now.Sub(w.since)
	if w.want.Timed {
		w.lease.Wait = explain(w, d.path, fx.now)
	}
	d.queue.remove(w)
}
