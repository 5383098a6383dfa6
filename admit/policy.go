package admit

import "time"

const (
	// tolerable is the longest wait that never starts shedding. Several hundred
	// closed-loop callers of a cheap handler queue for less, and are best left
	// alone; true overload passes any bound.
	tolerable = 25 * time.Millisecond

	// grace is how long a queue may go on growing before it counts as overload
	// rather than as a burst.
	grace = 200 * time.Millisecond

	// A queue that takes slowDrain times its peak to drain is as bad as one that
	// grows. Such is the queue of callers who have run out of connections.
	slowDrain = 16

	// target is the wait past which a request is late while shedding. It is well
	// under tolerable because a request that calls a backend queues again for
	// each reply (lab scenario chain).
	target = 5 * time.Millisecond

	// calmGap is the time between laps in a process that has long been calm. Each
	// lap takes four system calls (lab scenario proxy-cost), and no wait this short
	// starts shedding.
	calmGap = 4 * target

	// censusEvery leaves room for several censuses within grace.
	censusEvery = 50 * time.Millisecond

	// shedTerm is how long shedding lasts before the need for it is tested again.
	// Callers that retry at once would otherwise keep it going for ever.
	shedTerm = 2 * time.Second

	// resumeWindow is how long after a refusal one intolerable wait is enough to resume
	// shedding, so that the test at the end of a term costs only that wait.
	resumeWindow = 500 * time.Millisecond
)

// A verdict says what becomes of a request that has reached the handler.
type verdict int

const (
	pass  verdict = iota // serve it now
	count                // serve it when the census ends
	late                 // serve it when the lap ends, if it fits in the batch
)

// A policy decides from the laps of the marker and the arrivals of requests. It
// has no clock: times are offsets from any fixed moment before the first call.
//
// A lap measures the wait in the poller and the scheduler. It misses requests
// that stand unread behind others on one connection, as HTTP/2's do. So when the
// process stays busy and laps show nothing worse, it takes a census.
type policy struct {
	sent     time.Duration // when the current lap began
	previous time.Duration // wait of the lap that led straight into this one, or 0
	busyAt   time.Duration // end of the last lap whose wait was over target

	arrivals    int           // since countedAt
	countedAt   time.Duration // the last measurement of the wait, or the last calm
	gapEnd      time.Duration // end of the last calmGap, in which arrivals were not counted
	census      census        // the one under way, if any
	afterCensus bool          // this lap works off a census, so its length is no news

	queue       queue
	shedUntil   time.Duration
	resumeUntil time.Duration
}

// start begins a lap after a pause, about which nothing is known.
func (p *policy) start(now time.Duration) {
	if now-p.sent > target {
		p.previous = 0
	}
	p.begin(now)
	if p.unwatched(now) == calmGap {
		p.gapEnd = now + calmGap
	}
}

// unwatched is how long from the start of a lap requests may pass unseen.
func (p *policy) unwatched(now time.Duration) time.Duration {
	switch {
	case p.shedding(now):
		return 0
	case now-p.busyAt > shedTerm:
		return calmGap
	}
	return target
}

// lap ends the current lap and begins the next. Wait is the part of the lap that
// refusals could have removed.
func (p *policy) lap(now, wait time.Duration) {
	if wait > target {
		p.busyAt = now
	}
	p.countedAt += now - p.sent - wait // The rest is no part of the time that a request takes.
	counted := p.counting()
	switch {
	case counted && !p.shedding(now) && p.census.continues(wait):
		p.sent, p.previous = now, wait
		return
	case counted:
		p.measured(now, max(wait, p.census.wait()))
		p.arrivals = p.census.held // They are served from now on.
	case wait > tolerable:
		p.measured(now, wait)
	}
	p.previous, p.census, p.afterCensus = wait, census{}, counted
	p.begin(now)
}

// paused records that the process did not run for d. No queue drains in such a
// time, so it must not pass for calm.
func (p *policy) paused(d time.Duration) { p.busyAt += d }

func (p *policy) begin(now time.Duration) {
	if p.sent < p.gapEnd { // A census would share the time among too few requests.
		p.arrivals, p.countedAt = 0, now
	}
	p.sent = now
	switch {
	case now-p.busyAt > tolerable || p.shedding(now):
		p.queue = queue{}
		p.arrivals, p.countedAt = 0, now
	case now-p.countedAt >= censusEvery && p.arrivals > maxBatch:
		p.census = census{perRequest: (now - p.countedAt) / time.Duration(p.arrivals)}
	}
}

func (p *policy) measured(now, wait time.Duration) {
	p.judge(now, wait)
	p.queue.add(p.sent, wait)
	p.arrivals, p.countedAt = 0, now
}

// arrive decides on a request that reaches the handler during a lap whose wait so
// far is given. It came in after the previous lap began, so that lap and this one
// bound its own wait.
func (p *policy) arrive(now, wait time.Duration) verdict {
	p.arrivals++
	p.judge(now, wait)
	switch {
	case p.shedding(now) && p.previous+wait > target:
		return late
	case p.counting():
		p.census.held++
		return count
	}
	return pass
}

// judge starts a term of shedding if a wait measured by this lap shows overload.
func (p *policy) judge(now, wait time.Duration) {
	if wait <= tolerable || p.shedding(now) {
		return
	}
	if p.sent < p.resumeUntil || !p.afterCensus && p.queue.grows(p.sent, wait) {
		p.shedUntil = now + shedTerm
	}
}

func (p *policy) counting() bool { return p.census.perRequest > 0 }

func (p *policy) shedding(now time.Duration) bool { return now < p.shedUntil }

// refused records that a request was refused.
func (p *policy) refused(now time.Duration) { p.resumeUntil = now + resumeWindow }

// maxBatch is the most late requests that are served after a lap. It is above 32
// so that so many callers are never refused, even if a few send again before their
// last handler has returned. It need not grow with the CPU on offer: where a batch
// is quickly done, the lap is short and the next requests are not late.
const maxBatch = 36

// batchSize is how many late requests to serve now. Handlers that compute for
// longer than a lap still count against it. An overflow, more late requests than
// maxBatch, cannot come from a few callers, and gets half: shorter laps mean
// quicker replies.
func batchSize(computing int, overflowed bool) int {
	free := max(0, maxBatch-computing)
	if overflowed {
		return free / 2
	}
	return free
}
