package admit

import (
	"runtime"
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
	epoch    time.Time

	calmUntil atomic.Int64 // time since epoch before which requests skip mu
	serving   atomic.Int64 // requests in the next handler

	mu      sync.Mutex // guards the rest
	policy  policy
	running bool   // watch is running
	visited bool   // a request came during this lap
	batch   *batch // the late requests of this lap, if any
}

// A batch is the requests that wait for one lap to end.
type batch struct {
	places  int
	waiters int
	vacant  int // set before done is closed
	done    chan struct{}
}

func newGate(lap func(), runnable func() int) *gate {
	return &gate{lap: lap, runnable: runnable, epoch: time.Now()}
}

func (g *gate) now() time.Duration { return time.Since(g.epoch) }

// late reports whether a request that has just arrived must call wait.
func (g *gate) late() bool {
	if int64(g.now()) < g.calmUntil.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	g.visited = true
	if !g.running {
		g.running = true
		g.policy.start(now)
		if !g.policy.shedding(now) {
			g.calmUntil.Store(int64(now + target))
		}
		go g.watch()
	}
	return g.policy.late(now)
}

// wait holds a late request for at most the rest of the lap, and reports
// whether it is to be served.
func (g *gate) wait() bool {
	b, place := g.join()
	if place >= b.places {
		return false
	}
	<-b.done
	return place < b.vacant
}

// join takes the next place in this lap's batch.
func (g *gate) join() (b *batch, place int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.batch == nil {
		g.batch = &batch{places: places(runtime.GOMAXPROCS(0)), done: make(chan struct{})}
	}
	if !g.running { // the lap ended after late returned
		g.running = true
		g.policy.start(g.now())
		go g.watch()
	}
	g.batch.waiters++
	return g.batch, g.batch.waiters - 1
}

// watch runs laps back to back. It ends with the first lap that finds no queue,
// or the second in a row that no request visits.
func (g *gate) watch() {
	for wasVisited, again := true, true; again; {
		g.lap()

		g.mu.Lock()
		now := g.now()
		queue := g.policy.lap(now)
		b := g.batch
		again = b != nil || queue && (g.visited || wasVisited)
		wasVisited = g.visited
		g.running, g.visited, g.batch = again, false, nil
		if b != nil {
			b.vacant = vacant(b.places, int(g.serving.Load()), g.runnable())
			if b.waiters > b.vacant {
				g.policy.refused(now)
			}
			close(b.done)
		}
		g.mu.Unlock()
	}
}
