package pool

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
)

// A multiplexed conn falls silent when it is dead, and also when its server is too
// busy to answer. net/http would stay on it, so leaving it must cost no request
// that staying would have served.

const (
	// signLife is how long a reply or a greeting shows that a server is not busy.
	signLife = 10 * time.Second
	// silenceLife is how long a conn's silence excuses handshakes that time out.
	silenceLife = time.Minute
)

// MayGiveUp implements exchange.Keeper. Only the conn's own address can tell a busy
// server from a dead conn, so where nothing has come from there, it is dialled.
func (k keeper) MayGiveUp(ctx context.Context) bool {
	o, c, a := k.origin, k.conn, k.conn.addr
	fx, p := k.lock()
	defer o.unlock()
	kernelTells := c.path != sock.Path{}
	if c.state == closed || !a.listed || a.answers(fx.now, p.order.TLS) || !kernelTells && failedToConnect(a.dialErr) {
		return true
	}
	p.mux.fellSilent(fx.now)
	if o.config.NoKeepAlive || a.dials.pending > 0 || fx.now.Sub(a.dials.startedAt) < signLife {
		return false
	}
	if o.waiters.room(p) <= 0 {
		p.conns.retire(c, exchange.Surplus) // That frees its place.
	}
	if o.waiters.room(p) > 0 {
		p.startDial(fx, untraced{ctx}, &dialing{addr: a, probe: true})
	}
	return false
}

// answers reports whether the server, and not merely its kernel, has been heard lately.
func (a *address) answers(now time.Time, handshakes bool) bool {
	lately := func(at time.Time) bool { return now.Sub(at) < signLife }
	greeted := func(c *Conn) bool { return lately(c.madeAt) && c.muxed.Status().Settled }
	return lately(a.heardAt) || handshakes && lately(a.connectedAt) || slices.ContainsFunc(a.conns.shared, greeted)
}

// failedToConnect reports whether a dial's error came before any handshake.
func failedToConnect(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func (m *muxing) fellSilent(now time.Time) { m.silent.Set(now, silenceLife, true) }

// excuses reports whether a dial may have failed only because the server is busy.
func (m *muxing) excuses(d *dialing, now time.Time) bool {
	hung := d.cause == exchange.CauseConnectTimeout && d.endedAt.Sub(d.steps[Connect]) >= stagger
	return m.silent.Get(now) && hung && (!d.steps[TLS].IsZero() || !failedToConnect(d.err))
}

// outOfDials decides the fate of a waiter that no dial has served. While the server
// seems busy it waits on. Otherwise a silent conn is better than none.
func (d *dispatcher) outOfDials(fx *effects, w *waiter) {
	p := d.path
	if p.mux.excuses(w.failure, fx.now) {
		w.failure, w.failedAt = nil, nil
		d.stillWaiting(w)
		return
	}
	for _, c := range p.conns.all.values() {
		if !c.shared || c.retireReason != 0 || !c.unheardAt.IsZero() || c == w.want.Avoid || c == w.want.Failed ||
			w.dialLane() != general && c.addr != w.at {
			continue
		}
		if status := c.muxed.Status(); status.Stalled && status.Settled && status.Retired == 0 && c.inFlight < status.Streams {
			d.hand(fx, w, c)
			return
		}
	}
	d.fail(fx, w, w.failure.cause, w.failure.err)
}
