package pool

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// path is one way to an origin, over TCP or over QUIC. Each has addresses of its
// own, so that blocked UDP says nothing against TCP.
type path struct {
	config *Config
	order  dial.Order        // Each dial starts from this.
	speaks exchange.Protocol // The server last chose this, when it was offered all that is allowed.

	addrs     addressSet
	conns     connSet
	dials     dialSet
	mux       muxing
	keepAlive keepAlive

	lastReusedDead tune.Expiring[bool] // The idle HTTP/1.1 conn that was last tried had died unseen.

	rtt     tune.WindowedMin // This is the kernel's, to the first hop.
	echo    tune.WindowedMin // This is the time of PINGs, to the server.
	replies tune.Recent      // These times to a reply's head are kept only for nudges and hedges.

	overlapping tune.WindowedSum
	usedAt      time.Time
	closing     bool // The latest request asked for its conn to be closed, and so wants none made ahead.
	maintainAt  time.Time
	yieldedAt   time.Time
	sweepAt     time.Time // It is zero if there is nothing to sweep.
	spread      int       // The note about spreading gives this number of conns.
	balance     balance   // The note about balancing says this.
}

func newPath(fx *effects, config *Config, order dial.Order) *path {
	p := &path{config: config, keepAlive: keepAlive{timeout: max(config.IdleTimeout, 0)}}
	p.addrs.single = config.NoBalancing
	if order.Protocols != exchange.HTTP1|exchange.HTTP2 {
		p.speaks = order.Protocols
	}
	p.point(fx, order)
	return p
}

// point makes the path lead somewhere, starting from a lookup.
func (p *path) point(fx *effects, order dial.Order) {
	p.order, p.addrs.unresolved = order, p.config.Unresolved(order.Route)
	p.addrs.reset(fx)
}

func (p *path) quic() bool { return p.order.Protocols == exchange.HTTP3 }

// secure reports whether a dial makes a TLS handshake.
func (p *path) secure() bool { return p.order.Secure() }

// roundTrip is zero if it is not known.
func (p *path) roundTrip() time.Duration { return cmp.Or(p.rtt.Value(), p.echo.Value()) }

// open counts the descriptors that the path holds.
func (p *path) open() int { return p.conns.all.len + p.dials.len() }

// places counts what the path takes of MaxConns.
func (p *path) places() int { return p.open() - p.conns.draining }

func (p *path) empty() bool { return p.open()+p.conns.inFlight == 0 && p.addrs.query == nil }

// use counts a request towards the conns that the path needs. alone says that
// no other request waits for a conn or for the head of a reply.
func (p *path) use(fx *effects, want *Want, alone bool) {
	now := fx.now
	if s := &p.addrs; p.empty() && s.unresolved == "" && len(s.all) > 0 {
		if age := now.Sub(s.askedAt); age > answerLife || p.config.WholeFleet && age > time.Second {
			s.expire()
		}
	}
	p.usedAt, p.closing = now, want.Last
	p.sweepSoon(fx, p.conns.inFlight > 0)
	if want.GRPC {
		p.mux.grpc.Set(now, grpcLife, true)
	}
	if want.Again {
		return
	}
	if !alone && !p.addrs.single && len(p.addrs.all) > 1 {
		weight := 1.0
		if want.Stranger {
			weight = requestsPerAddress // A gateway's callers are spread however few they are.
		}
		p.overlapping.Add(now, spreadSpan, weight)
		p.addrs.overlapAt = now
	}
	if p.speaks != exchange.HTTP1 {
		p.mux.arrive(now)
	}
}

