package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel"
)

// maxErrorTexts bounds [Outcome.Errors]: texts often differ by a port number.
const maxErrorTexts = 8

// A run is one plan being carried out.
type run struct {
	*Plan
	sender Sender
	start  time.Time
	parent turnGiver

	mu      sync.Mutex // It guards the fields below.
	outcome Outcome
	// counting is true in the counted time of a closed loop.
	counting bool
}

func newRun(plan *Plan) (*run, error) {
	newSender := senders[plan.Client]
	if newSender == nil {
		return nil, fmt.Errorf("no client is named %q", plan.Client)
	}
	r := &run{Plan: plan}
	r.outcome.Errors = map[string]int{}
	plan.Setup.elapsed = func() time.Duration { return time.Since(r.start) }
	plan.Setup.dialed = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.outcome.Dials = append(r.outcome.Dials, time.Since(r.start))
	}
	var err error
	r.sender, err = newSender(plan)
	return r, err
}

func (r *run) execute(start time.Time) (*Outcome, error) {
	r.start = start
	m, err := newMeter(r.Profile)
	if err != nil {
		return nil, err
	}
	from, to := r.Warmup, r.Warmup+r.Duration
	var stalled time.Duration
	var turns []Turn
	switch {
	case r.Turn > 0:
		if turns, err = r.inTurns(m); err != nil {
			return nil, err
		}
		from, to = turns[0].From, turns[len(turns)-1].To
	case r.Rate > 0:
		stalled = r.openLoop(m)
	case r.Workers > 0:
		from, to = r.closedLoop(m)
	default:
		from, to = 0, r.waves(m)
	}

	// A collapsed client may still be working, so take copies.
	r.mu.Lock()
	out := r.outcome
	out.Samples, out.Dials, out.Errors = slices.Clone(out.Samples), slices.Clone(out.Dials), maps.Clone(out.Errors)
	r.mu.Unlock()

	out.From, out.To, out.Stalled, out.Turns = from, to, stalled, turns
	if r.Workers > 0 {
		slices.SortFunc(out.Samples, func(a, b Sample) int { return cmp.Compare(a.DueMicros, b.DueMicros) })
	} else {
		out.Counts = out.Samples.Between(from, to).Counts()
	}
	if s, ok := r.sender.(interface{ stats() *evenkeel.Stats }); ok {
		out.Stats = s.stats()
	}
	return &out, m.report(&out)
}

// newCall returns a Call that one goroutine may use for request after request.
func (r *run) newCall() *Call {
	// It has one byte more than the body, so that one read can reach its end.
	return &Call{Buffer: make([]byte, min(max(r.Want.Bytes+1, 512), 64<<10))}
}

// send makes request n, which was due at the given time, and records it.
func (r *run) send(c *Call, n int, due time.Duration) {
	c.Number, c.URL = n, n%len(r.URLs)
	if r.Deadline > 0 {
		c.Deadline = r.start.Add(due + r.Deadline)
	}
	reply := r.sender.Send(c)
	latency := time.Since(r.start) - due
	result := r.judge(reply, latency)
	var text string
	if result == Failed {
		text = reply.Err.Error()
	}
	r.record(n, Sample{micros(due), micros(latency), uint32(min(uint64(reply.Bytes), math.MaxUint32)), uint16(reply.Status), result}, text)
}

func (r *run) judge(reply Reply, latency time.Duration) Result {
	switch want := r.Want; {
	case r.Deadline > 0 && latency > r.Deadline, errors.Is(reply.Err, context.DeadlineExceeded):
		return TimedOut
	case reply.Err != nil:
		return Failed
	case reply.Status != http.StatusOK && (!want.AnySuccess || reply.Status >= http.StatusBadRequest):
		return Refused
	case want.Protocol != 0 && reply.Protocol != want.Protocol,
		!want.AnySuccess && !reply.Unread && reply.Bytes != want.Bytes:
		return Wrong
	}
	return InTime
}

func (r *run) record(n int, s Sample, errorText string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := &r.outcome
	if errorText != "" && (len(o.Errors) < maxErrorTexts || o.Errors[errorText] > 0) {
		o.Errors[errorText]++
	}
	if r.Workers == 0 {
		o.Samples[n] = s
		return
	}
	if r.counting || r.Turn > 0 && s.Result != InTime {
		o.Counts[s.Result]++
	}
	if r.KeepSamples && len(o.Samples) < MaxRequests {
		o.Samples = append(o.Samples, s)
	}
}

// addPendingSample adds a sample for a request that is due, which stands as a timeout
// until the request is recorded.
func (r *run) addPendingSample(due time.Duration) {
	r.outcome.Samples = append(r.outcome.Samples, Sample{DueMicros: micros(due), LatencyMicros: micros(r.Deadline)})
}

// await waits for requests in flight, but not for a client that has collapsed
// so far that it ignores their deadlines.
func (r *run) await(inFlight *sync.WaitGroup) {
	done := make(chan struct{})
	go func() { inFlight.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(r.Deadline + 500*time.Millisecond):
	}
}

func (r *run) sleepUntil(t time.Duration) { time.Sleep(t - time.Since(r.start)) }
