package h2

import (
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// status is the conn as the pool sees it. It is written under conn.mu.
type status struct {
	steady  atomic.Pointer[exchange.Status] // It holds the fields that seldom change.
	pinging atomic.Bool
	resets  atomic.Int64
}

// Status implements exchange.Muxed.
func (c *conn) Status() exchange.Status {
	s := *c.status.steady.Load()
	s.Pinging, s.Resets = c.status.pinging.Load(), int(c.status.resets.Load())
	return s
}

// publish brings Status up to date.
func (c *conn) publish() {
	s := exchange.Status{
		Streams: c.peer.maxStreams,
		Settled: c.peer.settled,
		Window:  min(c.peer.streamWindow, c.outflow.granted),
		Retired: c.retired,
		Stalled: c.watch.silent || c.watch.blocked,
		Starved: c.watch.windowStalled,
	}
	if g := c.goAway; g != nil && g.code == http2.ErrCodeNo && g.lastID < c.nextID {
		s.Taken = int(g.lastID+1) / 2
	}
	if old := c.status.steady.Load(); old == nil || *old != s {
		fresh := s
		c.status.steady.Store(&fresh)
		c.events.changed = !c.closed
	}
}

// events are what the keeper is owed, and cannot be told under the lock.
type events struct {
	changed         bool
	enhanceYourCalm bool
	pings, resets   int // These go with enhanceYourCalm.
	timed           bool
	rtt             time.Duration // It goes with timed.
	windowStalls    int
	ended           *stream // It heads a list that is linked by nextEnded.
}

// unlock releases c.mu and delivers the events. Streams come last, so that a
// caller who tries again finds a pool that knows why.
func (c *conn) unlock() {
	n := c.events
	c.events = events{}
	c.mu.Unlock()

	if n.timed {
		c.keeper.Pinged(n.rtt)
	}
	if n.enhanceYourCalm {
		c.keeper.GotEnhanceYourCalm(n.pings, n.resets)
	}
	for range n.windowStalls {
		c.keeper.WindowStalled()
	}
	if n.changed {
		c.keeper.Changed()
	}
	for s := n.ended; s != nil; {
		next := s.nextEnded
		s.nextEnded = nil
		s.release()
		s.wake.raise()
		s = next
	}
}
