package pool

import (
	"context"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// Want describes the conn that an attempt needs.
type Want struct {
	Again  bool  // the request has been counted already
	Fresh  bool  // no conn that has been used or has waited
	Last   bool  // the conn is to carry nothing afterwards
	GRPC   bool  // the server is likely to punish PINGs
	Timed  bool  // fill in Lease.Wait
	Avoid  *Conn // any but this one, and at another address if there is one
	Failed *Conn // at another address than this one, if one is as ready
	Upload tune.Upload
	TCP    bool // not HTTP/3

	sample bool // it goes on TCP to be compared with QUIC
}

// Lease is a slot on a conn. Its holder calls RoundTrip once, and then Report.
type Lease struct {
	Conn            *Conn
	Reused, WasIdle bool
	IdleTime        time.Duration
	Nudge           exchange.Nudge
	// HedgeAfter is when a second copy would be due, or zero.
	HedgeAfter time.Duration
	// Wait is filled in even if Acquire fails.
	Wait Wait
	// Cause is why Acquire failed.
	Cause exchange.Cause

	at      time.Time
	sample  bool
	guessed bool // at the server's stream limit, which was not known yet
}

// Acquire waits for a slot, until ctx ends or the origin proves unreachable.
func (o *Origin) Acquire(ctx context.Context, want Want, lease *Lease) error {
	now := o.lock()
	if o.forgotten {
		o.unlock()
		return o.pool.Origin(o.key, o.route.Proxy).Acquire(ctx, want, lease)
	}
	if o.pool.closed.Load() {
		o.unlock()
		lease.Cause = exchange.CauseCanceled
		return ErrClosed
	}
	o.arrive(&want)
	if o.alt != nil && o.takeQUIC(ctx, &want, lease, now) {
		o.unlock()
		return nil
	}
	o.forgetStaleAnswer(now)
	o.use(&want, now)
	l := o.laneFor(&want)
	var c *Conn
	if l < connLanes && o.queues[l].len == 0 {
		c = o.take(l, &want, now)
	}
	if c != nil {
		o.grant(c, &want, lease, now)
		o.tend(ctx, now)
		o.unlock()
		return nil
	}
	if want.Avoid != nil {
		l = fresh
	}
	w := o.newWaiter(ctx, want, now)
	o.enqueue(w, l, now)
	o.dispatch(now)
	o.tend(ctx, now)
	o.unlock()
	return o.await(w, lease)
}

// arrive counts a request, whichever protocol it goes on.
func (o *Origin) arrive(want *Want) {
	if o.shutting = false; want.Again {
		return
	}
	o.counts.Requests++
	inFlight := o.inFlight
	if twin := o.sibling(); twin != nil {
		inFlight += twin.inFlight
	}
	o.retries.Earn(tune.Retries, inFlight)
	if o.config.Hedge {
		o.hedges.Earn(tune.Hedges, 0)
	}
}

// use counts a request towards the conns that this side of a family needs.
func (o *Origin) use(want *Want, now time.Time) {
	o.shutting, o.usedAt = false, now
	o.mux.grpc = o.mux.grpc || want.GRPC
	o.sweepSoon(now, o.inFlight > 0)
	if want.Again {
		return
	}
	o.requests.Add(now, tune.SpreadSpan, 1)
	if o.speaks != exchange.HTTP1 {
		o.mux.arrive(now)
	}
}

func (o *Origin) laneFor(want *Want) lane {
	switch {
	case want.Fresh || o.config.NoKeepAlive:
		return fresh
	case want.Upload != tune.Upload{}:
		return o.uploadLane(want.Upload)
	}
	return general
}

// grant puts an attempt on c.
func (o *Origin) grant(c *Conn, want *Want, lease *Lease, now time.Time) {
	a := c.addr
	*lease = Lease{Conn: c, Reused: c.reused, at: now, sample: want.sample}
	if c.inFlight == 0 && c.reused {
		lease.WasIdle, lease.IdleTime = true, now.Sub(c.idleAt)
	}
	if c.inFlight == 0 {
		c.busyAt = now
		if !c.shared {
			a.idle[c.lane] = remove(a.idle[c.lane], c)
		}
	}
	a.health.Sent(now, a.inFlight == 0)
	c.reused = true
	c.carried++
	c.inFlight++
	a.inFlight++
	o.inFlight++
	a.requests++
	a.usedAt, a.usedAtRequest = now, o.counts.Requests
	lease.guessed = c.shared && c.carried > 1 && !c.muxed.Status().Settled
	if want.Last {
		c.retire(exchange.NotReusable)
	}
	if c.shared && o.mux.nudging(now) {
		lease.Nudge.After, lease.Nudge.Every, lease.Nudge.Times = tune.NudgeSchedule(o.roundTrip(), o.replies.Quantile(0.5))
	}
	if o.config.Hedge {
		lease.HedgeAfter = tune.HedgeDelay(&o.replies)
	}
}