// take finds a conn with room for an exchange. A request that is alone stays at
// its address. Any other goes to the better of two addresses, or else to one
// that has a conn free and is not much slower. full says that nothing can be dialled.
func (p *path) take(fx *effects, l lane, want *Want, alone, full bool) *Conn {
	s, now := &p.addrs, fx.now
	s.update(now)
	alone = alone || s.single && (!p.quic() || s.homeConnected(now))
	if l != general && s.choosy(want) {
		if a := s.choose(now, want, nil); a != nil {
			return p.takeAt(fx, a, l, nil, full)
		}
		return nil
	}
	if l != general {
		for _, a := range s.all {
			if a.conns.idle[l].len > 0 && a.among(s.choiceRank, now) && (!alone || a == cmp.Or(s.home(now), a)) {
				return p.takeAt(fx, a, l, nil, full)
			}
		}
		return nil
	}
	if alone && len(s.all) > 1 {
		if home := s.home(now); home != nil {
			// It waits for a dial there, unless none can be made and a stream is free elsewhere.
			if c := p.takeAt(fx, home, l, want.Avoid, full); c != nil || p.speaks == exchange.HTTP1 || !full && !p.config.StrictStreams {
				return c
			}
		}
	}
	var avoid *address
	if c := cmp.Or(want.Avoid, want.Failed); c != nil {
		avoid = c.addr
	}
	first := s.pick(now, avoid)
	if first == nil {
		return nil
	}
	if !s.barred(first, now) {
		if c := p.takeAt(fx, first, l, want.Avoid, full); c != nil {
			return c
		}
	}
	if len(s.choices) == 1 || p.conns.idle == 0 && p.speaks == exchange.HTTP1 {
		return nil
	}
	from := rand.IntN(len(s.choices))
	for i := range s.choices {
		a := s.choices[(from+i)%len(s.choices)]
		if a == first || s.barred(a, now) || !full && !first.suspect(now) && a.slower(first, now) {
			continue
		}
		if c := p.takeAt(fx, a, l, want.Avoid, full); c != nil {
			if !c.shared && !s.barred(first, now) && first.conns.general+first.missed < a.conns.general {
				first.missed++
			}
			return c
		}
	}
	return nil
}

// takeAt prefers a multiplexed conn, and then the one that was used last.
func (p *path) takeAt(fx *effects, a *address, l lane, avoid *Conn, full bool) *Conn {
	for l == general && len(a.conns.shared) > 0 {
		c, outOfRoom := p.mux.choose(a.conns.shared, avoid, full)
		if c == nil {
			if outOfRoom {
				p.observe(fx, a, evidence{kind: outOfStreams})
			}
			break
		}
		if c.state == idle && p.closeIfExpired(fx, c) {
			continue
		}
		if c.replaceReason == 0 && p.mux.wornOut(c, c.muxed.Status(), fx.now) {
			c.replaceReason, p.maintainAt = exchange.MaxAge, time.Time{}
		}
		return c
	}
	for n := a.conns.idle[l].last; n != nil; {
		c := n.value
		n = n.prev
		switch {
		case c.state == polling || c.muxed != nil && !c.usable(c.muxed.Status()) || p.closeIfExpired(fx, c):
		case p.keepAlive.passOver(fx, c, p.roundTrip()):
			return nil
		default:
			return c
		}
	}
	return nil
}

func (p *path) closeIfExpired(fx *effects, c *Conn) bool {
	reason := c.expiry(fx.now, p.keepAlive.limit(c, fx.now))
	if reason != 0 {
		p.close(fx, c, reason)
	}
	return reason != 0
}

// grant puts an attempt on c.
func (p *path) grant(fx *effects, c *Conn, want *Want, lease *Lease) {
	now := fx.now
	lease.Conn, lease.Reused, lease.at = c, c.reused, now
	if c.state == idle && c.reused {
		lease.WasIdle, lease.IdleTime = true, now.Sub(c.since)
		c.rested = c.rested || lease.IdleTime >= restTime
	}
	lease.rested, lease.Unproven = c.rested, !c.answered && c.link.Ticket != dial.Ticket{}
	p.conns.grant(c, now)
	p.addrs.used(c.addr, now)
	if want.Avoid == nil && !p.addrs.choosy(want) { // Neither a hedge, a key nor a retry moves a caller.
		p.addrs.last = c.addr
	}
	if want.Last {
		p.conns.retire(c, exchange.NotReusable)
	}
	if !c.shared {
		return
	}
	lease.guessed = c.carried > 1 && !c.muxed.Status().Settled
	if p.mux.nudging(now) {
		n := &lease.Nudge
		n.After, n.Every, n.Times = tune.NudgeSchedule(p.roundTrip(), p.replies.Quantile(0.5))
		*fx.notes.on(aboutNudges) = note{"after", "a PING exposes a lost packet sooner than TCP's timer", n.After, now.Add(noteLife)}
	} else if p.mux.loss.Lossy && p.mux.grpc.Get(now) {
		*fx.notes.on(aboutNudges) = note{choice: "off", reason: "gRPC servers punish frequent PINGs", until: now.Add(noteLife)}
	}
}

