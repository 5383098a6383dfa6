package h2

import (
	"slices"
	"time"
)

const (
	// A conn is busy while sampleReplies come within busySample: 5,000 a second.
	sampleReplies = 256
	busySample    = 50 * time.Millisecond
	// firstSampleReplies at that rate make it busy, so that most of a burst is gathered.
	firstSampleReplies = 64
	// maxGathered requests share a write well enough (lab scenario cost-h2).
	maxGathered = 8
	// gatherShare keeps the mean wait under an eighth of a reply's usual time,
	// and the server supplied with three quarters of the requests.
	gatherShare = 4
	// maxGatherWait is for when the expected requests or bodies do not come.
	maxGatherWait = 500 * time.Microsecond
)

// gathering lets the requests of a busy conn wait a moment for each other. The
// write is most of a small request's cost, and callers who each follow a reply
// would otherwise come one by one. At lower rates nothing ever waits.
type gathering struct {
	sampleStart time.Duration
	replies     int           // It counts those of this sample.
	waited      time.Duration // It sums the time that those replies took.
	target      int           // The last sample suggests so many requests for one write.

	answered int // It counts the replies since a request was last taken.
	holding  bool
	until    time.Duration
	alarm    alarm

	heads     []*stream // The callers of these have not yet been woken for their heads.
	headAlarm alarm
}

// replied notes the head of a reply that took some time. If that ends a sample, it
// returns the sample's number of replies.
func (g *gathering) replied(now, took time.Duration) (sampled int) {
	g.answered++
	g.replies++
	sample := now - g.sampleStart
	g.waited += min(took, sample) // Only the part within this sample counts.
	enough := sampleReplies
	if g.target <= 1 {
		enough = firstSampleReplies
	}
	// A sample that is too slow ends early, so that a pause does not hide the burst after it.
	quick := sample < busySample*time.Duration(enough)/sampleReplies
	if quick && g.replies < enough {
		return 0
	}
	g.target = 0
	if quick && sample > 0 {
		// By Little's law. Unlike a count of streams, it leaves out long polls.
		inFlight := int(g.waited / sample)
		g.target = min(inFlight/gatherShare, maxGathered)
	}
	sampled = g.replies
	g.sampleStart, g.replies, g.waited = now, 0, 0
	return sampled
}

func (g *gathering) busy(now time.Duration) bool {
	return g.target > 1 && now < g.sampleStart+busySample
}

// gatherReplies is called for each final head. It reports whether the conn is
// busy, and has enough streams open for more replies to be near.
func (c *conn) gatherReplies(now, took time.Duration) bool {
	g := &c.gathering
	if sampled := g.replied(now, took); sampled > 0 {
		c.source.water.endSample(sampled)
	}
	busy := g.busy(now) && len(c.streams) >= 2*g.target
	if busy {
		c.source.water.plan(g.target)
	} else {
		c.source.water.plan(0)
	}
	return busy
}

// withholdHead lets a short body catch up with its head, so that the caller is
// woken once and finds nothing left whose context needs watching.
func (c *conn) withholdHead(s *stream, now time.Duration) {
	g := &c.gathering
	g.heads = append(g.heads, s)
	g.headAlarm.fireBy(c, now+maxGatherWait, (*conn).releaseHeads)
}

// dropHead is for a stream that has ended, which wakes its caller anyway.
func (g *gathering) dropHead(s *stream) {
	g.heads = without(g.heads, s)
	if len(g.heads) == 0 {
		g.headAlarm.stop()
	}
}

func (c *conn) releaseHeads() {
	c.mu.Lock()
	defer c.unlock()
	g := &c.gathering
	g.headAlarm.fired()
	now, due := c.now(), 0
	for _, s := range g.heads {
		if at := s.recvWindow.sampleStart + maxGatherWait; at > now { // The sample began with the head.
			g.headAlarm.fireBy(c, at, (*conn).releaseHeads)
			break
		}
		s.wake.raise()
		due++
	}
	g.heads = slices.Delete(g.heads, 0, due)
}

// gatherRequests holds queued requests back for a moment if more are expected,
// and then sets the alarm that ends the hold.
func (c *conn) gatherRequests() (holding bool) {
	g, queued := &c.gathering, len(c.queue)
	if queued == 0 || queued >= min(g.target, len(c.streams)) || c.out.pending.Len() > 0 || len(c.outflow.senders) > 0 {
		return false
	}
	now := c.now()
	if !g.holding {
		g.holding, g.until = true, now+maxGatherWait
	}
	if now >= g.until || now >= g.sampleStart+busySample {
		return false
	}
	g.alarm.fireBy(c, g.until, (*conn).stopHolding)
	return true
}

func (c *conn) stopHolding() {
	c.mu.Lock()
	defer c.unlock()
	c.gathering.alarm.fired()
	c.wakeWriter()
}

// othersRunnable reports whether other callers are likely to be runnable. The
// scheduler runs the writer straight after the first of them, so without a
// yield each request would have a system call to itself.
func (c *conn) othersRunnable() bool {
	queued := len(c.queue)
	return queued > 0 && max(c.slots, c.gathering.answered) > queued
}

// taken notes that the writer has taken the queue.
func (g *gathering) taken() {
	g.answered, g.holding = 0, false
	g.alarm.stop()
}
