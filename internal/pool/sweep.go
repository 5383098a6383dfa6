package pool

import (
	"log/slog"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
)

const (
	// busySweep finds loss and silence in time to act within two seconds.
	busySweep = 250 * time.Millisecond
	// idleSweep bounds how long a socket stays in CLOSE_WAIT.
	idleSweep = time.Second
	// A conn that has been idle or busy for less than settled is left alone.
	settled = 100 * time.Millisecond
	// surplusAfter shrinks a pool whose idle timeout is longer, or none. It is
	// long enough to remember a burst that comes once a minute.
	surplusAfter = 3 * time.Minute
	// unheardLimit gives up on a peer that acknowledges nothing. It is for conns
	// from the user's dialer, and a little ahead of our user timeout.
	unheardLimit = 20 * time.Second
)

// sweepSoon follows the use of a path. Haste matters only where there are other
// requests to steer away from trouble.
func (p *path) sweepSoon(fx *effects, others bool) {
	if others {
		p.sweepBy(fx, fx.now.Add(busySweep))
	} else {
		p.sweepBy(fx, fx.now.Add(process.stretch(busySweep)))
	}
}

func (p *path) sweepAtExpiry(fx *effects, c *Conn) {
	if limit := p.keepAlive.limit(c, fx.now); limit > 0 && c.since.Add(limit).After(fx.now) {
		// The slack lets many conns expire in one sweep. None is used meanwhile.
		p.sweepBy(fx, c.since.Add(limit+time.Duration(p.conns.all.len-1)*50*time.Microsecond))
	}
}

func (p *path) sweepBy(fx *effects, at time.Time) {
	if p.sweepAt.IsZero() || at.Before(p.sweepAt) {
		p.sweepAt = at
		fx.wake(at)
	}
}

// sweep does what only the passing of time calls for, and returns the conns to
// inspect, which takes system calls.
func (p *path) sweep(fx *effects) (inspect []*Conn) {
	now, conns := fx.now, p.conns.all.values()
	p.sweepAt = time.Time{}
	p.addrs.update(now)
	unaccepted := map[*address]int{}
	for _, c := range conns {
		if c.state == busy && !c.answered && now.Sub(c.since) > settled {
			unaccepted[c.addr]++
		}
	}
	for _, c := range conns {
		switch {
		case p.addrs.replaced(c.addr, now):
			p.retire(fx, c, exchange.AddressGone)
		case c.state != idle || p.closeIfExpired(fx, c):
		case c.old(now):
			p.close(fx, c, exchange.MaxAge)
		case now.Sub(c.since) > surplusAfter && (c.lane != general || c.addr.conns.general > 1):
			p.close(fx, c, exchange.Surplus)
		case c.salvaged && unaccepted[c.addr] > 0:
			// The server may serve so few conns at once that this one, which
			// net/http would have closed, keeps a new one in the backlog.
			unaccepted[c.addr]--
			p.close(fx, c, exchange.Surplus)
		default:
			p.sweepAtExpiry(fx, c)
		}
		if p.inspectionDue(c, now) {
			c.inspectedAt, inspect = now, append(inspect, c)
		}
	}
	for _, a := range p.addrs.all {
		p.retireWornOut(fx, a)
	}
	p.addrs.prune()
	switch {
	case p.conns.all.len == 0:
	case p.conns.inFlight > 0 || now.Sub(p.usedAt) < busySweep:
		p.sweepSoon(fx, p.conns.inFlight > 1)
	default:
		p.sweepBy(fx, now.Add(process.stretch(idleSweep)))
	}
	return inspect
}

