package h2

import (
	"context"
	"slices"
	"time"
)

const (
	// roundEvery is the shortest time that the runtime keeps while it waits for the network.
	roundEvery = time.Millisecond
	// After maxRounds, looking at a context has cost about what it saves.
	maxRounds = 16
)

// rounds looks at the contexts of a busy conn's streams now and then. That spares a
// quick exchange the context's channel, and registering with it (lab scenario
// cost-h2). A cancel is noticed up to one round late. As on HTTP/1.1, a context is
// looked at under the lock, so that none is touched after its caller has left.
type rounds struct {
	streams []*stream // Some of these have ended since the last round.
	alarm   alarm
}

// joinRounds is for a stream that is being queued, if it is likely to be quick.
func (c *conn) joinRounds(s *stream) {
	busy := c.gathering.busy(c.source.lastRead()) && c.slots > 1
	if !busy || s.ctx == context.Background() || c.watch.usual.Value() > maxRounds*roundEvery/2 {
		return
	}
	s.inRounds = true
	r := &c.rounds
	r.streams = append(r.streams, s)
	if !r.alarm.set {
		r.alarm.fireBy(c, c.now()+roundEvery, (*conn).makeRound)
	}
}

func (c *conn) makeRound() {
	c.mu.Lock()
	defer c.unlock()
	r := &c.rounds
	r.alarm.fired()
	r.streams = slices.DeleteFunc(r.streams, func(s *stream) bool { return !s.visit() })
	if len(r.streams) == 0 {
		r.streams = nil
		return
	}
	r.alarm.fireBy(c, c.now()+roundEvery, (*conn).makeRound)
}

// visit reports whether the stream stays in the rounds. If not, whatever is left of
// it has its context watched as on a quiet conn.
func (s *stream) visit() (stays bool) {
	if s.ended || s.lingering {
		return false
	}
	s.visits++
	if s.visits < maxRounds && s.ctx.Err() == nil {
		return true
	}
	s.inRounds = false
	if s.delivered {
		s.unwatch = context.AfterFunc(s.ctx, s.contextEnded)
	} else {
		s.wake.raise()
	}
	return false
}
