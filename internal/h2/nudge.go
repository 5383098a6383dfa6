package h2

import (
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// nudges are the streams whose replies, if late, are owed a PING.
type nudges struct {
	streams []*stream
	alarm   alarm
}

func (c *conn) startNudging(s *stream) {
	if s.nudge.Times > 0 {
		s.nudgeAt = c.now() + s.nudge.After
		c.nudges.streams = append(c.nudges.streams, s)
		c.nudgeBy(s.nudgeAt)
	}
}

func (c *conn) stopNudging(s *stream) {
	if s.nudge.Times > 0 {
		s.nudge.Times = 0
		c.nudges.streams = without(c.nudges.streams, s)
	}
}

func (c *conn) nudgeBy(at time.Duration) { c.nudges.alarm.fireBy(c, at, (*conn).nudge) }

// nudge sends one PING for all the streams that are due, or nearly so. It does
// so even while another is unanswered, since that may be the packet that was lost.
func (c *conn) nudge() {
	c.mu.Lock()
	n, now := &c.nudges, c.now()
	n.alarm.fired()
	due := slices.ContainsFunc(n.streams, func(s *stream) bool { return s.nudgeAt <= now })
	n.streams = slices.DeleteFunc(n.streams, func(s *stream) bool {
		if due && s.nudgeAt <= now+s.nudge.Every/4 {
			s.nudge.Times--
			s.nudgeAt = max(s.nudgeAt, now-s.nudge.Every/2) + s.nudge.Every // A late timer causes no burst.
		}
		return s.nudge.Times == 0
	})
	for _, s := range n.streams {
		c.nudgeBy(s.nudgeAt)
	}
	due = due && !c.closed && !c.watch.blocked
	c.unlock()

	if due && c.keeper.MayPing(exchange.NudgePing) {
		c.mu.Lock()
		if !c.closed {
			c.sendPing()
		}
		c.unlock()
	}
}
