package pool

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

const (
	// maintainEvery keeps the work of maintain off all but a few requests. It
	// also spaces out dials to a server that closes every conn at once.
	maintainEvery = 50 * time.Millisecond
	// A path that has had no request for recentUse gets no conns ahead of one.
	recentUse = time.Second
	// yieldEvery bounds the conns that a full pool gives up to try other addresses.
	yieldEvery = 2 * time.Second
	// refusedPause keeps dials ahead from flooding the log of a guard that refuses an address.
	refusedPause = 10 * time.Second
)

// maintain starts the work that no request waits for: lookups, and dials that
// replace a conn or spread load. Requests drive it, so an unused origin does
// none of it. limits is the part of a dial's view that the origin knows.
func (p *path) maintain(fx *effects, limits dialView) {
	s, now := &p.addrs, fx.now
	p.maintainAt = now.Add(maintainEvery)
	var ownEvery time.Duration
	if p.config.OwnResolver {
		ownEvery = process.stretch(time.Second)
	}
	ctx := untraced{cmp.Or(fx.ctx, context.Background())}
	if (fx.ctx != nil || p.config.WholeFleet) && s.lookupDue(now, ownEvery) {
		s.ask(fx, ctx, lookupTimeout, p.order.Route, p.quic())
	}
	s.review(fx)
	if p.config.NoKeepAlive || p.closing || process.short() {
		return
	}
	demand := aheadDemand{requests: p.overlapping.Sum(now, spreadSpan)}
	coming := false // A better address than those in use is being dialled.
	for _, a := range s.all {
		dialled := a.dials.pending > a.dials.overdue && !a.suspect(now)
		if a.among(s.bestRank, now) && !a.full(now) && (a.conns.general > 0 || dialled) {
			demand.used++
			coming = true
		}
	}
	is4, wanted := s.family(now).Is4(), p.sharedWanted(fx)
	for _, a := range s.all {
		v := p.view(limits, a)
		v.ahead = demand
		d := &v.ahead
		d.conns, d.missed, a.missed = a.conns.general, a.missed, 0
		if better, equal := s.due(a, now); equal && (len(s.choices) > 0 || p.quic()) {
			d.equal = d.conns > 0 || a.ip.Addr().Is4() == is4
			d.better = better || !coming && !a.full(now) || d.equal && now.Sub(a.wantedAt) < recentUse
		}
		if len(a.conns.shared) > 0 && p.speaks != exchange.HTTP1 {
			d.sound, d.wanted = a.conns.sound(), wanted
		}
		// A dial that has just ended without giving a sound conn is not repeated at once.
		if d.sound == 0 && now.Sub(a.dials.startedAt) < maintainEvery || now.Sub(a.troubleAt) < stagger || now.Sub(a.refusedAt) < refusedPause {
			continue
		}
		plan := planDials(&v)
		if plan.hold == holdMaxConns && plan.dials == 0 && d.conns == 0 && p.yieldTo(fx, a) {
			plan.dials = 1
			limits.room++
		}
		for range plan.dials {
			p.startDial(fx, ctx, &dialing{addr: a, probe: d.conns == 0})
			limits.room--
		}
		if plan.dials > 0 && d.conns == 0 && !a.suspect(now) {
			demand.used++
			coming = true
		}
	}
}

// view completes the view for a dial to a.
func (p *path) view(v dialView, a *address) dialView {
	v.pending, v.overdue, v.startedAt, v.hanging = a.dials.pending, a.dials.overdue, a.dials.startedAt, a.hanging() && a.dials.accepted
	if a.suspect(v.now) {
		v.failures = a.dialFailures
	}
	v.allPending, v.lastStartedAt = p.dials.timely.len, p.dials.startedAt
	return v
}

// yieldTo lets a full pool reach an address that it has no conn to, at the price
// of a conn to an address that is out of use or has several. It reports whether
// there is room now. A busy conn's place goes to a waiter's dial.
func (p *path) yieldTo(fx *effects, a *address) bool {
	s, now := &p.addrs, fx.now
	if now.Sub(p.yieldedAt) < yieldEvery {
		return false
	}
	spare := func(c *Conn) bool {
		return c.retireReason == 0 && (c.addr.conns.general > 1 || !c.addr.among(s.bestRank, now))
	}
	if c := p.conns.firstIdle(spare); c != nil {
		p.yieldedAt = now
		p.close(fx, c, exchange.Surplus)
		return true
	}
	for n := p.conns.all.first; n != nil && !a.suspect(now); n = n.next {
		if spare(n.value) {
			p.yieldedAt = now
			p.retire(fx, n.value, exchange.Surplus)
			break
		}
	}
	return false
}

// sharedWanted decides how many multiplexed conns each address in use should have.
func (p *path) sharedWanted(fx *effects) int {
	m, now, rtt := &p.mux, fx.now, p.roundTrip()
	conns, rate := 1, m.rate.Sum(now, rateSpan)/rateSpan.Seconds()
	switch {
	case p.speaks != exchange.HTTP2 && !p.quic():
		return 0
	case p.quic():
		rate = max(rate, m.loss.SmallRequestRate(now, rtt, p.conns.inFlight))
		conns = tune.QUICConns(rate, rtt, m.loss.Lossy, p.conns.inFlight, m.streams)
	case m.loss.Lossy:
		conns = tune.LossConns(rate, rtt, m.nudging(now))
	}
	n := max(len(p.addrs.choices), 1)
	p.spread = (conns + n - 1) / n
	return p.spread
}

// balance is a decision about balancing.
type balance struct {
	used, listed int
	reason       string
}

// noteChoices stores what maintain has decided about the path that carries an
// origin's requests.
func (p *path) noteChoices(fx *effects) {
	s, now := &p.addrs, fx.now
	if p.spread > 1 && p.mux.loss.Lossy {
		*fx.notes.on(aboutSpread) = note{
			choice: fmt.Sprintf("%d connections an address", p.spread),
			reason: fmt.Sprintf("the path loses %.1f%% of packets", 100*p.mux.loss.Share(now)),
		}
	} else if p.spread > 0 {
		*fx.notes.on(aboutSpread) = note{choice: "one connection an address", reason: "more are opened only under loss, or at the server's stream limit"}
	}
	if s.unresolved != "" || s.single {
		return
	}
	b, best := balance{used: len(s.choices), reason: "each request goes to the less loaded of two"}, 0
	for _, a := range s.all {
		if a.listed {
			b.listed++
		}
		if a.among(s.bestRank, now) {
			best++
		}
	}
	switch {
	case s.err != nil:
		b.reason = "the last good answer is kept, as the resolver fails: " + s.err.Error()
	case b.listed == 1:
		b.reason = "the name has one address"
	case b.used < best:
		b.reason = "requests come one at a time, or too seldom to keep more addresses warm"
	case best < b.listed:
		b.reason = "the others are failing, or are not preferred"
	case s.roster.Rotating():
		b.reason = "the resolver names a different part of the fleet each time, so recent answers are merged"
	}
	if b != p.balance && b.listed > 0 {
		p.balance = b
		*fx.notes.on(aboutBalancing) = note{choice: fmt.Sprintf("%d of %d addresses", b.used, b.listed), reason: b.reason}
	}
}