func (p *path) inspectionDue(c *Conn, now time.Time) bool {
	age := now.Sub(c.since)
	routine := func(every time.Duration) bool {
		return age > settled && min(age, now.Sub(c.inspectedAt)) >= process.stretch(every)-every
	}
	switch {
	case c.state == closed:
		return false
	case c.shared:
		return c.state == busy || age < idleSweep
	case c.state == idle:
		return c.muxed == nil && routine(idleSweep)
	}
	// A conn that is in doubt could show that its address has just died.
	const doubtFor = 2 * time.Second
	heardAt := c.addr.heardAt
	inDoubt := p.conns.inFlight > 1 && now.Sub(heardAt) > busySweep && c.since.After(heardAt) && age > settled && age < doubtFor
	return routine(busySweep) || inDoubt || !c.unheardAt.IsZero()
}

// retireWornOut drains the multiplexed conns that are due for replacement, once
// their address has a sound one or cannot get it in time.
func (p *path) retireWornOut(fx *effects, a *address) {
	config, now := p.config, fx.now
	for _, c := range slices.Clone(a.conns.shared) {
		if p.mux.wornOut(c, c.muxed.Status(), now) {
			c.replaceReason = exchange.MaxAge
		}
		if c.replaceReason == 0 {
			continue
		}
		full := config.MaxConns > 0 && p.places() >= config.MaxConns
		if full || a.conns.sound() > 0 || config.MaxAge > 0 && now.Sub(c.madeAt) >= config.MaxAge {
			p.retire(fx, c, c.replaceReason)
		}
	}
}

// measure takes what the kernel says of a conn. staysLossy overrules a sample
// that would end the loss.
func (p *path) measure(fx *effects, c *Conn, sample sock.Path, staysLossy bool) {
	now, was, loss := fx.now, c.path, &p.mux.loss
	c.path = sample
	if sample.RTT > 0 {
		p.rtt.Add(now, sample.RTT)
	}
	// A gap in what we receive puts many packets out of order, so it counts once.
	sent := sample.Sent - was.Sent + sample.Received - was.Received
	lost := max(int32(sample.Resent-was.Resent)-int32(sample.Needless-was.Needless), 0)
	if sample.Disordered != was.Disordered {
		lost++
	}
	if c.shared && sent > 0 && loss.Add(now, float64(sent), float64(lost)) {
		if staysLossy && !loss.Lossy {
			loss.Lossy = true
		} else {
			p.lossChanged(fx)
		}
	}
	if sample.HeldBack {
		c.liftUserTimeout(fx)
	}

	// No slow handler can stop a kernel from acknowledging. Two timeouts in a
	// row take 600 ms or more.
	switch {
	case sample.Timeouts == 0:
		c.unheardAt = time.Time{}
	case c.unheardAt.IsZero():
		c.unheardAt = now
	}
	if sample.Timeouts > 0 && now.Sub(c.unheardAt) > unheardLimit {
		p.close(fx, c, exchange.Dead)
	} else if sample.Timeouts >= 2 {
		p.observe(fx, c.addr, evidence{kind: unacknowledged, took: now.Sub(c.unheardAt)})
	}
}

// liftUserTimeout is for a conn whose peer may stop reading. Linux counts a shut
// window against the user timeout, but a server that is slow to read is not dead.
func (c *Conn) liftUserTimeout(fx *effects) {
	if c.timeoutSet {
		c.timeoutSet = false
		fx.afterUnlock(func() { sock.SetUserTimeout(c.link.Raw, 0) })
	}
}

// lossChanged goes back to one conn an address when the loss has ended.
func (p *path) lossChanged(fx *effects) {
	p.maintainAt = time.Time{}
	if p.mux.loss.Lossy {
		fx.log(slog.LevelWarn, "path is losing packets", slog.Float64("loss", p.mux.loss.Share(fx.now)))
		return
	}
	fx.log(slog.LevelInfo, "path is clean again")
	for _, a := range p.addrs.all {
		kept := false
		for _, c := range slices.Clone(a.conns.shared) {
			if kept {
				p.retire(fx, c, exchange.Surplus)
			}
			kept = kept || c.usable(c.muxed.Status())
		}
	}
}
