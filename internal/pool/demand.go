package pool

import (
	"cmp"
	"errors"
	"net"
	"runtime"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// errNoRoom ends the wait of a hedged copy, for which a full pool is no place.
var errNoRoom = errors.New("evenkeel: MaxConnsPerHost is reached")

// Requests that are given up within leastStorm of each other are one cancel, or one
// deadline, and no sign that more will follow.
const leastStorm = 50 * time.Millisecond

// lookupWait is how long a waiter whose dials have failed hopes for a new answer.
const lookupWait = time.Second

// limits is the part of a dial's view that is the same for all of a path's addresses.
func (d *dispatcher) limits(fx *effects, p *path) dialView {
	v := dialView{now: fx.now, room: d.room(p)}
	v.fewDescriptors = p.conns.all.len > 0 && (process.nearlyOut() || fx.now.Sub(p.dials.starvedAt) < descriptorPause)
	if p.secure() && p.dials.timely.len >= leastWindow {
		v.handshakeCPU, v.rtt, v.cores = d.config.HandshakeCPU(), p.roundTrip(), runtime.GOMAXPROCS(0)
	}
	if fx.now.Sub(d.gaveUpAt) < stormLife && d.gaveUpAt.Sub(d.givingUpFrom) >= leastStorm {
		v.patience = d.overload.Patience()
	}
	if limit := d.overload.Limit(); limit > 0 {
		v.overloaded, v.headroom = true, limit-p.conns.inFlight
	}
	if d.pausedAt > 0 && d.queue.len > 0 {
		v.paused, v.replacements = true, d.pausedAt-p.conns.all.len-p.dials.timely.len
	}
	return v
}

// reviewGrowth pauses it while, in a storm, set-ups queue for the CPU at either end.
// Waiters then lack CPU and not conns, and each handshake would leave them less.
func (d *dispatcher) reviewGrowth(now time.Time) {
	if d.storm.raging(now) && d.overload.SetUpsQueue() {
		d.pausedAt = max(d.pausedAt, d.path.conns.all.len+d.path.dials.timely.len)
	} else {
		d.pausedAt = 0
	}
}

// dialForWaiters starts as many dials as the waiters need and the planner allows.
func (d *dispatcher) dialForWaiters(fx *effects) {
	p, q := d.path, &d.queue
	s := &p.addrs
	if d.heldBack() && d.held == holdOverload && fx.now.Before(d.heldTill) {
		fx.wake(d.heldTill)
		return // The last plan stands, as it does for nearly every event of an overload.
	}
	d.reviewGrowth(fx.now)
	switch {
	case s.query != nil:
	case len(s.all) == 0:
		s.ask(fx, q.some().ctx, d.config.DialTimeout, p.order.Route, false)
	case p.dials.overdue.len > 0 && s.unresolved == "":
		// The name may have moved, and no other request may come to ask.
		if fx.now.Sub(s.askedAt) >= time.Second {
			s.ask(fx, untraced{q.some().ctx}, lookupTimeout, p.order.Route, false)
		}
		fx.wake(s.askedAt.Add(time.Second))
	}
	if len(s.all) == 0 {
		return
	}
	if q.exhausted.len > 0 && fx.now.Sub(s.askedAt) >= lookupWait {
		d.lookupEnded(fx)
	} else if q.exhausted.len > 0 {
		fx.wake(s.askedAt.Add(lookupWait))
	}
	for l := range undecided {
		for _, line := range [...]*list[waiter]{&q.redial[l], &q.undialled[l]} {
			for line.len > 0 && d.dialFor(fx, l, line.oldest()) {
			}
		}
	}
	d.dialForPlaced(fx)
}

// dialFor takes one step towards a conn for w, and reports whether it could.
func (d *dispatcher) dialFor(fx *effects, l lane, w *waiter) bool {
	p, now := d.path, fx.now
	p.addrs.update(now)
	demand := d.demand(fx, l, w)
	if demand.count <= demand.expected {
		return false
	}
	if (l == general || l == placed) && d.room(p) <= 0 && p.conns.idle+p.conns.salvages.len+p.dials.overdue.len == 0 {
		holdBack(fx, dialPlan{hold: holdMaxConns}) // No address need be looked at.
		return l == placed && d.heldAt(fx, w, holdMaxConns)
	}
	if s := &p.addrs; d.config.NoKeepAlive && s.unresolved == "" && s.answeredAt.Before(w.since) && now.Sub(w.since) < lookupWait {
		// Keep-alives are often turned off so that each request follows DNS.
		if s.query == nil {
			s.ask(fx, w.ctx, lookupTimeout, p.order.Route, false)
		}
		fx.wake(w.since.Add(lookupWait))
		return false
	}
	a := p.addrs.target(now, w, d.alone(1) && !w.want.Stranger)
	if a == nil {
		d.dialAgain(fx, w)
		return true
	}
	if l == placed && a != w.at {
		d.queue.placeAt(w, a)
		fx.wake(now)
		return true
	}
	v := p.view(d.limits(fx, p), a)
	v.waiters = demand
	if len(w.dials) > 0 {
		began := w.dials[0].steps[Connect]
		v.waiters.racing = !a.connectedAt.After(began) || now.Sub(began) < 3*a.setup
		v.waiters.racedAt = p.dials.racedAt
	}
	if (l == bulkHTTP1 || l == bulkHTTP2) && !anyShared(p.addrs.choices, func(exchange.Status) bool { return true }) {
		v.room-- // Small requests must not have to wait for uploads.
	}
	plan := planDials(&v)
	d.held, d.heldTill = plan.hold, plan.wake
	if plan.dials == 0 {
		holdBack(fx, plan)
		return plan.hold == holdMaxConns && d.makeRoom(fx, l, w, a) || l == placed && d.heldAt(fx, w, plan.hold)
	}
	if l < connLanes && d.queue.mayTake(w, l) && !v.overloaded {
		if c := p.takeAt(fx, a, l, nil, false); c != nil {
			d.hand(fx, w, c) // No address is dialled while it has a conn free.
			return true
		}
	}
	if v.waiters.racing {
		p.dials.racedAt = now
	}
	var lookedUp time.Time
	if now.Equal(p.addrs.firstAt) {
		lookedUp = p.addrs.askedAt
	}
	dial := p.startDial(fx, w.ctx, &dialing{addr: a, lane: l, owner: w, steps: steps{DNS: lookedUp}})
	w.dials = append(w.dials, dial)
	w.forDial.unlink()
	return true
}

// demand describes a lane's waiters, of which w is the next to get a dial.
func (d *dispatcher) demand(fx *effects, l lane, w *waiter) waiterDemand {
	p, q := d.path, &d.queue
	demand := waiterDemand{count: q.waiting(l), expected: p.dials.expected[l], perConn: 1, since: w.since, budget: w.budget}
	switch l {
	case private:
		demand.count, demand.expected = 1, 0
	case general, placed:
		demand.resting = p.conns.resting
		addrs := p.addrs.choices
		if l == placed {
			addrs = []*address{w.at}
			demand.count, demand.expected = w.at.line.waiters.len, w.at.dials.pending-w.at.dials.overdue
		} else if p.conns.all.len == 0 {
			demand.count += q.waiting(undecided)
		}
		if p.speaks == exchange.HTTP1 {
			break
		}
		strict := d.config.StrictStreams
		demand.perConn = cmp.Or(p.mux.streams, assumedStreams)
		switch {
		case p.dials.failed.Get(fx.now) >= keepsFailing:
			demand.perConn = 1 // Each waiter has to fail by a dial of its own.
		case p.speaks == 0 && !d.mayShareFirstDial(fx, w):
			demand.perConn = 1
		case strict || p.speaks == 0:
			demand.perConn = max(demand.count, 1) // The first dial tells the protocol, and leaves a session to resume.
		}
		// A server that allows no stream would allow none on another conn.
		if anyShared(addrs, func(s exchange.Status) bool { return strict || s.Streams == 0 }) {
			demand.count = 0
		}
	}
	return demand
}

// mayShareFirstDial reports whether a waiter has the time for two set-ups, as far
// as the first one's way to the server shows.
func (d *dispatcher) mayShareFirstDial(fx *effects, w *waiter) bool {
	const roundTrips = 8 // Two set-ups take four, and the request needs the rest.
	first := cmp.Or(d.path.dials.overdue.oldest(), d.path.dials.timely.oldest())
	if first == nil || w.budget <= 0 {
		return true
	}
	limit := first.steps[Connect].Add(w.budget / roundTrips)
	if first.steps[TLS].IsZero() && fx.now.Before(limit) {
		fx.wake(limit)
	}
	return cmp.Or(first.steps[TLS], fx.now).Before(limit)
}

// holdBack carries out a plan with no dial.
func holdBack(fx *effects, plan dialPlan) {
	if plan.hold == holdDescriptors {
		fx.afterUnlock(process.reclaimIfShort)
	}
	if n := holdNotes[plan.hold]; n.choice != "" {
		n.until = fx.now.Add(noteLife)
		*fx.notes.on(aboutDialing) = n
	}
	fx.wake(plan.wake)
}

// makeRoom frees a place within MaxConns for a dial to target. It gives up, in
// this order, a dial that hangs at a worse address, an idle conn, and a salvage.
// A waiter that wanted a special conn falls back to a general one.
func (d *dispatcher) makeRoom(fx *effects, l lane, w *waiter, target *address) bool {
	p, now := d.path, fx.now
	if hung := p.dials.overdue.oldest(); hung != nil && hung.addr != target && !target.suspect(now) {
		// Each gets longer than the last, in case all addresses are just far.
		at := hung.steps[Connect].Add(stagger << min(p.dials.givenUp, 5))
		if !now.Before(at) {
			p.dials.givenUp++
			fx.afterUnlock(hung.ctx.Cancel)
			d.stillWaiting(p.dials.end(hung, now))
			return true
		}
		fx.wake(at)
	}
	if len(w.dials) > 0 || l == placed && d.expectsConn(fx, w) {
		return false
	}
	if l == general || l == private || l == placed {
		if c := p.conns.firstIdle(func(*Conn) bool { return true }); c != nil {
			p.close(fx, c, exchange.Surplus)
			return true
		}
	}
	switch {
	case w.want.Avoid != nil:
		d.fail(fx, w, exchange.CauseCanceled, errNoRoom)
		return true
	case l != general && l != placed && !d.config.NoKeepAlive:
		d.queue.move(w, d.plainLane(&w.want))
		fx.wake(now)
		return true
	}
	c := p.conns.salvages.oldest()
	if c == nil {
		return false
	}
	p.close(fx, c, exchange.Surplus)
	return true
}

// stillWaiting follows the end of a waiter's dial, if that gave it neither a
// conn nor an error. w may be nil.
func (d *dispatcher) stillWaiting(w *waiter) {
	if w != nil && len(w.dials) == 0 {
		d.queue.undialled[w.dialLane()].push(&w.forDial, w)
	}
}

// dialOverdue lets the dial's waiter try another address meanwhile.
func (d *dispatcher) dialOverdue(dial *dialing) {
	if w := dial.owner; w != nil && len(d.path.addrs.all) > 1 {
		d.queue.redial[w.dialLane()].push(&w.forDial, w)
	}
}

// dialFailed follows a failed dial, which was made for w unless that is nil.
func (d *dispatcher) dialFailed(fx *effects, w *waiter, dial *dialing) {
	if w != nil {
		if w.failure == nil {
			w.failure, w.failedAt = dial, map[*address]bool{}
		}
		w.failedAt[dial.addr] = true
		d.path.dials.failed.Set(fx.now, failedLife, d.path.dials.failed.Get(fx.now)+1)
		d.dialAgain(fx, w)
	}
	// Those who were kept from dialling, and came before this dial began, would
	// have met the same: it has hung to the end, or a whole round has been refused.
	hopeless := dial.cause == exchange.CauseConnectTimeout || dial.cause == exchange.CauseConnect && dial.addr.dialFailures >= mostFailing
	if !hopeless || d.path.addrs.heardAt.After(dial.steps[Connect]) || d.held != holdHanging && d.held != holdFailing || !d.path.addrs.allSuspect(fx.now) {
		return
	}
	for _, w := range d.queue.all() {
		if len(w.dials) == 0 && w.since.Before(dial.steps[Connect]) {
			w.failure = cmp.Or(w.failure, dial)
			d.outOfDials(fx, w)
		}
	}
}

// dialAgain decides the fate of a waiter whose dials have failed or hang. It goes
// on to another address, and fails by its own first error once none is left and
// the name has been resolved since it came.
func (d *dispatcher) dialAgain(fx *effects, w *waiter) {
	s, q := &d.path.addrs, &d.queue
	w.forDial.unlink()
	s.update(fx.now)
	next, failure := s.target(fx.now, w, false), w.failure
	if next != nil && failure != nil {
		switch failure.cause {
		case exchange.CauseConnect:
		case exchange.CauseConnectTimeout:
			if next.suspect(fx.now) {
				next = nil
			}
		default: // The server was reached, so its peers are likely to say the same.
			if len(w.failedAt) > 1 {
				next = nil
			}
		}
	}
	switch {
	case next != nil:
		q.redial[w.dialLane()].push(&w.forDial, w)
	case len(w.dials) > 0:
	case s.unresolved == "" && !w.lookedAgain && s.answeredAt.Before(w.since):
		w.lookedAgain = true
		q.exhausted.push(&w.forDial, w)
		if s.query == nil {
			s.ask(fx, untraced{w.ctx}, lookupTimeout, d.path.order.Route, false)
		}
		fx.wake(s.askedAt.Add(lookupWait))
	case s.err != nil && d.path.conns.all.len == 0: // net/http would not have got as far as a dial.
		d.fail(fx, w, exchange.CauseDNS, &net.OpError{Op: "dial", Net: "tcp", Err: s.err})
	default:
		d.outOfDials(fx, w)
	}
}

// lookupEnded goes on with the waiters that have run out of addresses.
func (d *dispatcher) lookupEnded(fx *effects) {
	s := &d.path.addrs
	if len(s.all) == 0 {
		d.failAll(fx, exchange.CauseDNS, &net.OpError{Op: "dial", Net: "tcp", Err: s.err})
		return
	}
	for _, w := range d.queue.all() {
		if w.forDial.in == &d.queue.exhausted || len(w.dials) > 0 && w.dials[len(w.dials)-1].overdue {
			d.dialAgain(fx, w)
		}
	}
}
