package pool

import (
	"context"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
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
	Upload tune.Upload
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

	at time.Time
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
		return ErrClosed
	}
	o.forgetStaleAnswer(now)
	o.arrive(&want, now)
	l := o.laneFor(&want)
	var c *Conn
	if l < connLanes && o.queues[l].len == 0 {
		c = o.take(l, want.Avoid, now)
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
	o.waiters++
	w := &waiter{number: o.waiters, ctx: ctx, want: want, ready: make(chan struct{})}
	w.Since = now
	w.Deadline, _ = ctx.Deadline()
	o.enqueue(w, l, now)
	o.dispatch(now)
	o.tend(ctx, now)
	o.unlock()
	return o.await(w, lease)
}

func (o *Origin) arrive(want *Want, now time.Time) {
	o.shutting, o.usedAt = false, now
	o.mux.grpc = o.mux.grpc || want.GRPC
	o.sweepBy(now, now.Add(busySweep))
	if want.Again {
		return
	}
	o.counts.Requests++
	o.requests.Add(now, tune.SpreadSpan, 1)
	o.retries.Earn(tune.Retries, o.inFlight)
	if o.config.Hedge {
		o.hedges.Earn(tune.Hedges, 0)
	}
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

func (o *Origin) await(w *waiter, lease *Lease) error {
	select {
	case <-w.ready:
	case <-w.ctx.Done():
		now := o.lock()
		if w.queued {
			o.finish(w, now)
		}
		o.unlock()
	}
	*lease = w.lease
	if w.ctx.Err() == nil {
		return w.err
	}
	if c := lease.Conn; c != nil {
		lease.Conn = nil
		_ = c.Release(-1) // unused, so nobody is told why it was not kept
	}
	return message.ContextError(w.ctx)
}

// grant puts an attempt on c.
func (o *Origin) grant(c *Conn, want *Want, lease *Lease, now time.Time) {
	a := c.addr
	*lease = Lease{Conn: c, Reused: c.reused, at: now}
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
	c.inFlight++
	a.inFlight++
	o.inFlight++
	a.requests++
	a.usedAt, a.usedAtRequest = now, o.counts.Requests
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

// Result is how an attempt went, as far as it tells of the server's health.
type Result struct {
	Outcome  exchange.Outcome
	Status   int
	TimedOut bool
}

// Report tells the pool what RoundTrip returned.
func (l *Lease) Report(r Result) {
	c := l.Conn
	o, a := c.origin, c.addr
	now := o.lock()
	defer o.unlock()
	took := now.Sub(l.at)
	switch {
	case r.Outcome == exchange.Answered:
		if c.lane == general {
			o.reply.Add(took)
			if o.config.Hedge || o.mux.loss.Lossy {
				o.replies.Add(took)
			}
			o.observe(a, took, r.Status, now)
		}
		if l.WasIdle && c.protocol == exchange.HTTP1 {
			o.hangUp.Survived(l.IdleTime)
		}
		o.heard(c, now)
	case r.TimedOut:
		if took > a.latency.Value() && c.lane == general { // a shorter deadline says nothing of the server
			o.observe(a, took, 0, now)
			o.failed(a, now)
		}
	case r.Outcome == exchange.Stale || r.Outcome == exchange.Unanswered || r.Outcome == exchange.Unsent:
		if l.WasIdle && c.protocol == exchange.HTTP1 && (r.Outcome != exchange.Unanswered || took < 2*o.roundTrip()+hangUpRace) {
			o.hangUp.Closed(now, l.IdleTime)
		}
		if r.Outcome != exchange.Stale {
			o.failed(a, now)
		}
	}
}

// A conn that fails within hangUpRace of a round trip was being closed already.
const hangUpRace = 50 * time.Millisecond

// Retry asks whether a failed attempt may be followed by another. One that the
// server did not process is free; the others come out of the origin's budget.
func (o *Origin) Retry(free bool) bool {
	o.lock()
	defer o.unlock()
	if !free && !o.retries.Spend(tune.Retries) {
		o.counts.RetriesDenied++
		return false
	}
	o.counts.Retries++
	return true
}

// Hedge asks whether a second copy of a request may be sent.
func (o *Origin) Hedge() bool {
	o.lock()
	defer o.unlock()
	if !o.hedges.Spend(tune.Hedges) {
		return false
	}
	o.counts.Hedges++
	return true
}

// HedgeWon records that the second copy was answered first.
func (o *Origin) HedgeWon() {
	o.lock()
	defer o.unlock()
	o.counts.HedgesWon++
}
