package pool

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/tune"
)

// runDial is the goroutine of one dial.
func (o *Origin) runDial(d *dialing) {
	order := d.order
	order.Connected = func() {
		d.steps[TLS] = o.lock().now
		o.mu.Unlock()
	}
	process.reclaimIfShort()
	result, cause, err := dial.Result{}, exchange.CauseConnect, ErrOutdated
	if o.config.Current == nil || o.config.Current(order.Secure()) {
		result, cause, err = o.config.Dial(d.ctx, order)
	}
	if cause == exchange.CauseDescriptors && process.reclaim() {
		result, cause, err = o.config.Dial(d.ctx, order)
	}
	var sample sock.Path
	if err == nil {
		d.ctx.Keep()
		sample, _ = result.Path()
	} else {
		d.ctx.Cancel()
	}

	fx := o.lock()
	defer o.unlock()
	if d.inSet.in == nil { // The dial has been abandoned.
		fx.afterUnlock(result.Discard)
		return
	}
	p := o.pathOf(order.Protocols == exchange.HTTP3)
	w := p.dials.end(d, fx.now)
	d.err, d.cause = err, cause
	switch {
	case p.secure() && d.identity != o.pool.identity.Load():
		fx.afterUnlock(result.Discard)
		o.waiters.stillWaiting(w)
	case err == ErrOutdated:
		if w != nil {
			o.waiters.fail(fx, w, cause, err)
		}
	case err != nil:
		o.dialFailed(fx, p, d, w, &result)
	default:
		fx.ctx = d.ctx
		o.connected(fx, p, d, w, result, sample)
	}
}

// connected makes a conn of a dial's result, and gives it first to w, for which
// the dial was made.
func (o *Origin) connected(fx *effects, p *path, d *dialing, w *waiter, r dial.Result, sample sock.Path) {
	now := fx.now
	took := now.Sub(d.steps[Connect])
	p.dials.setup.Add(took)
	p.dials.quickest.Add(now, took)
	p.dials.givenUp, p.dials.failed = 0, tune.Expiring[int]{}
	p.observe(fx, d.addr, evidence{kind: connected, took: took})
	if sample.RTT > 0 {
		p.rtt.Add(now, sample.RTT)
	}
	if excess, known := excessOf(d, r, sample.RTT); known {
		o.waiters.overload.SetUp(now, excess)
	}
	if r.TLS != nil && r.TLS.DidResume {
		fx.counts.ResumedHandshakes++
	} else if r.TLS != nil {
		fx.counts.FullHandshakes++
	}

	c := &Conn{addr: d.addr, link: r, protocol: r.Protocol, lane: d.lane, setup: d.steps, path: sample, timeoutSet: r.UserTimeout}
	switch d.lane {
	case bulkHTTP1:
		if r.TLS == nil || r.TLS.NegotiatedProtocol != "http/1.1" {
			o.waiters.uploads.noHTTP1.Set(now, refusalLife, true)
			fx.counts.Closes[exchange.NotReusable]++
			fx.afterUnlock(r.Discard)
			return
		}
		c.why = "a large body, which the server's HTTP/2 window would throttle"
	case bulkHTTP2:
		c.why = "a large body, on a connection of its own so that nothing waits behind it"
	default:
		c.lane, c.why = general, whyProtocol(o.config, &d.order, r.Protocol)
		if p.speaks != r.Protocol {
			fx.log(slog.LevelInfo, "protocol chosen", slog.String("protocol", r.Protocol.String()))
		}
		p.speaks = r.Protocol
		if o.alt == nil || !p.quic() && !o.alt.carrying {
			*fx.notes.on(aboutProtocol) = note{choice: r.Protocol.String(), reason: c.why}
		}
	}
	c.engine = o.config.Start(r, keeper{o, c})
	c.muxed, _ = c.engine.(exchange.Muxed)
	c.shared = c.muxed != nil && c.lane == general
	p.add(fx, c)

	switch {
	case w != nil && o.waiters.stillWants(fx, w, d):
		o.waiters.hand(fx, w, c)
	case o.config.NoKeepAlive || o.stopped() && o.waiters.queue.len == 0:
		p.close(fx, c, exchange.Surplus)
	default:
		c.reused = true // The server may tire of it before it is used.
		o.waiters.stillWaiting(w)
	}
	p.retireWornOut(fx, d.addr)
}

// excessOf is the time that a set-up took beyond its round trips, where that can
// be told. A set-up passes through the same run queues as a request, at both
// ends, yet runs no handler. So the excess shows a saturated CPU, and is not moved
// by distance, by a slow lookup or by a slow handler.
func excessOf(d *dialing, r dial.Result, kernelRTT time.Duration) (excess time.Duration, known bool) {
	if d.steps[TLS].IsZero() {
		return d.endedAt.Sub(d.steps[Connect]) - kernelRTT, r.Ours && r.TLS == nil && kernelRTT > 0
	}
	rtt := d.steps[TLS].Sub(d.steps[Connect])
	if kernelRTT > 0 {
		rtt = min(rtt, kernelRTT)
	}
	if r.TLS.Version < tls.VersionTLS13 && !r.TLS.DidResume {
		rtt *= 2
	}
	return d.endedAt.Sub(d.steps[TLS]) - rtt, true
}

func whyProtocol(config *Config, order *dial.Order, p exchange.Protocol) string {
	switch {
	case p == exchange.HTTP3:
		return whyQUIC(config)
	case !order.TLS && p == exchange.HTTP1:
		return "cleartext has no way to agree on HTTP/2"
	case order.Protocols == p:
		return "the only protocol that the settings and the request allow"
	case p == exchange.HTTP1:
		return "the server did not select HTTP/2"
	}
	return "the server selected it"
}

// dialFailed follows a failed dial, which was made for w unless that is nil.
func (o *Origin) dialFailed(fx *effects, p *path, d *dialing, w *waiter, r *dial.Result) {
	fx.counts.DialErrors++
	switch {
	case r.Refused:
		d.addr.refusedAt = fx.now
	case d.lane == bulkHTTP1 && !d.steps[TLS].IsZero():
		o.waiters.uploads.noHTTP1.Set(fx.now, refusalLife, true) // Some servers answer such an offer with an alert.
		return
	case d.cause == exchange.CauseDescriptors && p.conns.all.len > 0:
		p.dials.starvedAt = fx.now
		o.waiters.stillWaiting(w)
		return
	case addressAtFault(d, o.config.OwnDialer, r.UserTLS):
		p.observe(fx, d.addr, evidence{kind: dialFailed, err: d.err})
	}
	if !p.quic() {
		o.waiters.dialFailed(fx, w, d)
	}
}

// addressAtFault reports whether any dial to the address would have failed as d
// did. Otherwise a proxy or the user's code may have refused this caller alone.
func addressAtFault(d *dialing, ownDialer, userTLS bool) bool {
	switch {
	case d.cause == exchange.CauseConnectTimeout:
		return true
	case d.cause == exchange.CauseDescriptors || d.cause == exchange.CauseProxy || d.cause == exchange.CauseProtocol || userTLS:
		return false
	case !ownDialer || !d.steps[TLS].IsZero():
		return true
	}
	errno, _ := errors.AsType[syscall.Errno](d.err)
	return errno != 0 && !errors.Is(errno, os.ErrPermission)
}
