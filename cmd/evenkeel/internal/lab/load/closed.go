package load

import (
	"sync"
	"sync/atomic"
	"time"
)

// closedLoop keeps every worker busy. It returns the bounds of the counted
// time, and counts the requests that end within them.
func (r *run) closedLoop(m *meter) (from, to time.Duration) {
	var (
		workers sync.WaitGroup
		next    atomic.Int64
		over    atomic.Bool
	)
	r.sleepUntil(0)
	if r.Warmup == 0 {
		r.count(true)
	}
	for range r.Workers {
		workers.Go(func() {
			for call := r.newCall(); !over.Load(); {
				r.send(call, int(next.Add(1)-1), time.Since(r.start))
			}
		})
	}
	r.sleepUntil(r.Warmup)
	m.begin()
	from = r.count(true)
	r.sleepUntil(from + r.Duration)
	to = r.count(false)
	over.Store(true)
	m.end()
	r.await(&workers)
	return from, to
}

// count starts or ends the counted time of a closed loop, and returns the time.
func (r *run) count(on bool) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counting = on
	return time.Since(r.start)
}

// waves sends the plan's waves, and returns when the last one ended.
func (r *run) waves(m *meter) (end time.Duration) {
	calls := make([]*Call, len(r.URLs))
	r.sleepUntil(0)
	m.begin()
	defer m.end()
	for wave := range r.Waves {
		if wave > 0 {
			time.Sleep(r.Pause)
		}
		due := time.Since(r.start)
		r.mu.Lock()
		for i := range calls {
			calls[i] = r.newCall() // The last wave's calls may still be in use.
			r.addPendingSample(due)
		}
		r.mu.Unlock()
		var inFlight sync.WaitGroup
		for i, call := range calls {
			inFlight.Go(func() { r.send(call, wave*len(calls)+i, due) })
		}
		r.await(&inFlight)
	}
	return time.Since(r.start) + time.Microsecond // This is past the last Due, even on a coarse clock.
}
