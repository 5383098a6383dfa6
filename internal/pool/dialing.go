package pool

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http/httptrace"
	"os"
	"reflect"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/tune"
)

// dialing is one set-up under way. It belongs to the pool, and outlives the
// request that caused it.
type dialing struct {
	addr        *address
	lane        lane
	owner       *waiter // that caused it; waiters are reused, so ownerNumber must match too
	ownerNumber uint64
	steps       steps
	identity    int64
	cancel      context.CancelFunc
	overdue     bool // it is no longer counted on
	ended       bool
}

func (d *dialing) own(w *waiter) { d.owner, d.ownerNumber, w.dial = w, w.number, d }

// waiter is the request that the dial was made for, or nil if that waits no more.
func (d *dialing) waiter() *waiter {
	if w := d.owner; w != nil && w.queued && w.number == d.ownerNumber {
		return w
	}
	return nil
}

func (d *dialing) disown() {
	if w := d.waiter(); w != nil && w.dial == d {
		w.dial = nil
	}
	d.owner = nil
}

// dialTarget is the address for a waiter's dial: one that has not just failed,
// that is in use already unless traffic calls for more, and is least loaded.
func (o *Origin) dialTarget(now time.Time) *address {
	var best *address
	widen := o.mayWiden(now)
	for _, a := range o.addrs {
		if a.promised && a.listed && o.mayDial(a, now) {
			return a
		}
		if !a.eligible {
			continue
		}
		if !a.proven && a.dialing > a.overdue && len(o.choices) == 0 && o.dialWindow(a) == 1 {
			return nil // the first dial is shared, and others are staggered behind it
		}
		if a.general == 0 && a.dialing == 0 && len(o.choices) > 0 && (!widen || !o.sameFamily(a)) {
			continue
		}
		if o.mayDial(a, now) && (best == nil || a.betterTarget(best, widen)) {
			best = a
		}
	}
	return best
}

func (a *address) betterTarget(b *address, widen bool) bool {
	switch {
	case a.overdue != b.overdue:
		return a.overdue < b.overdue
	case (a.err == nil) != (b.err == nil):
		return a.err == nil
	case a.err != nil:
		return a.failedWaiter < b.failedWaiter
	case !widen && (a.general+a.dialing == 0) != (b.general+b.dialing == 0):
		return b.general+b.dialing == 0
	}
	la, lb := a.load(), b.load()
	la.InFlight += a.dialing
	lb.InFlight += b.dialing
	return tune.Lighter(la, lb)
}

// dialWindow is how many dials to a may be counted on at once. Until one has
// succeeded it is one: the protocol is unknown, there is no session to resume,
// and the server may be hanging. Cleartext HTTP/1.1 need wait for none of that.
func (o *Origin) dialWindow(a *address) int {
	switch {
	case !o.secure() && o.speaks == exchange.HTTP1 && a.err == nil && a.overdue == 0:
		return o.demand.setup.Window(0)
	case !a.proven:
		return 1
	}
	return o.demand.setup.Window(o.pool.gate.cost())
}

func (o *Origin) mayDial(a *address, now time.Time) bool {
	if at := a.health.DialAt(); now.Before(at) {
		o.wake(now, at)
		return false
	}
	if o.home != nil && a.overdue >= 2 {
		return false // blocked UDP gives no error, and nobody is waiting
	}
	return a.dialing-a.overdue < o.dialWindow(a)
}

// markOverdue stops counting on the dials that hang, so that they hold up
// nobody. They go on, since a lost SYN is only sent again after a second.
func (o *Origin) markOverdue(now time.Time) {
	limit := o.demand.setup.Overdue()
	for _, d := range o.dials {
		if d.overdue {
			continue
		}
		a, from := d.addr, d.steps[Connect]
		if a.connectedAt.After(from) {
			from = a.connectedAt // it is in line behind others
		}
		if at := from.Add(limit); now.Before(at) {
			o.wake(now, at)
			continue
		}
		d.overdue, a.proven = true, false
		a.overdue++
		a.health.DialHung(now, a.overdue)
		if now.Sub(a.heardAt) > limit {
			o.suspect(a, true, now)
		}
	}
}

// startDial dials with the values of ctx, but not its cancellation.
func (o *Origin) startDial(ctx context.Context, a *address, l lane, now time.Time) *dialing {
	d := &dialing{addr: a, lane: l, identity: o.pool.identity.Load()}
	d.steps[Connect] = now
	began := now
	if o.lookup.awaited {
		began, d.steps[DNS] = o.lookup.askedAt, o.lookup.askedAt
	}
	ctx, d.cancel = o.setupContext(ctx, began)
	order := dial.Order{Route: o.route, Addr: a.ip, Protocols: o.key.Protocols}
	if o.home != nil {
		order.Authority = o.home.route.Host
	}
	if l == bulkHTTP1 {
		order.Protocols, order.Explicit = exchange.HTTP1, true
	}
	order.Connected = func() {
		d.steps[TLS] = o.lock()
		o.unlock()
	}
	o.dials = append(o.dials, d)
	a.dialing++
	a.promised, a.lost = false, max(a.lost-1, 0)
	o.counts.Dials++
	o.pool.open.Add(1)
	o.wake(now, now.Add(o.demand.setup.Overdue()))
	o.later = append(o.later, func() { go o.runDial(ctx, d, order) }) // ends with ctx, if the user's dialer heeds it
	return d
}

func (o *Origin) setupContext(ctx context.Context, began time.Time) (context.Context, context.CancelFunc) {
	ctx = context.WithoutCancel(ctx)
	if o.config.DialTimeout > 0 {
		return context.WithDeadline(ctx, began.Add(o.config.DialTimeout))
	}
	return context.WithCancel(ctx)
}

