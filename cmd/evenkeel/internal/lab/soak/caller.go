package soak

import (
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// callersEach keep to one origin, so that an outage of one holds up no other.
const callersEach = 24

var callerRole = child.NewRole("soak's caller", runCaller)

type caller struct {
	plan       Plan
	transports [setups]*evenkeel.Transport

	lastID, openBodies atomic.Int64
	whole              [4]atomic.Int64 // It counts whole replies by major version, and all other requests at index 0.
	wrong, unexplained faults

	mu          sync.Mutex // It guards unprocessed.
	unprocessed []uint64
}

// runCaller offers the load, sends the ids whose records deny delivery, waits
// until the servers are free of faults, and sends its result.
func runCaller(parent *child.Pipe) error {
	c := new(caller)
	var names directory
	if err := errors.Join(parent.Receive(&c.plan), parent.Receive(&names)); err != nil {
		return err
	}
	trust := load.Setup{Trust: c.plan.Identity.Certificate}.TLS()
	trust.ServerName = server.Name
	for s := range setups {
		c.transports[s] = s.transport(trust, names)
	}
	randomBytes()
	r := Result{Before: child.MeasureResources()}

	var leaks faults
	start := time.Now()
	c.awaitHTTP3(&leaks)
	if err := c.offer(start); err != nil {
		return err
	}
	r.Took = time.Since(start)
	for version := range c.whole {
		r.Whole[version] = c.whole[version].Load()
		r.Requests += r.Whole[version]
	}
	if err := errors.Join(parent.Send(c.unprocessed), parent.Receive(new(bool))); err != nil {
		return err
	}
	c.unprocessed = nil

	c.awaitRecovery(&leaks)
	r.After = c.awaitRelease(r.Before, &leaks)
	r.Wrong, r.Unexplained, r.Leaks = c.wrong.sum(), c.unexplained.sum(), leaks.sum()
	for _, t := range c.transports { // This keeps the transports alive while the heap is measured.
		r.Stats.Origins = append(r.Stats.Origins, t.Stats().Origins...)
	}
	return parent.Send(r)
}

// awaitHTTP3 keeps a short run from ending before any QUIC conn is ready.
func (c *caller) awaitHTTP3(leaks *faults) {
	buffer := make([]byte, 16<<10)
	for _, to := range origins {
		if to.faultFree && to.speaks == alsoHTTP3 && !eventually(hangTimeout, func() bool {
			protocol := c.request(to, uint64(c.lastID.Add(1)), buffer)
			c.whole[protocol].Add(1)
			return protocol == 3
		}) {
			leaks.add("%s never answered by HTTP/3", to.name)
		}
	}
}

// offer returns when the plan is done, or with an error if a request hangs.
func (c *caller) offer(start time.Time) error {
	var callers sync.WaitGroup
	hung := make(chan uint64, 1)
	for _, to := range origins {
		for range callersEach {
			callers.Go(func() {
				var id atomic.Int64
				watch := time.AfterFunc(2*hangTimeout, func() { hung <- uint64(id.Load()) })
				defer watch.Stop()
				buffer := make([]byte, 16<<10)
				for c.plan.Duration == 0 || time.Since(start) < c.plan.Duration {
					id.Store(c.lastID.Add(1))
					if c.plan.Requests > 0 && id.Load() > c.plan.Requests {
						return
					}
					watch.Reset(2 * hangTimeout)
					protocol := c.request(to, uint64(id.Load()), buffer)
					c.whole[protocol].Add(1)
					if protocol == 0 {
						time.Sleep(20 * time.Millisecond) // Quick errors must not use up the count.
					}
				}
			})
		}
	}
	done := make(chan struct{})
	go func() { callers.Wait(); close(done) }()
	select {
	case <-done:
		return nil
	case id := <-hung:
		return fmt.Errorf("request %d outlived its deadline by a minute:\n%s", id, stacks())
	}
}

// awaitRecovery checks that every origin answers again, once the faults are over.
func (c *caller) awaitRecovery(leaks *faults) {
	buffer := make([]byte, 16<<10)
	for _, to := range origins {
		if !eventually(hangTimeout, func() bool { return c.request(to, uint64(c.lastID.Add(1)), buffer) != 0 }) {
			leaks.add("%s never answered again", to.name)
		}
	}
}

// awaitRelease waits for the process to hold no more than before. The transports are
// not closed, which could hide a slot that was never given back.
func (c *caller) awaitRelease(before child.Resources, leaks *faults) (after child.Resources) {
	for _, t := range c.transports {
		t.CloseIdleConnections()
	}
	if !eventually(hangTimeout, func() bool {
		after = child.MeasureResources()
		return after.Goroutines <= before.Goroutines && after.Descriptors <= before.Descriptors
	}) {
		leaks.add("the process held %+v, and now holds %+v:\n%s", before, after, stacks())
	}
	if open := c.openBodies.Load(); open != 0 {
		leaks.add("request bodies made, less calls of their Close: %d", open)
	}
	for _, t := range c.transports {
		for _, o := range t.Stats().Origins {
			if o.InFlight != 0 || o.Waiting != 0 || o.Conns != (evenkeel.ConnStats{}) {
				leaks.add("%s has %d in flight, %d waiting and the conns %+v", o.Origin, o.InFlight, o.Waiting, o.Conns)
			}
		}
	}
	return after
}

func eventually(limit time.Duration, holds func() bool) bool {
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}

func stacks() string {
	var text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&text, 1) // A Builder does not fail.
	return text.String()
}
