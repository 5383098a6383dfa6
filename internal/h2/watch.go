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
	awaitingFrame bool
	awaitingSince time.Duration

	probing       bool // A probe has been sent since the last frame came.
	probedAt      time.Duration
	bulkWrittenAt time.Duration // The socket last accepted bulk data then.

	windowShut      bool // Bodies wait for the connection's window.
	windowShutSince time.Duration

	// These are set when a shut window, a probe or a write has lasted too long.
	// Each makes the conn Stalled.
	windowStalled, silent, blocked bool
}

func (c *conn) scaled(floor time.Duration) time.Duration {
	if !c.pings.timed {
		return floor + 2*assumedRTT
	}
	return floor + 2*c.pings.rtt
}

func (c *conn) stallWait() time.Duration { return c.scaled(stallFloor) }
func (c *conn) blockWait() time.Duration { return c.scaled(blockFloor) }

func (c *conn) watchBy(at time.Duration) { c.watch.alarm.fireBy(c, at, (*conn).runWatch) }

func (c *conn) expectAnswer(now time.Duration) {
	if w := &c.watch; !w.awaitingFrame {
		w.awaitingFrame, w.awaitingSince = true, now
		c.watchBy(w.awaitingSince + c.scaled(probeFloor))
	}
}

// notePeerAlive notes a sign of life.
func (c *conn) notePeerAlive() {
	w := &c.watch
	probed := w.probing
	w.awaitingFrame, w.probing = false, false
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

// noteWriteDone notes a finished write. A large one shows that a probe may only be
// waiting behind an upload; a dead peer's socket soon takes no more.
func (c *conn) noteWriteDone(size int) {
	w := &c.watch
	if w.probing && size >= minFrameSize {
		w.bulkWrittenAt = c.now()
	}
	if w.blocked {
		w.blocked = false
		c.publish()
	}
}

func (c *conn) setWindowShut(windowShut bool) {
	w := &c.watch
	if windowShut == w.windowShut {
		return
	}
	w.windowShut = windowShut
	if windowShut {
		w.windowShutSince = c.now()
		c.watchBy(w.windowShutSince + c.blockWait())
	} else if w.windowStalled {
		w.windowStalled = false
		c.publish()
	}
}

// nextProbe is when the present silence will call for a probe, if ever.
func (c *conn) nextProbe() (at time.Duration, wanted bool) {
	last := c.source.lastRead()
	switch w := &c.watch; {
	case w.awaitingFrame:
		at, wanted = max(w.awaitingSince, last)+c.scaled(probeFloor), true
	case len(c.streams) > 0 || w.blocked:
		at, wanted = last+quietProbe, true
	}
	if every := c.config.pingInterval; every > 0 && (!wanted || last+every < at) {
		return last + every, true
	}
	return at, wanted
}

// runWatch runs when the alarm fires, with conn.mu free.
func (c *conn) runWatch() {
	c.mu.Lock()
	c.watch.alarm.fired()
	if c.closed {
		c.unlock()
		return
	}
	now := c.now()
	dueOrRearm := func(at time.Duration) bool {
		if now < at {
			c.watchBy(at)
		}
		return now >= at
	}
	timedOut := c.watchWrites(dueOrRearm)
	probe, dead := c.watchSilence(now, dueOrRearm)
	writeErr := c.out.err
	if writeErr != nil && !dueOrRearm(c.out.failedAt+closeGrace) {
		writeErr = nil
	}
	c.publish()
	c.unlock()

	switch {
	case writeErr != nil:
		c.lost(writeErr)
	case timedOut:
		c.closeWithError(exchange.Dead, &net.OpError{Op: "write", Net: "tcp", Addr: c.link.Conn.RemoteAddr(), Err: os.ErrDeadlineExceeded})
	case dead:
		if count := c.config.onError; count != nil {
			count("conn_close_lost_ping")
		}
		c.closeWithError(exchange.Dead, errLost)
	case probe:
		c.probe()
	}
}

// watchWrites marks a stalled window or a blocked write, and reports whether
// WriteByteTimeout has passed.
func (c *conn) watchWrites(dueOrRearm func(time.Duration) bool) bool {
	w, o := &c.watch, &c.out
	w.windowStalled = w.windowShut && (w.windowStalled || dueOrRearm(w.windowShutSince+c.blockWait()))
	if !o.writing {
		return false
	}
	if !w.blocked && dueOrRearm(o.began+c.blockWait()) {
		w.blocked = true
		c.failQueued(errWriteBlocked)
	}
	return c.config.byteTimeout > 0 && dueOrRearm(o.began+c.config.byteTimeout)
}

// watchSilence starts a probe or marks the conn silent when that is due. It
// reports whether to call probe, and whether the peer is dead.
func (c *conn) watchSilence(now time.Duration, dueOrRearm func(time.Duration) bool) (probe, dead bool) {
	w := &c.watch
	last := c.source.lastRead()
	if w.probing && last > w.probedAt { // Part of a frame has come.
		c.notePeerAlive()
	}
	if !w.probing {
		if at, wanted := c.nextProbe(); !wanted || !dueOrRearm(at) {
			return false, false
		}
		w.probing, w.probedAt = true, now
		switch every := c.config.pingInterval; {
		case every > 0 && now >= last+every: // The user asked for this PING.
			c.sendPing()
		case c.pings.sinceReply < freePings:
			probe = true
		default:
			c.sendSettings()
		}
	}
	if !w.silent && dueOrRearm(w.probedAt+c.stallWait()) {
		w.silent = true
		if len(c.pings.settings) == 0 { // The server may be ignoring only PINGs.
			c.sendSettings()
		}
	}
	limit := c.config.pingTimeout
	if len(c.outflow.senders) > 0 {
		limit = c.config.uploadPingTimeout
	}
	return probe, dueOrRearm(max(w.probedAt, w.bulkWrittenAt) + limit)
}

// probe sends a PING if the origin's budget has one. Otherwise, as when a gRPC
// server would hang up, an empty SETTINGS frame serves: it too must be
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
