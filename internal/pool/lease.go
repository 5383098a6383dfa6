package pool

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/tune"
)

// Want describes the conn that an attempt needs.
type Want struct {
	Again  bool  // The request has been counted already.
	Fresh  bool  // It wants no conn that has been used or has waited.
	Last   bool  // The conn is to carry nothing afterwards.
	GRPC   bool  // The server is likely to punish PINGs.
	Timed  bool  // Lease.Wait is to be filled in.
	TCP    bool  // It must not go on HTTP/3.
	Avoid  *Conn // It wants any but this one, at another address if there is one.
	Failed *Conn // It would rather have another address than this one's.
	Upload tune.Upload

	Stranger bool // It is not from the caller that sent the request before it.
	Affinity tune.Affinity
	// Tried has the addresses of the attempts that this one is a retry of, in their
	// order. A port of zero stands for any.
	Tried []netip.AddrPort
}

// Lease is a slot on a conn. Its holder calls RoundTrip once, and then Report.
type Lease struct {
	Conn            *Conn
	Reused, WasIdle bool
	IdleTime        time.Duration
	Nudge           exchange.Nudge
	// Unproven says that the server may yet refuse the conn's resumed session.
	Unproven bool
	// HedgeAfter is when a second copy would be due, or zero.
	HedgeAfter time.Duration
	// Wait is filled in even if Acquire fails, and Cause then says why it did.
	Wait  Wait
	Cause exchange.Cause

	origin   *Origin
	awaited  *address // A wait that failed or was given up was for this address, unless it is nil.
	at       time.Time
	waited   time.Duration
	squeezed bool // The wait took most of the request's time.
	// rested says that nothing has come on the conn for a while. If it fails, it has
	// most likely died unseen, as when a NAT forgets it.
	rested  bool
	sample  bool // It goes on TCP to be compared with QUIC.
	guessed bool // The server's stream limit was not known yet.
}

// Addr is for Want.Tried. It is zero if the attempt came near no address that the pool knows.
func (l *Lease) Addr() netip.AddrPort {
	switch c := l.Conn; {
	case c != nil && c.protocol == exchange.HTTP3:
		return netip.AddrPortFrom(c.addr.ip.Addr(), 0) // The replica may have another port for TCP.
	case c != nil:
		return c.addr.ip
	case l.awaited != nil:
		return l.awaited.ip
	}
	return netip.AddrPort{}
}

// restTime is so long that replays after it cannot add up to a storm of retries.
const restTime = 250 * time.Millisecond

// Acquire waits for a slot, until ctx ends or a dial for the request fails.
func (o *Origin) Acquire(ctx context.Context, want Want, lease *Lease) error {
	fx := o.lock()
	if o.forgotten.Load() {
		o.mu.Unlock()
		return o.pool.Origin(o.key, o.route.Proxy).Acquire(ctx, want, lease)
	}
	if o.pool.closed.Load() {
		o.unlock()
		lease.Cause = exchange.CauseCanceled
		return ErrClosed
	}
	fx.ctx, o.shutting = ctx, false
	if !want.Again {
		o.countRequest(fx)
	}
	if want.Avoid != nil {
		want.Avoid.hedged = true
	}
	var w *waiter
	var sample bool
	alone := o.waiters.alone(0)
	want.Stranger = want.Stranger && alone && len(o.tcp.addrs.all) > 1
	alone = alone && !want.Stranger
	if o.alt != nil {
		sample = o.alt.take(fx, &want, lease, alone, o.waiters.room(o.alt.path))
	}
	if lease.Conn == nil {
		w = o.waiters.arrive(fx, &want, lease, alone)
	}
	var hedgeAfter time.Duration
	if o.config.Hedge {
		hedgeAfter = hedgeDelay(fx, o.pathOf(lease.Conn != nil && lease.Conn.protocol == exchange.HTTP3))
	}
	o.unlock()
	var err error
	if w != nil {
		err = o.await(w, lease)
	}
	lease.origin, lease.sample, lease.HedgeAfter = o, sample, hedgeAfter
	if w != nil && ctx.Err() != nil {
		lease.giveBack()
		lease.Cause = exchange.ContextCause(ctx)
		return message.ContextError(ctx)
	}
	return err
}