// observe gives evidence to the address set, and lets go of the conns that it
// shows to be dead.
func (p *path) observe(fx *effects, a *address, e evidence) {
	deadSince := p.addrs.observe(fx, a, e)
	if p.addrs.stale {
		p.maintainAt = time.Time{}
	}
	if !deadSince.IsZero() {
		p.closeDead(fx, a, deadSince)
	}
}

// Conns that prove dead further apart than deadReuseLife have died of different causes.
const deadReuseLife = 10 * time.Minute

// reused takes the fate of an HTTP/1.1 conn that had been idle since then. If two
// in a row prove dead, as when a NAT forgets them, so are those that have been idle
// longer. A request that cannot be replayed would be lost on each.
func (p *path) reused(fx *effects, then time.Time, dead bool) {
	if dead && p.lastReusedDead.Get(fx.now) {
		for _, a := range p.addrs.all {
			p.closeDead(fx, a, then)
		}
	}
	if dead {
		p.lastReusedDead.Set(fx.now, deadReuseLife, true)
	} else {
		p.lastReusedDead = tune.Expiring[bool]{}
	}
}

// closeDead closes an address's conns that have been idle since then.
func (p *path) closeDead(fx *effects, a *address, then time.Time) {
	conns := slices.Clone(a.conns.shared)
	for l := range connLanes {
		conns = append(conns, a.conns.idle[l].values()...)
	}
	for _, c := range conns {
		if c.state == idle && !c.since.After(then) {
			p.close(fx, c, exchange.Dead)
			if c.shared {
				p.mux.fellSilent(fx.now)
			}
		}
	}
}

// add takes a new conn.
func (p *path) add(fx *effects, c *Conn) {
	p.conns.add(c, fx.now, p.config.MaxAge)
	if c.addr.conns.general <= 1 {
		p.addrs.stale = true
	}
	p.maintainAt = time.Time{}
	p.sweepSoon(fx, false)
	p.sweepAtExpiry(fx, c)
}

// forget takes out a conn that has ended.
func (p *path) forget(fx *effects, c *Conn, reason exchange.Reason) {
	fx.counts.Closes[reason]++
	p.conns.remove(c, reason)
	if c.addr.conns.general == 0 {
		p.addrs.stale = true
	}
}

// close ends c and whatever is on it.
func (p *path) close(fx *effects, c *Conn, reason exchange.Reason) {
	if c.state != closed {
		p.forget(fx, c, reason)
		fx.afterUnlock(func() { c.engine.Close(reason) })
	}
}

// retire closes c once it carries no request.
func (p *path) retire(fx *effects, c *Conn, reason exchange.Reason) {
	p.conns.retire(c, reason)
	if c.state != busy {
		p.close(fx, c, c.retireReason)
	}
}

// retireAll is retire for every conn.
func (p *path) retireAll(fx *effects, reason exchange.Reason) {
	for _, c := range p.conns.all.values() {
		p.retire(fx, c, reason)
	}
}

// anyShared reports whether a usable multiplexed conn to one of addrs passes a test.
func anyShared(addrs []*address, fit func(exchange.Status) bool) bool {
	return slices.ContainsFunc(addrs, func(a *address) bool {
		return slices.ContainsFunc(a.conns.shared, func(c *Conn) bool {
			status := c.muxed.Status()
			return c.usable(status) && fit(status)
		})
	})
}

// startDial begins d, with the values of ctx but not its cancellation. Its time
// counts from the lookup that it had to wait for, if there was one.
func (p *path) startDial(fx *effects, ctx context.Context, d *dialing) *dialing {
	d.order = p.order
	d.order.Addr = d.addr.ip
	if d.lane == bulkHTTP1 {
		d.order.Protocols, d.order.Explicit = exchange.HTTP1, true
	}
	if p.config.DialTimeout > 0 {
		d.order.Deadline = cmp.Or(d.steps[DNS], fx.now).Add(p.config.DialTimeout)
	}
	d.ctx = dial.NewContext(ctx, d.order.Deadline)
	p.dials.add(d, fx.now)
	fx.counts.Dials++
	fx.dials = append(fx.dials, d)
	return d
}

// abandonWork ends the dials and the lookup under way.
func (p *path) abandonWork(fx *effects) {
	for _, d := range p.dials.all() {
		p.dials.end(d, fx.now)
		fx.afterUnlock(d.ctx.Cancel)
	}
	p.addrs.abandonQuery(fx)
}
