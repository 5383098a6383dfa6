package load

import (
	"math"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

const (
	// minSleep makes the generator hand out requests in small batches at high
	// rates, not set a timer for each. An idle Go process cannot sleep for
	// less than a millisecond in any case.
	minSleep = 250 * time.Microsecond
	// stallAfter is how late the generator must wake before it asks why.
	stallAfter = 5 * time.Millisecond
	// A worker that has had no request for retireAfter ends. One burst would otherwise
	// leave thousands of stacks for every later garbage collection to scan.
	retireAfter = 250 * time.Millisecond
)

// openLoop sends requests on schedule. It returns [Outcome.Stalled].
func (r *run) openLoop(m *meter) (stalled time.Duration) {
	end := r.Warmup + r.Duration
	total := int(math.Ceil(r.Rate * end.Seconds()))
	r.outcome.Samples = make(Samples, 0, total)
	for n := range total {
		r.addPendingSample(r.due(n))
	}
	workers := &workerPool{run: r}
	defer workers.stop()

	var checked, checkedCPU time.Duration // They hold a recent time, and the CPU used by then.
	for n, wake := 0, time.Duration(0); n < total; {
		r.sleepUntil(wake)
		now := time.Since(r.start)
		if late := now - wake; late > stallAfter || now-checked > stallAfter {
			cpu := child.OwnCPU()
			stalled += r.stall(wake, now, cpu-checkedCPU)
			checked, checkedCPU = now, cpu
		}
		if now >= r.Warmup && !m.running() {
			m.begin()
		}
		for ; n < total && r.due(n) <= now; n++ {
			if !r.expired(n, now) {
				workers.assign(n)
			}
		}
		workers.retire(now)
		wake = max(r.due(n), now+minSleep)
	}
	if !m.running() { // At a very low rate, nothing is due in the counted time.
		m.begin()
	}
	r.sleepUntil(end)
	m.end()
	r.await(&workers.inFlight)
	return stalled
}

// stall is the part of the counted time that the machine took from a generator
// which should have woken at one time, woke at another, and worked so long between.
func (p *Plan) stall(wake, woke, worked time.Duration) time.Duration {
	// Lateness is the machine's if our own work explains less than half.
	if late := woke - wake; late <= stallAfter || worked >= late/2 {
		return 0
	}
	return max(0, min(woke-worked, p.Warmup+p.Duration)-max(wake, p.Warmup))
}

func (r *run) due(n int) time.Duration { return time.Duration(float64(n) * 1e9 / r.Rate) }

// expired records request n as unsent if its deadline has passed.
func (r *run) expired(n int, now time.Duration) bool {
	due := r.due(n)
	if now < due+r.Deadline {
		return false
	}
	r.record(n, Sample{DueMicros: micros(due), LatencyMicros: micros(now - due), Result: Unsent}, "")
	return true
}

// A workerPool is as many goroutines as there are requests in flight. It reuses the
// latest to finish, whose stack has already grown and is still in the cache.
type workerPool struct {
	run      *run
	inFlight sync.WaitGroup
	retired  time.Duration // The generator last retired workers then.

	mu      sync.Mutex // It guards the fields below.
	idle    []chan int
	unused  int // The first so many of idle have had no request since retired.
	stopped bool
}

func (c *workerPool) assign(n int) {
	c.inFlight.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	var jobs chan int
	if last := len(c.idle) - 1; last >= 0 {
		jobs, c.idle = c.idle[last], c.idle[:last]
		c.unused = min(c.unused, last)
	} else {
		jobs = make(chan int, 1)
		go c.work(jobs)
	}
	jobs <- n // The channel has room, so this never blocks.
}

func (c *workerPool) retire(now time.Duration) {
	if now-c.retired < retireAfter {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, jobs := range c.idle[:c.unused] {
		close(jobs)
	}
	c.idle = slices.Delete(c.idle, 0, c.unused)
	c.retired, c.unused = now, len(c.idle)
}

// work ends when it is retired, or the pool is stopped.
func (c *workerPool) work(jobs chan int) {
	r := c.run
	call := r.newCall()
	for n := range jobs {
		if !r.expired(n, time.Since(r.start)) {
			r.send(call, n, r.due(n))
		}
		c.mu.Lock()
		if c.stopped {
			close(jobs)
		} else {
			c.idle = append(c.idle, jobs)
		}
		c.mu.Unlock()
		c.inFlight.Done()
	}
}

func (c *workerPool) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	for _, jobs := range c.idle {
		close(jobs)
	}
}
