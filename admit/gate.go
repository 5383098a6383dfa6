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
// are more such requests than places. So a few callers are never refused,
// whatever else slows the process, and each lap serves some requests.
type gate struct {
	lap      func()     // sends the marker round once
	runnable func() int // goroutines that are waiting for a processor
	procs    func() int
	epoch    time.Time

	calmUntil atomic.Int64 // time since epoch before which requests skip mu
	serving   atomic.Int64 // requests in the next handler

	mu      sync.Mutex // guards the rest
	policy  policy
	places  int      // as of this lap's first late request
	running bool     // watch is running
	visited bool     // a request came during this lap
	counted []ticket // requests held for the census
	rivals  []ticket // the newest of this lap's late requests, oldest first
	crowded bool     // this lap has had more late requests than places
}

// A ticket tells one held request whether it is to be served.
type ticket chan bool

func newGate(lap func(), runnable, procs func() int) *gate {
	return &gate{lap: lap, runnable: runnable, procs: procs, epoch: time.Now()}
}

func (g *gate) now() time.Duration { return time.Since(g.epoch) }

// arrive returns the verdict on a request that has just reached the handler.
func (g *gate) arrive() verdict {
	if int64(g.now()) < g.calmUntil.Load() {
		return pass
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	g.visit(now)
	return g.policy.arrive(now)
}

// visit makes sure that a lap is under way. The caller holds mu.
func (g *gate) visit(now time.Duration) {
	g.visited = true
	if g.running {
		return
	}
	g.running = true
	g.policy.start(now)
	if !g.policy.shedding(now) {
		g.calmUntil.Store(int64(now + target))
	}
	go g.watch()
}

// wait holds a request for the rest of the lap or census, and reports whether it
// is to be served.
func (g *gate) wait(v verdict) bool {
	t := make(ticket, 1)
	g.mu.Lock()
	g.visit(g.now()) // the lap may have ended since the verdict
	if v == count {
		g.counted = append(g.counted, t)
	} else {
		g.enter(t)
	}
	g.mu.Unlock()
	return <-t
}

// enter adds a rival. If the places are full it displaces the oldest, which has
// the least chance of a timely reply. The caller holds mu.
func (g *gate) enter(t ticket) {
	if len(g.rivals) == 0 {
		g.places = places(g.procs())
	}
	if len(g.rivals) == g.places {
		g.rivals[0] <- false
		g.rivals, g.crowded = g.rivals[1:], true
	}
	g.rivals = append(g.rivals, t)
}

// watch runs laps back to back. It ends when the process is no longer busy, or
// with the second lap in a row that no request visits.
func (g *gate) watch() {
	for wasVisited, again := true, true; again; {
		g.lap()

		g.mu.Lock()
		now := g.now()
		busy := g.policy.lap(now)
		held := g.release(now)
		again = held || g.policy.counting() || busy && (g.visited || wasVisited)
		wasVisited = g.visited
		g.running, g.visited = again, false
		g.mu.Unlock()
	}
}

// release answers the requests whose wait is over, and reports whether any
// were held. The caller holds mu.
func (g *gate) release(now time.Duration) (held bool) {
	losers := 0
	if len(g.rivals) > 0 {
		losers = len(g.rivals) - vacant(g.places, int(g.serving.Load()), g.runnable(), g.crowded)
	}
	if losers > 0 {
		g.policy.refused(now)
	}
	for i, t := range slices.Backward(g.rivals) {
		t <- i >= losers
	}
	held = len(g.rivals)+len(g.counted) > 0
	g.rivals, g.crowded = nil, false
	if !g.policy.counting() {
		for _, t := range g.counted {
			t <- true
		}
		g.counted = nil
	}
	return held
}
