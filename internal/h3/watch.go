package h3

import (
	"cmp"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// Silence is counted in ticks, so that a pause of our own process is not taken
// for one of the server's. A tick is a floor and a round trip. At most two pass
// before a probe, and stallTicks after it, in which QUIC retransmits many times.
const (
	tickFloor  = 150 * time.Millisecond
	stallTicks = 4
	// giveUpAfter is the silence after which a request that may be replayed
	// stops waiting here. It is longer than a busy server pauses.
	giveUpAfter = 3 * time.Second
	// defaultDeadAfter is HTTP/2's.
	defaultDeadAfter = 30 * time.Second
	// quietProbe also keeps a NAT's binding, which may last only 30 s.
	quietProbe = 10 * time.Second
)

func deadAfter(settings *exchange.Settings) time.Duration {
	return cmp.Or(min(max(settings.HTTP2.PingTimeout, 0), time.Hour), defaultDeadAfter)
}

// watch tells a dead or blocked path from a slow handler. QUIC acknowledges
// whatever it gets, unless the server's one thread is busy.
type watch struct {
	timer           *time.Timer
	ticking         bool   // The timer is set for a tick, and not for quietProbe.
	packetsReceived uint64 // So many packets had been received at the last step.

	// Something has been sent that is not known to have arrived. It stays so
	// when the request is cancelled, or short deadlines would hide a dead peer.
	unacked bool
	probing bool
	ticks   int // It counts the ticks since the probe.
}

func (w *watch) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (c *conn) packetsReceived() uint64 { return c.session.ConnectionStats().PacketsReceived }

func (c *conn) tick() time.Duration { return tickFloor + c.session.ConnectionStats().SmoothedRTT }

// startWatch, expectAnswer and advanceWatch need conn.mu.
func (c *conn) startWatch() { c.watch.timer = time.AfterFunc(quietProbe, c.runWatch) }

func (c *conn) expectAnswer() {
	w := &c.watch
	w.unacked = true
	if !w.ticking && c.ended == 0 {
		w.ticking, w.packetsReceived = true, c.packetsReceived()
		w.timer.Reset(c.tick())
	}
}

// Ping implements exchange.Muxed.
func (c *conn) Ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended == 0 && !c.pinging.Swap(true) && !c.watch.probing {
		c.expectAnswer()
		c.watch.packetsReceived = c.packetsReceived()
		c.probe()
	}
}

func (c *conn) probe() {
	w := &c.watch
	w.unacked, w.probing, w.ticks = false, true, 0
	c.sendProbe()
}

// advanceWatch takes one step, and reports how long a probe has gone unanswered.
func (c *conn) advanceWatch() (silence time.Duration) {
	w, packetsReceived, tick := &c.watch, c.packetsReceived(), c.tick()
	switch gotPackets := packetsReceived != w.packetsReceived; {
	case !w.ticking:
		c.probe()
	case gotPackets:
		w.probing = false
	case w.probing:
		w.ticks++
	case w.unacked:
		c.probe()
	}
	w.packetsReceived, w.ticking = packetsReceived, w.probing || w.unacked
	if w.ticking {
		w.timer.Reset(tick)
	} else {
		w.timer.Reset(quietProbe)
	}
	if !w.probing {
		return 0
	}
	return time.Duration(w.ticks) * tick
}

// runWatch runs on the timer.
func (c *conn) runWatch() {
	c.mu.Lock()
	if c.ended != 0 {
		c.mu.Unlock()
		return
	}
	silence := c.advanceWatch()
	stalled := c.watch.probing && c.watch.ticks >= stallTicks
	changed := c.stalled.Swap(stalled) != stalled
	pinged := !c.watch.probing && c.pinging.Swap(false)
	var leaving []*stream
	if stalled && silence >= giveUpAfter {
		for s := range c.streams {
			if s.replayable && !s.replyBegun {
				leaving = append(leaving, s)
			}
		}
	}
	c.mu.Unlock()

	if silence >= deadAfter(c.settings) {
		c.closeWithError(exchange.Dead, errLost)
		return
	}
	if changed {
		c.keeper.Changed()
	}
	if pinged {
		c.keeper.Pinged(c.session.ConnectionStats().LatestRTT)
	}
	for _, s := range leaving {
		s.interrupt(exchange.Unanswered, errLost)
	}
}
