package admit

import "time"

const (
	// tolerable is the longest lap that never starts shedding. Several hundred
	// closed-loop callers of a cheap handler queue for less, and are best left
	// alone; true overload passes any bound.
	tolerable = 25 * time.Millisecond

	// grace is how long a queue may go on growing before it counts as overload
	// rather than as a burst.
	grace = 150 * time.Millisecond

	// target is the wait past which a request is late while shedding. It is well
	// under tolerable because a request that calls a backend queues again for
	// each reply (lab scenario chain).
	target = 5 * time.Millisecond

	// term is how long shedding lasts before the need for it is tested again.
	// Callers that retry at once would otherwise keep it going for ever.
	term = 2 * time.Second

	// wary is how long after a refusal one intolerable lap is enough to resume
	// shedding, so that the test at the end of a term costs only that lap.
	wary = 500 * time.Millisecond
)

// A policy decides, from the laps of the marker, which requests are late. It
// has no clock: times are offsets from any fixed moment before the first call.
type policy struct {
	sent     time.Duration // when the current lap began
	previous time.Duration // length of the lap that led straight into this one, or 0

	standing bool          // every lap begun at or after since was intolerable
	since    time.Duration // meaningful only while standing

	shedUntil time.Duration
	waryUntil time.Duration
}

// start begins a lap after a pause, about which nothing is known.
func (p *policy) start(now time.Duration) {
	if now-p.sent > grace {
		p.standing = false
	}
	if now-p.sent > target {
		p.previous = 0
	}
	p.sent = now
}

// lap ends the current lap and begins the next. It reports whether there is a
// queue worth watching without a pause.
func (p *policy) lap(now time.Duration) (queue bool) {
	p.judge(now)
	length := now - p.sent
	if length <= tolerable {
		p.standing = false
	} else if !p.standing {
		p.standing, p.since = true, p.sent
	}
	p.sent, p.previous = now, length
	return length > target
}

// late reports whether a request that reaches the handler now, during a lap,
// must compete for a place. It came in after the previous lap began, so that
// lap and this one bound its wait.
func (p *policy) late(now time.Duration) bool {
	p.judge(now)
	return p.shedding(now) && p.previous+now-p.sent > target
}

// judge starts a term of shedding if the current lap shows overload. After a
// burst or a stall, however long, each lap is shorter than the one before,
// because the server works faster than requests come. In overload it is not.
func (p *policy) judge(now time.Duration) {
	length := now - p.sent
	if length <= tolerable || p.shedding(now) {
		return
	}
	growing := p.standing && p.sent-p.since >= grace && length >= p.previous
	if growing || p.sent < p.waryUntil {
		p.shedUntil = now + term
	}
}

func (p *policy) shedding(now time.Duration) bool { return now < p.shedUntil }

// refused records that a request was refused.
func (p *policy) refused(now time.Duration) { p.waryUntil = now + wary }

// places is how many late requests may be served after each lap. It is above
// 32 so that so many callers are never refused, even if a few send again before
// their last handler has returned, and otherwise as low as will keep every
// processor busy, since it sets the length of a lap in overload.
func places(procs int) int { return max(36, 8*procs) }

// vacant is how many of those places are free. Handlers that compute for longer
// than a lap still hold theirs. Handlers that are blocked do not, and nor do
// goroutines that serve no request.
func vacant(places, serving, runnable int) int {
	return max(0, places-min(serving, runnable))
}
