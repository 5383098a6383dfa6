package h2

import (
	"context"
	"net"
	"os"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// Each wait is a floor and two round trips. A reply that is probeFloor later than
// usual is probed for, and the conn is stalled stallFloor after that. That is well
// within two seconds, yet outlasts two successive TCP retransmissions (200 and 400 ms).
const (
	probeFloor = 350 * time.Millisecond
	stallFloor = 650 * time.Millisecond
	blockFloor = 750 * time.Millisecond
	// assumedRTT is long, so that a distant server's first frame is in time.
	assumedRTT = 300 * time.Millisecond
	// quietProbe is the silence after which a slow handler's or an event
	// stream's conn is probed again.
	quietProbe = 15 * time.Second
	// askEvery is how often the pool is asked whether to give up a silent conn. So
	// long passes after a yes as well, in which a server that has just woken up
	// gets round to all its conns.
	askEvery = time.Second
)

// watch tells a dead or blocked peer from a slow one.
type watch struct {
	alarm alarm

	// A request has been sent since the last frame came. It stays so when the
	// request is cancelled, or short deadlines would hide a dead peer.
	awaitingFrame bool
	awaitingSince time.Duration
	usual         tune.Median // Callers wait so long for the head of a reply.

	probing       bool // A probe has been sent since the last frame came.
	probedAt      time.Duration
	bulkWrittenAt time.Duration // The socket last accepted bulk data then.
	askedAt       time.Duration
	mayGiveUp     bool // This was the pool's answer, during the present silence.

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

// expectAnswer follows the opening of streams.
func (c *conn) expectAnswer(now time.Duration) {
	c.probes.left = probesPerRequest
	if w := &c.watch; !w.awaitingFrame {
		w.awaitingFrame, w.awaitingSince = true, now
		c.watchBy(w.awaitingSince + c.scaled(probeFloor))
	}
}

// noteGaveUp keeps earlier long polls from hiding a dead peer from callers that
// are less patient.
func (w *watch) noteGaveUp(after time.Duration) {
	if after < w.usual.Value() {
		w.usual.Add(after)
	}
}

// notePeerAlive notes a sign of life.
func (c *conn) notePeerAlive() {
	w := &c.watch
	probed := w.probing
	w.awaitingFrame, w.probing, w.mayGiveUp = false, false, false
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
		c.watchBy(c.now() + restAfter) // No alarm may be left to dismiss the writer.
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
	w, last := &c.watch, c.source.lastRead()
	late := w.usual.Value() + c.scaled(probeFloor)
	at, wanted = c.probes.probeAt()
	switch {
	case w.awaitingFrame:
		at = max(at, max(w.awaitingSince, last)+late)
	case len(c.streams) > 0 || w.blocked:
		at = max(at, last+max(late, quietProbe))
	default:
		wanted = false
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
	probe := c.watchSilence(now, dueOrRearm)
	askFor, dead := c.watchDeath(now, dueOrRearm)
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
	case askFor != nil:
		mayGiveUp := c.keeper.MayGiveUp(askFor)
		c.mu.Lock()
		c.watch.mayGiveUp = mayGiveUp && c.watch.probing
		c.unlock()
	}
}

// watchWrites marks a stalled window or a blocked write, and dismisses an idle
// writer. It reports whether WriteByteTimeout has passed.
func (c *conn) watchWrites(dueOrRearm func(time.Duration) bool) bool {
	w, o := &c.watch, &c.out
	w.windowStalled = w.windowShut && (w.windowStalled || dueOrRearm(w.windowShutSince+c.blockWait()))
	if !o.writing {
		if o.running && dueOrRearm(o.began+restAfter) {
			c.dismissWriter()
		}
		return false
	}
	if !w.blocked && dueOrRearm(o.began+c.blockWait()) {
		w.blocked = true
		c.failQueued(errWriteBlocked)
	}
	return c.config.byteTimeout > 0 && dueOrRearm(o.began+c.config.byteTimeout)
}

// watchSilence starts a probe or marks the conn silent when that is due. It
// reports whether to call probe.
func (c *conn) watchSilence(now time.Duration, dueOrRearm func(time.Duration) bool) (probe bool) {
	w := &c.watch
	last := c.source.lastRead()
	if w.probing && last > w.probedAt { // Part of a frame has come.
		c.notePeerAlive()
	}
	if !w.probing {
		if at, wanted := c.nextProbe(); !wanted || !dueOrRearm(at) {
			return false
		}
		w.probing, w.probedAt = true, now
		every := c.config.pingInterval
		probe = every <= 0 || now < last+every
		if !probe { // The user asked for this PING.
			c.sendPing()
		}
	}
	w.silent = w.silent || dueOrRearm(w.probedAt+c.stallWait())
	if at, allowed := c.probes.probeAt(); w.silent && len(c.pings.settings) == 0 && allowed && dueOrRearm(at) {
		c.probeWithSettings() // The server may be ignoring only PINGs.
	}
	return probe
}

// watchDeath gives a request's context if the pool is to be asked about an unanswered
// probe, and reports whether the peer is dead. A server with one thread answers
// nothing while it works, so silence alone fails requests only by the user's limits.
func (c *conn) watchDeath(now time.Duration, dueOrRearm func(time.Duration) bool) (askFor context.Context, dead bool) {
	w := &c.watch
	if !w.probing {
		return nil, false
	}
	since := max(w.probedAt, w.bulkWrittenAt)
	if limit := c.config.pingTimeout; limit > 0 {
		return nil, dueOrRearm(since + limit)
	}
	if every := c.config.pingInterval; every > 0 && dueOrRearm(max(since, c.source.lastRead()+every)+usersPingTimeout) {
		return nil, true
	}
	deadline := since + probeTimeout
	if len(c.outflow.senders) > 0 {
		deadline = since + uploadProbeTimeout
	}
	switch {
	case w.mayGiveUp:
		return nil, dueOrRearm(max(deadline, w.askedAt+askEvery))
	case len(c.streams) == 0:
		return nil, dueOrRearm(deadline)
	case !dueOrRearm(max(deadline-2*askEvery, w.askedAt+askEvery)): // The first answer may take a dial.
		return nil, false
	}
	w.askedAt = now
	c.watchBy(now + askEvery)
	for _, s := range c.streams {
		return s.ctx, false
	}
	return nil, false
}
