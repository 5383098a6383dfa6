package admit

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A gate applies the policy to live requests.
//
// A late request is not refused outright. It waits for the lap to end, by when
// everything that was queued has reached the gate, and is refused only if there
// are more such requests than one batch. So a few callers are never refused,
// whatever else slows the process, and each lap serves some requests.
type gate struct {
	process
	epoch time.Time

	calmUntil atomic.Int64 // time since epoch before which requests skip mu
	watching  atomic.Bool  // watch is running; changed only under mu

	mu         sync.Mutex // guards the rest
	stopwatch  stopwatch
	policy     policy
	busy       bool     // one of the last two laps was longer than target, for any reason
	visited    bool     // a request came during this lap
	counted    []ticket // requests held for the census
	late       []ticket // the newest of this lap's late requests, oldest first
	overflowed bool     // this lap has had more late requests than maxBatch
}

// A ticket tells one held request whether it is to be served.
type ticket chan bool

func newGate(p process) *gate {
	return &gate{process: p, epoch: time.Now(), stopwatch: stopwatch{activity: p.activity, cpu: p.cpu}}
}

// arrive returns the verdict on a request that has just reached the handler.
func (g *gate) arrive() verdict {
	if int64(time.Since(g.epoch)) < g.calmUntil.Load() {
		return pass
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.visit(now)
	return g.policy.arrive(now.Sub(g.epoch), g.stopwatch.read(now).wait())
}

// enter counts a handler that is about to start. The result is for leave.
func (g *gate) enter() (start eventID) {
	if g.watching.Load() {
		start = g.activity.handlerStarts(time.Now())
	}
	g.activity.serving.Add(1)
	return start
}

// leave counts a handler that has returned.
func (g *gate) leave(start eventID) {
	if g.watching.Load() {
		g.activity.handlerReturns(time.Now(), start)
	}
	g.activity.serving.Add(-1)
}

// visit makes sure that a lap is under way. The caller holds mu.
func (g *gate) visit(now time.Time) {
	g.visited = true
	if g.watching.Load() {
		return
	}
	if !g.busy {
		g.activity.calm()
	}
	g.stopwatch.restart(now)
	g.watching.Store(true)
	at := now.Sub(g.epoch)
	g.policy.start(at)
	g.calmUntil.Store(int64(at + g.policy.unwatched(at)))
	go g.watch()
}

// wait holds a request for the rest of the lap or census, and reports whether it
// is to be served.
func (g *gate) wait(v verdict) bool {
	t := make(ticket, 1)
	g.mu.Lock()
	g.visit(time.Now()) // The lap may have ended since the verdict.
	if v == count {
		g.counted = append(g.counted, t)
	} else {
		g.addLate(t)
	}
	g.mu.Unlock()
	return <-t
}

// addLate holds a late request. If the batch is full it displaces the oldest,
// which has the least chance of a timely reply. The caller holds mu.
func (g *gate) addLate(t ticket) {
	if len(g.late) == maxBatch {
		g.late[0] <- false
		g.late, g.overflowed = g.late[1:], true
	}
	g.late = append(g.late, t)
}

// watch runs laps back to back. It ends when the process is no longer busy, or
// with the second lap in a row that no request visits.
func (g *gate) watch() {
	wasVisited, wasLong := true, false
	for again := true; again; {
		g.lap()

		g.mu.Lock()
		now := time.Now()
		lap, at := g.stopwatch.lap(now), now.Sub(g.epoch)
		g.policy.paused(lap.paused)
		g.policy.lap(at, max(0, lap.wait()))
		held := g.release(at)
		// The marker may come round ahead of the work that was polled with it, so
		// one short lap proves nothing.
		long := lap.length > target
		g.busy = long || wasLong
		again = held || g.policy.counting() || g.busy && (g.visited || wasVisited)
		wasVisited, wasLong = g.visited, long
		g.visited = false
		g.watching.Store(again)
		g.mu.Unlock()
	}
}

// release answers the requests whose wait is over, and reports whether any
// were held. The caller holds mu.
func (g *gate) release(now time.Duration) (held bool) {
	excess := 0
	if len(g.late) > 0 {
		computing := min(g.activity.mayBeComputing(), g.runnable())
		excess = len(g.late) - batchSize(computing, g.overflowed)
	}
	if excess > 0 {
		g.policy.refused(now)
	}
	for i, t := range slices.Backward(g.late) {
		t <- i >= excess
	}
	held = len(g.late)+len(g.counted) > 0
	g.late, g.overflowed = nil, false
	if !g.policy.counting() {
		for _, t := range g.counted {
			t <- true
		}
		g.counted = nil
	}
	return held
}
