package h2

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

const (
	// Tomcat charges for each PING or SETTINGS half of what a request earns.
	probesPerRequest = 2
	// Traffic Server allows 60 PINGs a minute, but only 14 SETTINGS, among which
	// it counts those of the preface.
	pingGap, settingsGap = 5 * time.Second, 10 * time.Second
	// freePings is how many PINGs a probe may follow on one reply frame. By
	// default a gRPC server hangs up at the third that comes without one.
	freePings = 2
)

// probeBudget covers every frame that a conn sends unasked, except nudges. It
// stays below stock servers' limits, since they end the conn without warning.
type probeBudget struct {
	left   int // The latest request has paid for so many more.
	nextAt time.Duration
	// measured says that the last one only timed the path. That must not delay
	// the finding of a silence, so a probe may follow it early and pay afterwards.
	measured bool
}

// probeAt is when a silence may next be probed, if it may be before another request.
func (b *probeBudget) probeAt() (at time.Duration, allowed bool) {
	if b.measured {
		return 0, b.left > 0
	}
	return b.nextAt, b.left > 0
}

func (b *probeBudget) spend(now, gap time.Duration) {
	b.left--
	b.nextAt, b.measured = max(b.nextAt, now)+gap, false
}

// pingIsSafe reports whether the server is likely to answer a PING, and not to mind it.
func (c *conn) pingIsSafe() bool {
	return len(c.pings.unanswered) == 0 && c.pings.sinceReply < freePings
}

// Ping implements exchange.Muxed. It leaves one probe in the budget.
func (c *conn) Ping() {
	c.mu.Lock()
	defer c.unlock()
	if b, now := &c.probes, c.now(); !c.closed && !c.watch.probing && c.pingIsSafe() && b.left > 1 && now >= b.nextAt {
		b.spend(now, pingGap)
		b.measured = true
		c.sendPing()
	}
}

// probe sends a PING where that is safe. Otherwise, as when a gRPC server would
// hang up, an empty SETTINGS frame serves: it too must be acknowledged (RFC 9113,
// section 6.5.3). It needs conn.mu to be free.
func (c *conn) probe() {
	allowed := c.keeper.MayPing(exchange.Probe)
	c.mu.Lock()
	defer c.unlock()
	switch {
	case c.closed:
	case allowed && c.pingIsSafe():
		c.probes.spend(c.now(), pingGap)
		c.sendPing()
	default:
		c.probeWithSettings()
	}
}

func (c *conn) probeWithSettings() {
	c.probes.spend(c.now(), settingsGap)
	c.sendSettings()
}