// await gives a waiter's result to its request.
func (o *Origin) await(w *waiter, lease *Lease) error {
	select {
	case <-w.ready: // It was shed as it came, and need not pay for its context's channel.
	default:
		select {
		case <-w.ready:
		case <-w.ctx.Done():
			o.waiters.leave(o.lock(), w)
			o.unlock()
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.waiters.queue.recycle(w)
	*lease = w.lease
	return w.err
}

// countRequest lets a request earn its share of retries and hedges.
func (o *Origin) countRequest(fx *effects) {
	fx.counts.Requests++
	inFlight := 0
	for _, p := range o.paths {
		inFlight += p.conns.inFlight
	}
	o.retries.Earn(tune.Retries, inFlight)
	if o.config.Hedge {
		o.hedges.Earn(tune.Hedges, 0)
	}
}

func hedgeDelay(fx *effects, p *path) time.Duration {
	delay := tune.HedgeDelay(&p.replies)
	if delay == 0 {
		*fx.notes.on(aboutHedging) = note{choice: "not yet", reason: "too few replies have been timed"}
	} else {
		*fx.notes.on(aboutHedging) = note{choice: "after", reason: "most replies come sooner than that", amount: delay}
	}
	return delay
}

// giveBack frees a slot that has not been used, if the lease has one.
func (l *Lease) giveBack() {
	if c := l.Conn; c != nil {
		l.Report(Result{Outcome: exchange.Withdrawn})
		_ = keeper{l.origin, c}.Release(exchange.NoHint) // Nobody is left to tell why the conn was not kept.
		l.Conn = nil
	}
}

// Result is how an attempt went.
type Result struct {
	Outcome exchange.Outcome
	Status  int
	// GaveUp says that the caller stopped waiting, and TimedOut that it was for
	// want of time. Lost is a failure that the caller did not bring about.
	GaveUp, TimedOut, Lost bool
	// Blameless says that neither giving up nor a 5xx is the server's fault.
	Blameless bool
	// These are from the reply's header, where HTTP/3 may be used.
	Length int64
	AltSvc []string
	Age    time.Duration
}

// A conn that fails within hangUpRace of a round trip was being closed already.
const hangUpRace = 50 * time.Millisecond

// Report tells the pool what RoundTrip returned.
func (l *Lease) Report(r Result) {
	o, c := l.origin, l.Conn
	fx := o.lock()
	defer o.unlock()
	p, took := o.pathOf(c.protocol == exchange.HTTP3), fx.now.Sub(l.at)
	p.addrs.reported(c.addr, r.Outcome.Unprocessed())
	idleHTTP1 := l.WasIdle && c.answered && c.protocol == exchange.HTTP1
	if idleHTTP1 && !r.GaveUp && r.Outcome != exchange.Stale {
		p.reused(fx, l.at.Add(-l.IdleTime), r.Outcome == exchange.Unsent || r.Outcome == exchange.Unanswered)
	}
	switch {
	case r.Outcome == exchange.Answered:
		if !c.answered {
			c.link.Ticket.Worked()
		}
		c.answered, c.rested = true, false
		if idleHTTP1 {
			p.keepAlive.hangUp.Survived(l.IdleTime)
		}
		fx.counts.replied(r.Status, l.waited+took)
		// The time of an upload says nothing of the server.
		if c.lane != general || r.Blameless && r.Status >= http.StatusInternalServerError {
			p.observe(fx, c.addr, evidence{kind: heard})
			break
		}
		if o.config.Hedge || p.mux.loss.Lossy {
			p.replies.Add(took)
		}
		o.waiters.replied(took)
		p.observe(fx, c.addr, evidence{kind: replied, status: r.Status, took: took})
	case r.GaveUp:
		o.waiters.gaveUp(fx, l.waited+took, l.squeezed)
		// Less patience than replies take says nothing of the server.
		if c.lane == general && !l.squeezed && !r.Blameless && took > o.waiters.reply.Likely() {
			p.observe(fx, c.addr, evidence{kind: timedOut, took: took})
		}
	case idleHTTP1 && (r.Outcome == exchange.Stale || r.Outcome == exchange.Unsent || r.Outcome == exchange.Unanswered && took < 2*p.roundTrip()+hangUpRace):
		p.keepAlive.hangUp.Closed(fx.now, l.IdleTime)
	case l.rested && (r.Outcome == exchange.Unsent || r.Outcome == exchange.Unanswered): // The conn had died unseen.
	case r.Lost && (r.Outcome != exchange.Refused || !l.guessed):
		p.observe(fx, c.addr, evidence{kind: lost, took: took})
	}
	if o.alt != nil {
		o.alt.judge(fx, l, r, took)
		o.adoptQUIC()
	}
}

// BlameTicket reports whether the conn may have failed with err because the server
// would not have its session resumed. If so, later dials take that into account.
func (l *Lease) BlameTicket(err error) bool {
	l.origin.mu.Lock()
	defer l.origin.mu.Unlock()
	if !l.Unproven || l.Conn.answered || l.rested && !dial.HandshakeRefused(err) {
		return false
	}
	l.Conn.link.Ticket.Failed(err)
	return true
}

// Retry asks whether the lease's failed attempt may be followed by another. That
// is free if the server did not process it, or if the conn had rested. So is a
// request's first replay after a conn that had been answered on, since each such
// loss follows a success. The others come out of a budget.
func (l *Lease) Retry(unprocessed, first bool) bool {
	o := l.origin
	fx := o.lock()
	defer o.unlock()
	return o.countRetry(fx, unprocessed || l.rested || first && l.Conn.answered)
}

// Retry asks the budget for a retry that the user has asked for.
func (o *Origin) Retry() bool {
	fx := o.lock()
	defer o.mu.Unlock()
	return o.countRetry(fx, false)
}

func (o *Origin) countRetry(fx *effects, free bool) bool {
	if !free && !o.retries.Spend(tune.Retries) {
		fx.counts.RetriesDenied++
		*fx.notes.on(aboutRetries) = note{
			choice: "only of unprocessed requests", reason: "the budget of one retry for five requests is used up", until: fx.now.Add(noteLife),
		}
		return false
	}
	fx.counts.Retries++
	return true
}

// CountFailure records an attempt that has ended in an error, and is not replayed.
func (o *Origin) CountFailure(cause exchange.Cause) { o.failures[cause].Add(1) }

// Hedge asks whether a second copy of a request may be sent.
func (o *Origin) Hedge() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	// The last conn that the user's limit allows is kept for a first copy.
	crowded := o.config.MaxConns > 0 && o.tcp.speaks == exchange.HTTP1 && o.tcp.conns.inFlight+1 >= o.config.MaxConns
	if crowded || !o.hedges.Spend(tune.Hedges) {
		return false
	}
	o.fx.counts.Hedges++
	return true
}

// HedgeWon records that the second copy was answered first.
func (o *Origin) HedgeWon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fx.counts.HedgesWon++
}
