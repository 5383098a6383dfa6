// Package load is the calling side of the lab: it sends the requests of a
// [Plan] through one client, in a child process, and records each one's result.
package load

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// One run has these limits, because samples are held in memory, with times in 32 bits.
const (
	MaxLength   = 30 * time.Minute
	MaxRequests = 20_000_000
)

// A Plan is the work of one run. Exactly one of Rate, Workers and Waves is set.
type Plan struct {
	Client  Client
	Setup   Setup
	URLs    []string
	Request Request
	Want    Want

	// Rate is an open loop: so many requests a second, evenly spaced, whether
	// or not earlier ones have been answered. They take the URLs in turn.
	Rate float64
	// Workers is a closed loop: each sends again as soon as it has a reply.
	Workers int
	// Turn, if set, cuts a closed loop into turns of this length, each of which
	// waits for [Caller.TakeTurn]. Warmup and Duration are then sums of turns, and
	// a failure counts in the warm-up too.
	Turn time.Duration
	// Waves sends a request to each of URLs at once, so many times, with Pause
	// between the last reply of one wave and the start of the next.
	Waves int
	Pause time.Duration

	// A loop runs for Warmup, which is not counted, and then for Duration.
	Warmup, Duration time.Duration
	// Deadline is the time that a request has, from when it was due. Only a
	// closed loop may leave it zero.
	Deadline time.Duration

	// KeepSamples makes a closed loop keep them, as the other shapes do. It is
	// a choice because a larger heap makes garbage collection look cheaper.
	KeepSamples bool
	// TraceDials fills in [Outcome.Dials], at some cost to each request.
	TraceDials bool
	// Profile names a file for a CPU profile of the counted time.
	Profile string
}

// Request describes what is sent.
type Request struct {
	// Method is GET if empty.
	Method    string
	Header    http.Header
	BodyBytes int
	// UnknownLength hides the body's length from the client.
	UnknownLength bool
	// Numbered adds a header by which the server can tell repeats.
	Numbered bool
	// UnreadEvery, if n, closes every nth reply without reading its body.
	UnreadEvery int
	// ClientTimeout sends through an http.Client whose Timeout is the
	// deadline. Otherwise the deadline is in the context of a RoundTrip.
	ClientTimeout bool
}

// Want describes a reply that counts. It must also be whole.
type Want struct {
	// Protocol is the major version of HTTP, or zero for any.
	Protocol int
	// Bytes is the length of the body, which comes with status 200.
	Bytes int
	// AnySuccess takes any length, and any status below 400, instead.
	AnySuccess bool
}

// Length is the time after which no reply can count, or zero if that is not
// known beforehand.
func (p *Plan) Length() time.Duration {
	if p.Rate == 0 {
		return 0
	}
	return p.Warmup + p.Duration + p.Deadline
}

// Validate reports what makes the plan impossible to run.
func (p *Plan) Validate() error {
	shapes := 0
	for _, set := range []bool{p.Rate > 0, p.Workers > 0, p.Waves > 0} {
		if set {
			shapes++
		}
	}
	length := p.Warmup + p.Duration
	switch requests := p.Rate * length.Seconds(); {
	case shapes != 1:
		return errors.New("a plan needs one of a rate, workers and waves")
	case p.Turn > 0 && (p.Workers == 0 || p.Deadline <= 0):
		return errors.New("only a closed loop with a deadline can take turns")
	case len(p.URLs) == 0:
		return errors.New("a plan needs a URL")
	case p.Deadline <= 0 && p.Workers == 0:
		return errors.New("only a closed loop can do without a deadline")
	case p.Duration > MaxLength || p.Deadline > MaxLength:
		return fmt.Errorf("a run and its deadline may each last at most %v", MaxLength)
	case requests > MaxRequests:
		return fmt.Errorf("%.0f requests a second for %v is more than the %d that one run may send", p.Rate, length, MaxRequests)
	}
	return nil
}
