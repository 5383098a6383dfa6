package admit

import "time"

// A queue is an unbroken series of intolerable waits. The zero value is none.
type queue struct {
	since        time.Duration
	peak, peakAt time.Duration // the last wait that reached the bound, and its time
}

// bound is the wait that a draining queue stays under.
func (q *queue) bound(at time.Duration) time.Duration { return q.peak - (at-q.peakAt)/slowDrain }

// add records the wait of what arrived at the given time.
func (q *queue) add(at, wait time.Duration) {
	switch {
	case wait <= tolerable:
		*q = queue{}
	case q.peak == 0:
		*q = queue{since: at, peak: wait, peakAt: at}
	case wait >= q.bound(at):
		q.peak, q.peakAt = wait, at
	}
}

// grows reports whether one more wait shows overload. After a burst or a stall,
// however large, the wait falls, because the server works faster than requests
// come. In overload it does not.
func (q *queue) grows(at, wait time.Duration) bool {
	return q.peak > 0 && at-q.since >= grace && wait >= q.bound(at)
}

// A census measures a queue by holding requests as they are read, which lets the
// server read them all. Their number times the recent time per request is the
// wait. The zero value is no census.
type census struct {
	perRequest time.Duration
	held       int

	before  time.Duration // wait as of the last lap
	elapsed time.Duration
}

func (c *census) wait() time.Duration { return time.Duration(c.held) * c.perRequest }

// continues is told of a lap's end, and reports whether more is left to read:
// requests came far faster than they were being served.
func (c *census) continues(lap time.Duration) bool {
	found := c.wait() - c.before
	c.before, c.elapsed = c.wait(), c.elapsed+lap
	return lap > target && found > 3*lap && c.elapsed < censusEvery
}
