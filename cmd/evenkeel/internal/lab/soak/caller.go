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
	wrong, needless    faults

	mu          sync.Mutex // It guards unprocessed.
	unprocessed []uint64
}

// runCaller offers the load, sends the ids whose records deny delivery, waits
// until the servers are calm, and sends its result.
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
	noise()
	r := Result{Before: child.Holdings()}

	var left faults
	start := time.Now()
	c.reachHTTP3(&left)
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

	c.recover(&left)
	r.After = c.settle(r.Before, &left)
	r.Wrong, r.Needless, r.Left = c.wrong.sum(), c.needless.sum(), left.sum()
	for _, t := range c.transports { // This keeps the transports alive while the heap is measured.
		r.Stats.Origins = append(r.Stats.Origins, t.Stats().Origins...)
	}
	return parent.Send(r)
}

// reachHTTP3 keeps a short run from ending before any QUIC conn is ready.
func (c *caller) reachHTTP3(left *faults) {
	buffer := make([]byte, 16<<10)
	for _, to := range origins {
		if to.calm && to.speaks == alsoHTTP3 && !within(patience, func() bool {
			protocol := c.request(to, uint64(c.lastID.Add(1)), buffer)
			c.whole[protocol].Add(1)
			return protocol == 3
		}) {
			left.add("%s never answered by HTTP/3", to.name)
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
				watch := time.AfterFunc(2*patience, func() { hung <- uint64(id.Load()) })
				defer watch.Stop()
				buffer := make([]byte, 16<<10)
				for c.plan.Duration == 0 || time.Since(start) < c.plan.Duration {
					id.Store(c.lastID.Add(1))
					if c.plan.Requests > 0 && id.Load() > c.plan.Requests {
						return
					}
					watch.Reset(2 * patience)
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

// recover sees to it that every origin answers again, once the faults are over.
func (c *caller) recover(left *faults) {
	buffer := make([]byte, 16<<10)
	for _, to := range origins {
		if !within(patience, func() bool { return c.request(to, uint64(c.lastID.Add(1)), buffer) != 0 }) {
			left.add("%s never answered again", to.name)
		}
	}
}

// settle waits for the process to hold no more than before. The transports are
// not closed, which could hide a slot that was never given back.
func (c *caller) settle(before child.Held, left *faults) (after child.Held) {
	for _, t := range c.transports {
		t.CloseIdleConnections()
	}
	if !within(patience, func() bool {
		after = child.Holdings()
		return after.Goroutines <= before.Goroutines && after.Descriptors <= before.Descriptors
	}) {
		left.add("the process held %+v, and now holds %+v:\n%s", before, after, stacks())
	}
	if open := c.openBodies.Load(); open != 0 {
		left.add("request bodies made, less calls of their Close: %d", open)
	}
	for _, t := range c.transports {
		for _, o := range t.Stats().Origins {
			if o.InFlight != 0 || o.Waiting != 0 || o.Conns != (evenkeel.ConnStats{}) {
				left.add("%s has %d in flight, %d waiting and the conns %+v", o.Origin, o.InFlight, o.Waiting, o.Conns)
			}
		}
	}
	return after
}

func within(limit time.Duration, holds func() bool) bool {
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
