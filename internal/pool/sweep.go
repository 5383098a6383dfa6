package pool

import (
	"context"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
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
)

// stretch lengthens the time between routine looks, so that all of them together
// take the same CPU in a pool of any size. It changes nothing below 500 conns.
func (p *Pool) stretch(every time.Duration) time.Duration {
	return every * time.Duration(min(1+p.open.Load()/500, 16))
}

// sweepSoon follows the use of an origin. Haste matters only where there are
// other requests to steer away from trouble.
func (o *Origin) sweepSoon(now time.Time, others bool) {
	if others {
		o.sweepBy(now, now.Add(busySweep))
	} else {
		o.sweepBy(now, now.Add(o.pool.stretch(busySweep)))
	}
}

// sweepBy has the origin swept no later than at, unless that is zero.
func (o *Origin) sweepBy(now, at time.Time) {
	if !at.IsZero() && (o.sweepAt.IsZero() || at.Before(o.sweepAt)) {
		o.sweepAt = at
		o.wake(now, at)
	}
}

// sweep does what only the passing of time calls for, and returns the conns to
// inspect, which takes system calls.
func (o *Origin) sweep(now time.Time) (inspect []*Conn) {
	o.sweepAt = time.Time{}
	if o.pool.closed.Load() {
		o.shut(now)
	}
	o.markOverdue(now)
	o.watchAddresses(now)
	if o.config.WholeFleet && len(o.conns) > 0 && !o.stopped() {
		// A rare request is to meet neither an old answer, nor only conns to
		// addresses that have gone.
		if o.refresh(context.Background(), now); len(o.choices) == 0 {
			o.tend(context.Background(), now)
		}
	}
	busy := o.inFlight > 0 || now.Sub(o.usedAt) < busySweep
	if !busy {
		o.spare = nil
	}
	for _, c := range slices.Clone(o.conns) {
		if c.inFlight > 0 {
			if c.shared || now.Sub(c.busyAt) > settled && (c.due(now, c.busyAt, busySweep) || c.doubted(now)) {
				c.inspectedAt, inspect = now, append(inspect, c)
			}
			continue
		}
		if reason := c.spent(now); reason != 0 {
			c.close(reason)
			continue
		}
		o.sweepBy(now, c.expiry())
		if idle := now.Sub(c.idleAt); c.shared && idle < idleSweep || c.muxed == nil && idle > settled && c.due(now, c.idleAt, idleSweep) {
			c.inspectedAt, inspect = now, append(inspect, c)
		}
	}
	switch {
	case len(o.conns) == 0:
	case busy:
		o.sweepSoon(now, o.inFlight > 1)
	default:
		o.sweepBy(now, now.Add(o.pool.stretch(idleSweep)))
	}
	return inspect
}

// due reports whether a conn that has been as it is since then needs a routine look.
func (c *Conn) due(now, since time.Time, every time.Duration) bool {
	return min(now.Sub(since), now.Sub(c.inspectedAt)) >= c.origin.pool.stretch(every)-every
}

// doubted reports whether a busy conn could show that its address has just died.
func (c *Conn) doubted(now time.Time) bool {
	const window = 2 * time.Second
	heardAt := c.addr.heardAt
	return !c.unheardAt.IsZero() || c.origin.inFlight > 1 && now.Sub(heardAt) > busySweep && c.busyAt.After(heardAt) && now.Sub(c.busyAt) < window
}

// spent is why an idle conn is to be closed, if it is.
func (c *Conn) spent(now time.Time) exchange.Reason {
	if reason := c.expired(now); reason != 0 {
		return reason
	}
	if c.old(now) {
		return exchange.MaxAge
	}
	if now.Sub(c.idleAt) > surplusAfter && (c.lane != general || c.addr.general > 1) {
		return exchange.Surplus
	}
	return 0
}

func (o *Origin) watchAddresses(now time.Time) {
	for _, a := range o.addrs {
		if len(a.shared) > 0 {
			o.retireWorn(a, now)
		}
		since, owing := a.health.Owing(now, max(a.latency.Value()/2, o.roundTrip()))
		if !owing || a.inFlight == 0 && now.Sub(a.usedAt) > idleSweep {
			continue
		}
		if a.health.Failing() && a.silentFrom.IsZero() {
			a.silentFrom = since
		}
		if len(o.addrs) > 1 || a.health.Failing() && len(a.shared) == 0 {
			o.suspect(a, false, now)
		}
	}
	if len(o.addrs) > 1 {
		o.rechoose(now) // a preferred address may no longer be full
		o.drainRemoved(now)
	}
}
