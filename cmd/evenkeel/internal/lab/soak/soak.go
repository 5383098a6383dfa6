// Package soak runs Evenkeel for millions of requests of every kind, while
// callers leave and servers fail, and checks each byte that either side gets.
//
// The seed fixes what each request is and the order of each origin's faults. How
// they interleave is up to the machine.
package soak

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// A Plan ends at whichever of Requests and Duration is set and comes first.
type Plan struct {
	Seed     uint64
	Requests int64
	Duration time.Duration
	// FaultInterval is about how long each origin is left alone between injected faults.
	FaultInterval time.Duration
	Identity      server.Identity
}

// A Result is what came of a plan.
type Result struct {
	Requests int64
	Took     time.Duration
	// Whole counts replies read to their end, by major version of HTTP. Its
	// first element counts the other requests.
	Whole [4]int64
	// Injected counts changes of address, restarts, blackholes and resets of
	// whole replicas.
	Injected int64

	// Wrong are requests and replies that were not as they were sent.
	Wrong Faults
	// Repeated are unsafe requests that were delivered twice.
	Repeated Faults
	// Misreported are delivered requests whose Record said otherwise.
	Misreported Faults
	// Unexplained are failures that neither a fault nor the caller explains.
	Unexplained Faults
	// Leaks are what had not been released, or had not recovered, at the end.
	Leaks Faults

	// Before and After are the caller's process.
	Before, After child.Resources
	Stats         evenkeel.Stats
}

// Faults counts events of one kind, and describes the first few.
type Faults struct {
	Count int
	First []string
}

// faults collects them from any goroutine.
type faults struct {
	mu  sync.Mutex // It guards the field below.
	all Faults
}

func (f *faults) add(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all.Count++
	if len(f.all.First) < 5 {
		f.all.First = append(f.all.First, fmt.Sprintf(format, args...))
	}
}

func (f *faults) sum() Faults {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.all
}

// Run carries out the plan in two children. They are not pinned, since a race
// needs more than one core.
func Run(ctx context.Context, plan Plan) (*Result, error) {
	fleet, err := fleetRole.Start(ctx, child.Place{})
	if err != nil {
		return nil, err
	}
	defer fleet.Stop()
	caller, err := callerRole.Start(ctx, child.Place{})
	if err != nil {
		return nil, err
	}
	defer caller.Stop()

	var (
		names       directory
		unprocessed []uint64
		seen        audit
		r           Result
	)
	for _, step := range []func() error{
		func() error { return fleet.Send(plan) },
		func() error { return caller.Send(plan) },
		func() error { return fleet.Receive(&names) },
		func() error { return caller.Send(names) },
		func() error { return caller.Receive(&unprocessed) },
		func() error { return fleet.Send(unprocessed) },
		func() error { return fleet.Receive(&seen) },
		func() error { return caller.Send(true) },
		func() error { return caller.Receive(&r) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r.Wrong = Faults{r.Wrong.Count + seen.Wrong.Count, slices.Concat(r.Wrong.First, seen.Wrong.First)}
	r.Repeated, r.Misreported, r.Injected = seen.Repeated, seen.Misreported, seen.Injected
	return &r, nil
}
