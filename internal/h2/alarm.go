package h2

import "time"

// An alarm is a timer that is only ever brought forward, so that a busy conn
// seldom touches it. What it calls works out what is due, and sets it again.
// It is guarded by conn.mu.
type alarm struct {
	timer *time.Timer
	set   bool
	at    time.Duration
}

// ringBy has ring called, without the lock, when the conn's age is at or before.
func (a *alarm) ringBy(c *conn, at time.Duration, ring func(*conn)) {
	if c.closed || a.set && a.at <= at {
		return
	}
	a.set, a.at = true, at
	if a.timer == nil {
		a.timer = time.AfterFunc(at-c.now(), func() { ring(c) })
	} else {
		a.timer.Reset(at - c.now())
	}
}

func (a *alarm) rang() { a.set = false }

func (a *alarm) stop() {
	if a.set {
		a.set = false
		a.timer.Stop()
	}
}
