package pool

import (
	"errors"
	"log/slog"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// keeper is the exchange.Keeper of one conn. It turns what the engine reports
// into events of the origin.
type keeper struct {
	origin *Origin
	conn   *Conn
}

func (k keeper) lock() (*effects, *path) {
	return k.origin.lock(), k.origin.pathOf(k.conn.protocol == exchange.HTTP3)
}

// These follow net/http's, for the PutIdleConn hook.
var (
	errBadState  = errors.New("http: putIdleConn: connection is in bad state")
	errCloseIdle = errors.New("http: putIdleConn: CloseIdleConnections was called")
)

// Release implements exchange.Keeper.
func (k keeper) Release(hint time.Duration) error {
	o, c := k.origin, k.conn
	fx, p := k.lock()
	defer o.unlock()
	if hint > 0 {
		p.keepAlive.hinted(fx, hint, p.roundTrip())
	}
	if c.salvaging {
		k.endSalvage(fx, p)
	}
	p.conns.release(c, fx.now)
	switch {
	case c.state == closed:
	case c.state == busy:
		return nil
	case o.stopped() && o.waiters.queue.len == 0:
		p.close(fx, c, exchange.Shutdown)
		return errCloseIdle
	case c.retireReason != 0:
		p.close(fx, c, c.retireReason)
	case !c.shared && c.old(fx.now):
		p.close(fx, c, exchange.MaxAge)
	default:
		p.sweepAtExpiry(fx, c)
		return nil
	}
	return errBadState
}

// Closed implements exchange.Keeper.
func (k keeper) Closed(reason exchange.Reason) {
	o, c := k.origin, k.conn
	fx, p := k.lock()
	defer o.unlock()
	if c.state == closed {
		return
	}
	if c.shared {
		o.waiters.uploads.guessWindow()
	}
	switch {
	case reason == exchange.PeerClosed && c.inFlight == 0 && c.answered && c.protocol == exchange.HTTP1:
		p.keepAlive.hangUp.Closed(fx.now, fx.now.Sub(c.since))
	case reason == exchange.Upgraded:
		c.liftUserTimeout(fx) // No sweep will see it again.
	case reason == exchange.Dead:
		fx.log(slog.LevelWarn, "connection lost to a silent peer", c.addr.attr())
	}
	p.forget(fx, c, reason)
	if reason == exchange.Dead && p.quic() {
		p.closeDead(fx, c.addr, fx.now) // The server may have restarted, and forgotten them all.
	}
}

// mostSalvages bounds the descriptors that cancels can tie up at one origin.
const mostSalvages = 1024

// Salvage implements exchange.Keeper.
func (k keeper) Salvage(at exchange.Abandoned) time.Duration {
	o, c := k.origin, k.conn
	fx, p := k.lock()
	defer o.unlock()
	if c.state != busy || c.retireReason != 0 || o.stopped() || p.conns.salvages.len >= mostSalvages || process.short() {
		return 0
	}
	costly := p.secure() && o.pool.storm.raging(fx.now)
	working := at == exchange.BeforeHead && !c.hedged // The server may spend a worker on it.
	c.queuedAtServer = working && p.addrs.mayHoldUpOthers(c.addr, c.since, fx.now)
	if c.queuedAtServer && !costly {
		*fx.notes.on(aboutSalvage) = note{choice: "off", reason: "other requests may be waiting for the server's workers"}
		return 0
	}
	if working && costly && !o.salvages[at].Pays(costly) && p.conns.salvages.len > 0 && !o.waiters.overload.SetUpsStall() {
		return 0 // While the CPU keeps up, one at a time is enough to learn that they pay again.
	}
	// Without the hedge, the server would have finished the first copy too.
	grace := o.salvages[at].Begin(p.dials.quickest.Value(), costly || c.hedged)
	switch {
	case at == exchange.InBody || c.hedged:
	case !o.salvages[at].Pays(costly):
		*fx.notes.on(aboutSalvage) = note{choice: "mostly off", reason: "replies to cancelled requests come too late to save their connections"}
	case costly:
		*fx.notes.on(aboutSalvage) = note{choice: "wait", reason: "new connections would take a real share of the CPU", amount: grace}
	default:
		*fx.notes.on(aboutSalvage) = note{choice: "wait", reason: "a new connection would take about as long", amount: grace}
	}
	if grace > 0 {
		c.salvaging, c.abandoned = true, at
		p.conns.enter(c, salvaging, fx.now)
	}
	return grace
}

func (k keeper) endSalvage(fx *effects, p *path) {
	c := k.conn
	policy := &k.origin.salvages[c.abandoned]
	costly := p.secure() && k.origin.pool.storm.raging(fx.now)
	paid := policy.Pays(costly)
	c.salvaging = false
	switch c.closeReason {
	case 0:
		fx.counts.Salvages++
		// It may have been late only because other salvages held the server's workers.
		// That speaks for salvage only if it is the CPU that is short.
		if !c.queuedAtServer || k.origin.waiters.overload.SetUpsStall() {
			policy.Saved(fx.now.Sub(c.since), costly)
		}
		c.answered, c.salvaged, c.rested = true, true, false
		p.observe(fx, c.addr, evidence{kind: heard})
	case exchange.Shutdown, exchange.Surplus: // That was our doing, and teaches nothing.
	default:
		fx.counts.SalvagesFailed++
		policy.Lost()
	}
	if policy.Pays(costly) != paid && c.abandoned == exchange.BeforeHead {
		fx.log(slog.LevelInfo, "salvage changed", slog.Bool("on", policy.Pays(costly)))
	}
}

// Changed implements exchange.Keeper.
func (k keeper) Changed() {
	o, c := k.origin, k.conn
	fx, p := k.lock()
	defer o.unlock()
	if c.state == closed {
		return
	}
	status := c.muxed.Status()
	if status.Settled {
		p.mux.streams = status.Streams
	}
	if status.Settled && !p.quic() {
		o.waiters.uploads.window, o.waiters.uploads.known = status.Window, true
	}
	if status.Taken > 0 && c.retireReason == 0 {
		p.mux.quota.Ended(fx.now, status.Taken)
	}
	if status.Retired != 0 {
		o.waiters.uploads.guessWindow()
		p.retire(fx, c, status.Retired)
	} else if status.Stalled && c.shared {
		o.tcp.mux.fellSilent(fx.now) // Requests that leave QUIC wait for TCP too.
		fx.log(slog.LevelWarn, "connection stalled", c.addr.attr())
	}
	if !c.usable(status) {
		p.maintainAt = time.Time{}
	}
}

// MayPing implements exchange.Keeper.
func (k keeper) MayPing(why exchange.Ping) bool {
	fx, p := k.lock()
	defer k.origin.unlock()
	if why != exchange.NudgePing {
		return !p.mux.pingBan.Get(fx.now)
	}
	if !p.mux.nudging(fx.now) || !p.mux.nudges.Spend(tune.Nudges) {
		return false
	}
	fx.counts.Nudges++
	return true
}

// Pinged implements exchange.Keeper.
func (k keeper) Pinged(took time.Duration) {
	c := k.conn
	fx, p := k.lock()
	defer k.origin.unlock()
	p.echo.Add(fx.now, took)
	c.echo.Add(fx.now, took) // Another address may be nearer.
	if c.shared && !c.pingedAt.IsZero() && p.mux.loss.AddPing(fx.now, took, c.echo.Value()) {
		p.lossChanged(fx)
	}
}

// GotEnhanceYourCalm implements exchange.Keeper.
func (k keeper) GotEnhanceYourCalm(pings, resets int) {
	fx, p := k.lock()
	defer k.origin.unlock()
	p.mux.objected(fx.now, pings, resets)
	if pings > 0 {
		*fx.notes.on(aboutNudges) = note{choice: "off", reason: "the server has objected to PINGs", until: fx.now.Add(objectionLife)}
	}
	fx.log(slog.LevelWarn, "server asked for calm", slog.Int("pings", pings), slog.Int("resets", resets))
}

// WindowStalled implements exchange.Keeper.
func (k keeper) WindowStalled() {
	fx, _ := k.lock()
	defer k.origin.unlock()
	fx.counts.WindowStalls++
}

// inspect polls an idle HTTP/1.1 conn, and asks the kernel about any other.
func (k keeper) inspect() {
	o, c := k.origin, k.conn
	fx, p := k.lock()
	poll := c.state == idle && c.muxed == nil
	if poll {
		p.conns.enter(c, polling, fx.now)
	}
	o.mu.Unlock()
	if !poll {
		k.measure()
		return
	}
	alive := c.engine.Alive()
	fx, p = k.lock()
	defer o.unlock()
	if c.state == polling {
		p.conns.enter(c, idle, fx.now)
	}
	if alive {
		p.keepAlive.hangUp.Survived(fx.now.Sub(c.since))
	}
}

func (k keeper) measure() {
	o, c := k.origin, k.conn
	sample, known := c.link.Path()
	fx, p := k.lock()
	defer o.unlock()
	switch {
	case c.state == closed:
	case known:
		p.mux.guessing = false
		// QUIC does not count the loss of what it receives, and TCP sees both ways.
		p.measure(fx, c, sample, p.quic() && o.tcp.mux.loss.Lossy)
	case c.shared && p.conns.inFlight > 1 && p.mux.mayPing(fx.now) && c.addr.heardAt.After(c.pingedAt):
		// Without the kernel's counts, PINGs have to show loss. Spreading needs
		// a few requests in flight to be of any use.
		c.pingedAt, p.mux.guessing = fx.now, true
		fx.afterUnlock(c.muxed.Ping)
	}
}
