package pool

import "evenkeel.example/evenkeel/internal/exchange"

// addressLine has the waiters of the placed lane that wait at one address.
type addressLine struct {
	waiters   list[waiter]
	undialled list[waiter]
	inQueue   node[address]
}

// placeAt has w wait at a.
func (q *waitQueue) placeAt(w *waiter, a *address) {
	if w.at != a {
		w.at = a
		a.line.waiters.push(&w.atAddress, w)
	}
	if w.tried(a) {
		w.forDial.unlink()
	} else {
		a.line.undialled.push(&w.forDial, w)
	}
	if a.line.inQueue.in == nil {
		q.places.push(&a.line.inQueue, a)
	}
}

// place finds addresses for the placed waiters that are new, or whose dials have failed.
func (d *dispatcher) place(fx *effects) {
	s, q := &d.path.addrs, &d.queue
	for _, line := range [...]*list[waiter]{&q.redial[placed], &q.undialled[placed]} {
		for line.len > 0 && len(s.all) > 0 {
			w := line.oldest()
			if a := s.nextFor(fx.now, w); a != nil {
				q.placeAt(w, a)
			} else {
				d.dialAgain(fx, w)
			}
		}
	}
}

// takeAt finds a conn at the address of a choosy request.
func (d *dispatcher) takeAt(fx *effects, a *address, want *Want) *Conn {
	if d.heldBack() {
		d.overload.HeldBack()
		return nil
	}
	return d.path.takeAt(fx, a, general, want.Avoid, d.room(d.path) <= 0)
}

// reconsider moves w if the addresses have changed so that it has a better one, and
// reports whether it did.
func (d *dispatcher) reconsider(fx *effects, w *waiter) (moved bool) {
	s := &d.path.addrs
	s.update(fx.now)
	if w.version == s.version && w.at != nil && !w.at.setAside() {
		return false
	}
	w.version = s.version
	a := s.choose(fx.now, &w.want, w)
	if a == nil || a == w.at {
		return false
	}
	d.queue.placeAt(w, a)
	return true
}

// stillWants reports whether w is to have the conn that a dial made for it has given.
func (d *dispatcher) stillWants(fx *effects, w *waiter, dial *dialing) bool {
	if w.lane == placed {
		d.reconsider(fx, w)
	}
	return d.queue.mayTake(w, dial.lane) && (w.lane != placed || w.at == dial.addr)
}

// serve reports whether w has been given a conn at its address, or a better address.
func (d *dispatcher) serve(fx *effects, w *waiter) bool {
	if d.reconsider(fx, w) {
		return true
	}
	c := d.takeAt(fx, w.at, &w.want)
	if c != nil {
		d.hand(fx, w, c)
	}
	return c != nil
}

// serveOldestPlaced serves the placed waiters that came before every general one. In
// a full pool, one whose address has no conn that comes free takes the place of an idle
// one, which the others would otherwise keep among themselves for ever.
func (d *dispatcher) serveOldestPlaced(fx *effects) {
	q := &d.queue
	for {
		w, rival := q.lines[placed].oldest(), q.lines[general].oldest()
		if w == nil || w.at == nil || len(d.path.addrs.all) == 0 || rival != nil && rival.since.Before(w.since) {
			return
		}
		if d.serve(fx, w) {
			continue
		}
		a := w.at
		stuck := a.conns.general == 0 || fx.now.Sub(a.usedAt) >= stagger && fx.now.Sub(w.since) >= stagger
		for stuck && w.forDial.in == &a.line.undialled && d.room(d.path) <= 1 && d.dialFor(fx, placed, w) {
		}
		if w.lane == placed && w.queued() {
			return
		}
	}
}

// servePlaced gives each address's waiters the conns that are free there.
func (d *dispatcher) servePlaced(fx *effects) {
	for n := d.queue.places.first; n != nil; {
		line := &n.value.line
		for line.waiters.len > 0 && d.serve(fx, line.waiters.oldest()) {
		}
		if n.value.merelyFar(fx.now) {
			fx.wake(n.value.farTill)
		}
		n = n.next
		if line.waiters.len == 0 {
			line.inQueue.unlink()
		}
	}
}

// dialForPlaced dials each address for its own waiters.
func (d *dispatcher) dialForPlaced(fx *effects) {
	d.place(fx)
	for n := d.queue.places.first; n != nil; n = n.next {
		line := &n.value.line.undialled
		for line.len > 0 && d.dialFor(fx, placed, line.oldest()) {
		}
	}
}

// heldAt reports whether a placed waiter for which no dial can be made has left for the
// general lane. A retry takes any conn rather than wait. A key does so only if its
// address may never get a conn.
func (d *dispatcher) heldAt(fx *effects, w *waiter, why hold) (left bool) {
	a := w.at
	switch {
	case len(w.dials) > 0 || why != holdMaxConns && why != holdDescriptors && why != holdOverload:
		return false
	case w.want.Affinity == 0:
	case why == holdOverload || a.dials.pending > 0:
		return false
	case d.path.speaks == exchange.HTTP2:
		if anyShared([]*address{a}, func(exchange.Status) bool { return true }) {
			return false
		}
	case why == holdMaxConns || a.conns.general > 0:
		return false // It will have a conn that falls idle, or the place of one.
	}
	d.queue.move(w, general)
	fx.wake(fx.now)
	return true
}

// expectsConn reports whether a placed waiter had better wait for a conn at its address
// than have one elsewhere closed: in a full pool, that would be a handshake for most requests.
func (d *dispatcher) expectsConn(fx *effects, w *waiter) bool {
	until := w.since.Add(min(2*d.reply.Likely(), stagger))
	if w.want.Affinity == 0 || w.at.conns.general == 0 || !fx.now.Before(until) {
		return false
	}
	fx.wake(until)
	return true
}
