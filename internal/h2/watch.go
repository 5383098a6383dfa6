package h2

import (
	"net"
	"os"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// Each wait is a floor and two round trips. A request is followed by a probe
// after probeFloor, and the conn is stalled stallFloor later. That is well within
// two seconds, yet outlasts two successive TCP retransmissions (200 and 400 ms).
const (
	probeFloor = 350 * time.Millisecond
	stallFloor = 650 * time.Millisecond
	blockFloor = 750 * time.Millisecond
	// assumedRTT is long, so that a distant server's first frame is in time.
	assumedRTT = 300 * time.Millisecond
	// quietProbe is the silence after which a slow handler's or an event
	// stream's conn is probed again.
	quietProbe = 15 * time.Second
)

// watch tells a dead or blocked peer from a slow one.
type watch struct {
	alarm alarm

	// A request has been sent since the last frame came. It stays so when the
	// request is cancelled, or short deadlines would hide a dead peer.
	asking  bool
	askedAt time.Duration

	probing  bool // a probe has been sent since the last frame came
	probedAt time.Duration
	tookAt   time.Duration // when the socket last accepted bulk data

	starving      bool // bodies wait for the connection's window
	starvingSince time.Duration

	// Each of these is starving, probing or a write that has lasted too long,
	// and makes the conn Stalled.
	starved, silent, blocked bool
}

func (c *conn) scaled(floor time.Duration) time.Duration {
	if !c.pings.timed {
		return floor + 2*assumedRTT
	}
	return floor + 2*c.pings.rtt
}

func (c *conn) stallWait() time.Duration { return c.scaled(stallFloor) }
func (c *conn) blockWait() time.Duration { return c.scaled(blockFloor) }

func (c *conn) watchBy(at time.Duration) { c.watch.alarm.ringBy(c, at, (*conn).check) }

func (c *conn) expectAnswer(now time.Duration) {
	if w := &c.watch; !w.asking {
		w.asking, w.askedAt = true, now
		c.watchBy(w.askedAt + c.scaled(probeFloor))
	}
}

// peerSpoke notes a sign of life.
func (c *conn) peerSpoke() {
	w := &c.watch
	probed := w.probing
	w.asking, w.probing = false, false
	if w.silent {
		w.silent = false
		c.publish()
	}
	if probed {
		if at, wanted := c.nextProbe(); wanted {
			c.watchBy(at)
		}
	}
}

// peerTook notes a finished write. A large one shows that a probe may only be
// waiting behind an upload; a dead peer's socket soon takes no more.
func (c *conn) peerTook(size int) {
	w := &c.watch
	if w.probing && size >= minFrameSize {
		w.tookAt = c.now()
	}
	if w.blocked {
		w.blocked = false
		c.publish()
	}
}

func (c *conn) setStarving(starving bool) {
	w := &c.watch
	if starving == w.starving {
		return
	}
	if w.starving = starving; starving {
		w.starvingSince = c.now()
		c.watchBy(w.starvingSince + c.blockWait())
	} else if w.starved {
		w.starved = false
		c.publish()
	}
}

// nextProbe is when the present silence will call for a probe, if ever.
func (c *conn) nextProbe() (at time.Duration, wanted bool) {
	last := c.source.lastRead()
	switch w := &c.watch; {
	case w.asking:
		at, wanted = max(w.askedAt, last)+c.scaled(probeFloor), true
	case len(c.streams) > 0 || w.blocked:
		at, wanted = last+quietProbe, true
	}
	if every := c.config.pingInterval; every > 0 && (!wanted || last+every < at) {
		return last + every, true
	}
	return at, wanted
}

// check runs when the alarm rings, with conn.mu free.
func (c *conn) check() {
	c.mu.Lock()
	c.watch.alarm.rang()
	if c.closed {
		c.unlock()
		return
	}
	now := c.now()
	passed := func(at time.Duration) bool {
		if now < at {
			c.watchBy(at)
		}
		return now >= at
	}
	timedOut := c.checkWrites(passed)
	probe, dead := c.checkSilence(now, passed)
	writeErr := c.out.err
	if writeErr != nil && !passed(c.out.failedAt+lastWords) {
		writeErr = nil
	}
	c.publish()
	c.unlock()

	switch {
	case writeErr != nil:
		c.lost(writeErr)
	case timedOut:
		c.shut(exchange.Dead, &net.OpError{Op: "write", Net: "tcp", Addr: c.link.Conn.RemoteAddr(), Err: os.ErrDeadlineExceeded})
	case dead:
		if count := c.config.onError; count != nil {
			count("conn_close_lost_ping")
		}
		c.shut(exchange.Dead, errLost)
	case probe:
		c.probe()
	}
}

// checkWrites reports whether WriteByteTimeout has passed.
func (c *conn) checkWrites(passed func(time.Duration) bool) bool {
	w, o := &c.watch, &c.out
	w.starved = w.starving && (w.starved || passed(w.starvingSince+c.blockWait()))
	if !o.writing {
		return false
	}
	if !w.blocked && passed(o.began+c.blockWait()) {
		w.blocked = true
		c.turnAwayQueue(errWriteBlocked)
	}
	return c.config.byteTimeout > 0 && passed(o.began+c.config.byteTimeout)
}

// checkSilence reports whether to call probe, and whether the peer is dead.
func (c *conn) checkSilence(now time.Duration, passed func(time.Duration) bool) (probe, dead bool) {
	w := &c.watch
	last := c.source.lastRead()
	if w.probing && last > w.probedAt { // part of a frame
		c.peerSpoke()
	}
	if !w.probing {
		if at, wanted := c.nextProbe(); !wanted || !passed(at) {
			return false, false
		}
		w.probing, w.probedAt = true, now
		switch every := c.config.pingInterval; {
		case every > 0 && now >= last+every: // the user asked for this PING
			c.sendPing()
		case c.pings.unearned < freePings:
			probe = true
		default:
			c.sendSettings()
		}
	}
	if !w.silent && passed(w.probedAt+c.stallWait()) {
		w.silent = true
		if len(c.pings.settings) == 0 { // in case the server only ignores PINGs
			c.sendSettings()
		}
	}
	limit := c.config.pingTimeout
	if len(c.outflow.senders) > 0 {
		limit = c.config.uploadPingTimeout
	}
	return probe, passed(max(w.probedAt, w.tookAt) + limit)
}

// probe sends a PING if the origin's budget has one. Otherwise, as when a gRPC
// server would take offence, an empty SETTINGS frame serves: it too must be
// acknowledged (RFC 9113, section 6.5.3), and no ping policy counts it.
func (c *conn) probe() {
	allowed := c.keeper.MayPing(exchange.Probe)
	c.mu.Lock()
	defer c.unlock()
	switch {
	case c.closed:
	case allowed:
		c.sendPing()
	default:
		c.sendSettings()
	}
}