func (o *Origin) runDial(ctx context.Context, d *dialing, order dial.Order) {
	defer d.cancel()
	o.pool.reclaimIfShort()
	result, cause, err := o.config.Dial(ctx, order)
	if cause == exchange.CauseDescriptors && o.pool.reclaimNow() {
		result, cause, err = o.config.Dial(ctx, order)
	}
	var path sock.Path
	if err == nil {
		o.pool.gate.measured(result.CPU)
		path, _ = result.Path()
	}

	now := o.lock()
	defer o.unlock()
	abandoned := d.ended
	o.endDial(d)
	switch {
	case err == nil && (abandoned || o.secure() && d.identity != o.pool.identity.Load()):
		o.later = append(o.later, result.Discard)
	case err == nil:
		o.connected(d, result, path, now)
		o.tendAt = time.Time{}
	case !abandoned:
		o.dialFailed(d, cause, result.UserTLS, err, now)
	}
	d.disown()
	o.dispatch(now)
	if err == nil && now.Sub(o.usedAt) < time.Second {
		o.tend(ctx, now)
	}
}

func (o *Origin) endDial(d *dialing) {
	if d.ended {
		return
	}
	d.ended = true
	o.dials = remove(o.dials, d)
	o.pool.open.Add(-1)
	if d.addr.dialing--; d.overdue {
		d.addr.overdue--
	}
}

func (o *Origin) abandonDial(d *dialing) {
	o.endDial(d)
	d.disown()
	o.later = append(o.later, d.cancel)
}

// connected makes a conn of a dial's result, and gives it first to the waiter
// that caused the dial.
func (o *Origin) connected(d *dialing, r dial.Result, path sock.Path, now time.Time) {
	a := d.addr
	o.demand.setup.Add(now, now.Sub(d.steps[Connect]))
	if path.RTT > 0 {
		o.rtt.Add(now, path.RTT)
	}
	if r.TLS != nil && r.TLS.DidResume {
		o.counts.ResumedHandshakes++
	} else if r.TLS != nil {
		o.counts.FullHandshakes++
	}
	o.demand.abandoned = 0
	o.reached(a, now)

	c := &Conn{origin: o, addr: a, link: r, protocol: r.Protocol, lane: d.lane, setup: d.steps, path: path, userTimeout: r.UserTimeout}
	switch {
	case d.lane == bulkHTTP1 && (r.TLS == nil || r.TLS.NegotiatedProtocol != "http/1.1"):
		o.uploads.noHTTP1 = true
		o.counts.Closes[exchange.NotReusable]++
		o.later = append(o.later, r.Discard)
		return
	case d.lane == general || d.lane == fresh:
		if o.speaks != r.Protocol {
			o.log(slog.LevelInfo, "protocol chosen", slog.String("protocol", r.Protocol.String()))
		}
		c.lane, o.speaks = general, r.Protocol
	}
	c.engine = o.config.Start(r, c)
	c.muxed, _ = c.engine.(exchange.Muxed)
	c.shared = c.muxed != nil && c.lane == general
	o.add(c, now)

	o.routeUploads(now)
	w := d.waiter()
	if !o.config.NoKeepAlive && (w == nil || w.lane != d.lane || w.expired(now)) {
		w = o.next(d.lane, now)
	}
	switch {
	case w != nil && (a.eligible || d.lane != general || len(o.choices) == 0):
		o.hand(w, c, now)
	case o.config.NoKeepAlive || o.stopped() && o.waiting == 0:
		c.close(exchange.Surplus)
	default:
		c.reused = true // the server may tire of it before it is used
	}
	if c.shared {
		o.retireWorn(a, now)
	}
}

func (o *Origin) dialFailed(d *dialing, cause exchange.Cause, userTLS bool, err error, now time.Time) {
	a := d.addr
	o.counts.DialErrors++
	o.demand.failed, o.demand.failedAt = d.steps, now
	a.tendAt = now.Add(tune.Stagger)
	switch {
	case d.lane == bulkHTTP1 && !d.steps[TLS].IsZero():
		o.uploads.noHTTP1 = true // some servers answer such an offer with an alert
	case cause == exchange.CauseDescriptors && len(o.conns) > 0:
		o.demand.starvedAt = now
	case o.addressAtFault(d, cause, userTLS, err):
		a.cause = cause
		o.unreachable(a, err, now)
	default:
		a.proven = true // each waiter has to be refused on its own
		if w := d.waiter(); w != nil {
			o.fail(w, cause, err, now)
		}
	}
}

// addressAtFault reports whether any dial to the address would have failed as d
// did. Otherwise a proxy or the user's code may have refused this caller alone.
func (o *Origin) addressAtFault(d *dialing, cause exchange.Cause, userTLS bool, err error) bool {
	switch {
	case cause == exchange.CauseConnectTimeout:
		return true
	case cause == exchange.CauseDescriptors || cause == exchange.CauseProxy || cause == exchange.CauseProtocol || userTLS:
		return false
	}
	return !o.config.OwnDialer || !d.steps[TLS].IsZero() || fromNetwork(err)
}

// fromNetwork reports whether a dial's error is the network's own verdict.
func fromNetwork(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	timeout, _ := errors.AsType[net.Error](err)
	return errno != 0 && !errors.Is(errno, os.ErrPermission) || timeout != nil && timeout.Timeout()
}

// untraced has the values of a request's context, but none of its trace hooks,
// for work that the request set off and does not wait for.
type untraced struct{ context.Context }

func (u untraced) Value(key any) any {
	v := u.Context.Value(key)
	if _, ok := v.(*httptrace.ClientTrace); ok || v != nil && reflect.TypeOf(v).String() == "*nettrace.Trace" {
		return nil
	}
	return v
}
