package pool

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/tune"
)

// muxing is what an origin knows about its multiplexed conns.
type muxing struct {
	streams int // the server's last limit, or zero
	rate    tune.Tally
	loss    tune.Loss
	nudges  tune.Budget
	quota   tune.Quota
	grpc    bool // it has carried gRPC, whose servers punish PINGs

	pingsBlamedAt time.Time
	mostResets    int // that a conn may send, after a warning; or zero
}

const (
	// assumedStreams is the least that RFC 9113, section 6.5.2, recommends.
	assumedStreams = 100
	// After a warning, an origin gets no optional PING for pingBan.
	pingBan = time.Hour
	// rateSpan is short, so that a cold start finds its rate in a second.
	rateSpan = time.Second
)

func (m *muxing) arrive(now time.Time) {
	m.rate.Add(now, rateSpan, 1)
	m.nudges.Earn(tune.Nudges, 0)
}

// streamsOf trusts what earlier conns were told over an engine's guess.
func (m *muxing) streamsOf(status exchange.Status) int {
	if !status.Settled && m.streams > 0 {
		return min(status.Streams, m.streams)
	}
	return status.Streams
}

func (m *muxing) warned(now time.Time) bool {
	return !m.pingsBlamedAt.IsZero() && now.Sub(m.pingsBlamedAt) < pingBan
}

func (m *muxing) mayNudge(now time.Time) bool { return !m.grpc && !m.warned(now) }

func (m *muxing) nudging(now time.Time) bool { return m.loss.Lossy && m.mayNudge(now) }

// sharedWanted is how many multiplexed conns each address in use should have.
func (o *Origin) sharedWanted(now time.Time) int {
	conns, rate := 1, o.mux.rate.Sum(now, rateSpan)/rateSpan.Seconds()
	switch {
	case o.home != nil:
		conns = o.quicWanted(rate, now)
	case o.mux.loss.Lossy:
		conns = tune.LossConns(rate, o.roundTrip(), o.mux.mayNudge(now))
	}
	n := max(len(o.choices), 1)
	return (conns + n - 1) / n
}

func (c *Conn) usable(status exchange.Status) bool {
	return c.retired == 0 && status.Retired == 0 && !status.Stalled
}

// sound counts the address's multiplexed conns that need no replacement.
func (a *address) sound() (n int) {
	for _, c := range a.shared {
		if status := c.muxed.Status(); c.worn == 0 && (c.usable(status) || !status.Settled && !status.Stalled) {
			n++
		}
	}
	return n
}

// wear marks a multiplexed conn that should be replaced before it has to be.
func (c *Conn) wear(status exchange.Status, now time.Time) {
	o := c.origin
	most := o.mux.mostResets
	if c.worn == 0 && (c.old(now) || most > 0 && status.Resets >= most/2 || o.mux.quota.Near(now, c.carried)) {
		c.worn, o.tendAt = exchange.MaxAge, time.Time{}
	}
}

// retireWorn drains the worn conns of an address that has a sound one, and any
// that has reached the user's limit of age.
func (o *Origin) retireWorn(a *address, now time.Time) {
	replaced := a.sound() > 0
	for _, c := range slices.Clone(a.shared) {
		c.wear(c.muxed.Status(), now)
		if c.worn != 0 && (replaced || !o.room() || o.config.MaxAge > 0 && now.Sub(c.madeAt) >= o.config.MaxAge) {
			c.retire(c.worn)
		}
	}
}

// Changed implements exchange.Keeper.
func (c *Conn) Changed() {
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if c.gone != 0 {
		return
	}
	status := c.muxed.Status()
	if status.Settled {
		o.mux.streams, o.uploads.window, o.uploads.known = status.Streams, status.Window, true
	}
	if status.Taken > 0 && c.retired == 0 {
		o.mux.quota.Ended(now, status.Taken)
	}
	busy := c.shared && c.reused && (status.Settled || status.Stalled) && now.Sub(o.usedAt) < time.Second
	switch {
	case status.Retired != 0:
		c.retire(status.Retired)
	case status.Stalled && c.shared:
		o.log(slog.LevelWarn, "connection stalled", c.addr.attr())
		o.suspect(c.addr, true, now)
	}
	if busy && !c.usable(status) && !o.config.OwnDialer {
		o.replace(context.Background(), c.addr, now)
	}
	o.dispatch(now)
}

// MayPing implements exchange.Keeper.
func (c *Conn) MayPing(why exchange.Ping) bool {
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if why != exchange.NudgePing {
		return !o.mux.warned(now)
	}
	if !o.mux.nudging(now) || !o.mux.nudges.Spend(tune.Nudges) {
		return false
	}
	o.counts.Nudges++
	return true
}

// Pinged implements exchange.Keeper.
func (c *Conn) Pinged(took time.Duration) {
	o := c.origin
	now := o.lock()
	defer o.unlock()
	o.echo.Add(now, took)
	c.echo.Add(now, took) // another address may be nearer
	if c.shared && !c.pingedAt.IsZero() && o.mux.loss.AddPing(now, took, c.echo.Value()) {
		o.lossChanged(now)
	}
}

// GotEnhanceYourCalm implements exchange.Keeper.
func (c *Conn) GotEnhanceYourCalm(pings, resets int) {
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if pings > 0 {
		o.mux.pingsBlamedAt = now
	}
	// A few resets are not what any server objects to.
	if most := o.mux.mostResets; resets >= 16 && (most == 0 || resets < most) {
		o.mux.mostResets = resets
	}
	o.log(slog.LevelWarn, "server asked for calm", slog.Int("pings", pings), slog.Int("resets", resets))
}

// WindowStalled implements exchange.Keeper.
func (c *Conn) WindowStalled() {
	o := c.origin
	o.lock()
	defer o.unlock()
	o.counts.WindowStalls++
}

// countLoss takes a new sample of a multiplexed conn's path. A gap in what we
// receive puts many packets out of order, so it counts once for each sample.
func (c *Conn) countLoss(path sock.Path, now time.Time) {
	o, was := c.origin, c.path
	sent := path.Sent - was.Sent + path.Received - was.Received
	lost := max(int32(path.Resent-was.Resent)-int32(path.Needless-was.Needless), 0)
	if path.Disordered != was.Disordered {
		lost++
	}
	if sent == 0 || !o.mux.loss.Add(now, float64(sent), float64(lost)) {
		return
	}
	if o.home != nil && o.home.mux.loss.Lossy && !o.mux.loss.Lossy {
		o.mux.loss.Lossy = true // QUIC does not count the loss of what it receives
		return
	}
	o.lossChanged(now)
}

func (o *Origin) lossChanged(now time.Time) {
	o.tendAt = time.Time{}
	if o.mux.loss.Lossy {
		o.log(slog.LevelWarn, "path is losing packets", slog.Float64("loss", o.mux.loss.Share(now)))
		return
	}
	o.log(slog.LevelInfo, "path is clean again")
	for _, a := range o.addrs {
		kept := false
		for _, c := range slices.Clone(a.shared) {
			if kept {
				c.retire(exchange.Surplus)
			}
			kept = kept || c.usable(c.muxed.Status())
		}
	}
}
