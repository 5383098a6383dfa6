package pool

import (
	"context"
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
	// unheardLimit gives up on a peer that acknowledges nothing. It is for
	// conns from the user's dialer, and a little ahead of our user timeout.
	unheardLimit = 20 * time.Second
)

// leisure stretches the time between routine looks at a conn, so that all of them
// together take the same CPU in a pool of any size. It is 1 below 500 conns.
func (p *Pool) leisure() time.Duration { return time.Duration(min(1+p.open.Load()/500, 16)) }

// sweepSoon follows the use of an origin. Haste matters only where there are
// other requests to steer away from trouble.
func (o *Origin) sweepSoon(now time.Time, others bool) {
	if others {
		o.sweepBy(now, now.Add(busySweep))
	} else {
		o.sweepBy(now, now.Add(busySweep*o.pool.leisure()))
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
	leisure := o.pool.leisure()
	for _, c := range slices.Clone(o.conns) {
		if c.inFlight > 0 {
			if c.shared || now.Sub(c.busyAt) > settled && (c.due(now, c.busyAt, busySweep, leisure) || c.doubted(now)) {
				c.inspectedAt, inspect = now, append(inspect, c)
			}
			continue
		}
		if reason := c.spent(now); reason != 0 {
			c.close(reason)
			continue
		}
		o.sweepBy(now, c.expiry())
		if idle := now.Sub(c.idleAt); c.shared && idle < idleSweep || c.muxed == nil && idle > settled && c.due(now, c.idleAt, idleSweep, leisure) {
			c.inspectedAt, inspect = now, append(inspect, c)
		}
	}
	switch {
	case len(o.conns) == 0:
	case busy:
		o.sweepSoon(now, o.inFlight > 1)
	default:
		o.sweepBy(now, now.Add(idleSweep*leisure))
	}
	return inspect
}

// due reports whether a conn that has been as it is since then needs a routine look.
func (c *Conn) due(now, since time.Time, every, leisure time.Duration) bool {
	return min(now.Sub(since), now.Sub(c.inspectedAt)) >= every*(leisure-1)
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

// inspect polls an idle HTTP/1.1 conn, and asks the kernel about any other.
func (c *Conn) inspect() {
	o := c.origin
	o.lock()
	poll := c.gone == 0 && c.inFlight == 0 && c.muxed == nil && !c.polling
	if poll {
		c.polling = true
		o.resting++
	}
	o.unlock()
	if !poll {
		c.watchPath()
		return
	}
	alive := c.engine.Alive()
	now := o.lock()
	defer o.unlock()
	c.polling = false
	o.resting--
	if alive {
		o.hangUp.Survived(now.Sub(c.idleAt))
	}
	o.dispatch(now)
}

func (c *Conn) watchPath() {
	path, known := c.link.Path()
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if c.gone != 0 {
		return
	}
	if !known {
		// Without the kernel's counts, PINGs have to show loss. Spreading
		// needs a few requests in flight to be of any use.
		if c.shared && o.inFlight > 1 && o.mux.mayNudge(now) && c.addr.heardAt.After(c.pingedAt) {
			c.pingedAt = now
			o.later = append(o.later, c.muxed.Ping)
		}
		return
	}
	if c.shared {
		c.countLoss(path, now)
	}
	if c.path = path; path.RTT > 0 {
		o.rtt.Add(now, path.RTT)
	}
	if path.HeldBack {
		c.liftUserTimeout()
	}
	c.watchAcks(path, now)
}

// liftUserTimeout is for a conn whose peer may stop reading. Linux counts a shut
// window against the user timeout, but a server that is slow to read is not dead.
func (c *Conn) liftUserTimeout() {
	if c.userTimeout {
		c.userTimeout = false
		c.origin.later = append(c.origin.later, func() { sock.SetUserTimeout(c.link.Raw, 0) })
	}
}

// watchAcks acts on a peer whose kernel has stopped acknowledging, which no slow
// handler can cause. Two timeouts in a row take 600 ms or more.
func (c *Conn) watchAcks(path sock.Path, now time.Time) {
	o, a := c.origin, c.addr
	if path.Timeouts == 0 {
		c.unheardAt = time.Time{}
		return
	}
	if c.unheardAt.IsZero() {
		c.unheardAt = now
	}
	if now.Sub(c.unheardAt) > unheardLimit {
		c.close(exchange.Dead)
	} else if path.Timeouts >= 2 && a.heardAt.Before(c.unheardAt) && a.connectedAt.Before(c.unheardAt) {
		o.closeIdleAt(a, exchange.Dead, now)
		o.suspect(a, true, now)
	}
	o.dispatch(now)
}
