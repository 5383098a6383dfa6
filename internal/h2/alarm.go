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

// fireBy has fire called, without the lock, when the conn's age is at or before.
func (a *alarm) fireBy(c *conn, at time.Duration, fire func(*conn)) {
	if c.closed || a.set && a.at <= at {
		return
	}
	a.set, a.at = true, at
	if a.timer == nil {
		a.timer = time.AfterFunc(at-c.now(), func() { fire(c) })
	} else {
		a.timer.Reset(at - c.now())
	}
}

func (a *alarm) fired() { a.set = false }

func (a *alarm) stop() {
	if a.set {
		a.set = false
		a.timer.Stop()
	}
}
