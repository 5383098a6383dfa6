package policy

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// MaxAddresses is how many addresses must fail in one run to speak for a larger fleet.
const MaxAddresses = 10

// Breaker refuses requests after a run of failures that no replica could have
// served. A run that is long enough, but has not reached every usable address, first
// sends requests to the others. Once a cooldown has passed, a trial's success closes it.
type Breaker struct {
	settings config.Breaker

	mu       sync.Mutex // It guards the fields below.
	failures int        // It counts failures in a row.
	// failedAt has the addresses of the run, or of this round of trials. Tickets share it.
	failedAt   []netip.AddrPort
	openedAt   time.Time
	why        string    // It is that of the last failure.
	until      time.Time // It is the time of the next trial, or zero while the breaker is closed.
	generation uint64    // It changes at each opening, trial and closing.
}

// Ticket ties an outcome to the state in which its request was allowed, so
// that a slow request from before cannot open or close the breaker.
type Ticket struct {
	// Avoid has the addresses that the request is to go to only if there is no other.
	Avoid      []netip.AddrPort
	generation uint64
}

// Outcome is what a request showed of its upstream's health.
type Outcome uint8

// Unknown is the outcome of a request that its caller gave up, or that was never sent.
const (
	Unknown Outcome = iota
	Success
	Failure
)

// Result is an outcome and its place.
type Result struct {
	Outcome Outcome
	Addr    netip.AddrPort   // It is zero if it is not known. A port of zero stands for any.
	Usable  []netip.AddrPort // After a failure, the next request could go to these.
	Why     string           // It says how a request failed.
}

// Change is what a report did to a breaker.
type Change uint8

// A trial that fails leaves a breaker Unchanged.
const (
	Unchanged Change = iota
	Opened
	Closed
)

// Allow admits a request, or says how long it is until the next trial. Every
// request that it admits must be reported.
func (b *Breaker) Allow(now time.Time) (t Ticket, wait time.Duration, ok bool) {
	if b == nil {
		return t, 0, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.until.IsZero() {
		if wait := b.until.Sub(now); wait > 0 {
			return t, wait, false
		}
		// A trial that hangs holds the next one up for a cooldown only.
		b.until = now.Add(b.settings.Cooldown)
		b.generation++
	}
	if b.failures >= b.settings.Failures {
		t.Avoid = b.failedAt
	}
	t.generation = b.generation
	return t, 0, true
}

// Report takes the result of an admitted request. A success needs no time.
func (b *Breaker) Report(now time.Time, t Ticket, r Result) Change {
	if b == nil {
		return Unchanged
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	trial := !b.until.IsZero()
	switch {
	case t.generation != b.generation:
	case r.Outcome == Success:
		b.failures, b.failedAt, b.until = 0, nil, time.Time{}
		if trial {
			b.generation++
			return Closed
		}
	case r.Outcome == Failure && b.countFailure(t, r):
		b.failedAt, b.until = nil, now.Add(b.settings.Cooldown)
		b.generation++
		if !trial {
			b.openedAt = now
			return Opened
		}
	case trial:
		b.until = now
	}
	return Unchanged
}

// countFailure adds to the run, and reports whether that is now reason to refuse requests.
func (b *Breaker) countFailure(t Ticket, r Result) bool {
	b.failures++
	b.why = r.Why
	if r.Addr.IsValid() && len(b.failedAt) < MaxAddresses && !among(b.failedAt, r.Addr) {
		b.failedAt = append(slices.Clip(b.failedAt), r.Addr)
	}
	untried := slices.ContainsFunc(r.Usable, func(a netip.AddrPort) bool { return !among(b.failedAt, a) })
	// A request that went where it was not to go has shown that the others are out of reach.
	hope := untried && len(b.failedAt) < MaxAddresses && !among(t.Avoid, r.Addr)
	return b.failures >= b.settings.Failures && !hope
}

func among(addrs []netip.AddrPort, a netip.AddrPort) bool {
	return slices.ContainsFunc(addrs, func(b netip.AddrPort) bool { return b == a || b.Port() == 0 && b.Addr() == a.Addr() })
}

// BreakerState is a breaker at one moment. It is zero for one that is closed.
type BreakerState struct {
	Open             bool
	Since, NextTrial time.Time
	Why              string
}

// State says whether the breaker has tripped and not yet closed again.
func (b *Breaker) State() BreakerState {
	if b == nil {
		return BreakerState{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.until.IsZero() {
		return BreakerState{}
	}
	return BreakerState{true, b.openedAt, b.until, b.why}
}
