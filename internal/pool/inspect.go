package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
)

// unheardLimit gives up on a peer that acknowledges nothing. It is for
// conns from the user's dialer, and a little ahead of our user timeout.
const unheardLimit = 20 * time.Second

// inspect polls an idle HTTP/1.1 conn, and asks the kernel about any other.
func (c *Conn) inspect() {
	o := c.origin
	o.lock()
	poll := c.gone == 0 && c.inFlight == 0 && c.muxed == nil && !c.polling
	if poll {
		c.polling = true
		o.resting++
	}
	o.unlock()
	if !poll {
		c.watchPath()
		return
	}
	alive := c.engine.Alive()
	now := o.lock()
	defer o.unlock()
	c.polling = false
	o.resting--
	if alive {
		o.hangUp.Survived(now.Sub(c.idleAt))
	}
	o.dispatch(now)
}

func (c *Conn) watchPath() {
	path, known := c.link.Path()
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if c.gone != 0 {
		return
	}
	if !known {
		// Without the kernel's counts, PINGs have to show loss. Spreading
		// needs a few requests in flight to be of any use.
		if c.shared && o.inFlight > 1 && o.mux.mayNudge(now) && c.addr.heardAt.After(c.pingedAt) {
			c.pingedAt = now
			o.later = append(o.later, c.muxed.Ping)
		}
		return
	}
	if c.shared {
		c.countLoss(path, now)
	}
	if c.path = path; path.RTT > 0 {
		o.rtt.Add(now, path.RTT)
	}
	if path.HeldBack {
		c.liftUserTimeout()
	}
	c.watchAcks(path, now)
}

// liftUserTimeout is for a conn whose peer may stop reading. Linux counts a shut
// window against the user timeout, but a server that is slow to read is not dead.
func (c *Conn) liftUserTimeout() {
	if c.userTimeout {
		c.userTimeout = false
		c.origin.later = append(c.origin.later, func() { sock.SetUserTimeout(c.link.Raw, 0) })
	}
}

// watchAcks acts on a peer whose kernel has stopped acknowledging, which no slow
// handler can cause. Two timeouts in a row take 600 ms or more.
func (c *Conn) watchAcks(path sock.Path, now time.Time) {
	o, a := c.origin, c.addr
	if path.Timeouts == 0 {
		c.unheardAt = time.Time{}
		return
	}
	if c.unheardAt.IsZero() {
		c.unheardAt = now
	}
	if now.Sub(c.unheardAt) > unheardLimit {
		c.close(exchange.Dead)
	} else if path.Timeouts >= 2 && a.heardAt.Before(c.unheardAt) && a.connectedAt.Before(c.unheardAt) {
		o.closeIdleAt(a, exchange.Dead, now)
		o.suspect(a, true, now)
	}
	o.dispatch(now)
}
