package policy

import (
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// Breaker refuses requests after a run of failures. Once a cooldown has passed
// it lets one through as a trial, whose success closes it.
type Breaker struct {
	settings config.Breaker

	mu         sync.Mutex // It guards the fields below.
	failures   int        // It counts failures in a row.
	until      time.Time  // It is the time of the next trial, or zero while the breaker is closed.
	generation Ticket     // It changes at each opening, trial and closing.
}

// Ticket ties an outcome to the state in which its request was allowed, so
// that a slow request from before cannot open or close the breaker.
type Ticket uint64

// Outcome is what a request showed of its upstream's health.
type Outcome uint8

// Unknown is the outcome of a request that its caller gave up, or that was never sent.
const (
	Unknown Outcome = iota
	Success
	Failure
)

// Allow admits a request, or says how long it is until the next trial. Every
// request that it admits must be reported.
func (b *Breaker) Allow(now time.Time) (t Ticket, wait time.Duration, ok bool) {
	if b == nil {
		return 0, 0, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.until.IsZero() {
		if wait := b.until.Sub(now); wait > 0 {
			return 0, wait, false
		}
		// A trial that hangs holds the next one up for a cooldown only.
		b.until = now.Add(b.settings.Cooldown)
		b.generation++
	}
	return b.generation, 0, true
}

// Report takes the outcome of an admitted request.
func (b *Breaker) Report(now time.Time, t Ticket, outcome Outcome) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	trial := !b.until.IsZero()
	switch {
	case t != b.generation:
	case outcome == Success:
		b.failures, b.until = 0, time.Time{}
		if trial {
			b.generation++
		}
	case outcome == Failure:
		b.failures++
		if trial || b.failures >= b.settings.Failures {
			b.until = now.Add(b.settings.Cooldown)
			b.generation++
		}
	case trial:
		b.until = now
	}
}

// Open reports whether the breaker has tripped and not yet closed again.
func (b *Breaker) Open() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.until.IsZero()
}
