package load

import (
	"math"
	"slices"
	"time"

	"evenkeel.example/evenkeel"
)

// Result is how a request ended.
type Result uint8

// Only InTime is a success.
const (
	// TimedOut means that no whole reply came by the deadline.
	TimedOut Result = iota
	// InTime means that the wanted reply came by the deadline.
	InTime
	// Unsent means that the deadline passed before the caller had CPU to send it.
	Unsent
	// Failed means that the client returned an error other than a timeout.
	Failed
	// Refused means that the reply had another status.
	Refused
	// Wrong means that the reply had another length or protocol.
	Wrong

	numResults = iota
)

func (f Result) String() string {
	return [numResults]string{"timed out", "in time", "expired before it was sent", "failed", "refused", "wrong length or protocol"}[f]
}

// A Sample is one request. It is small and has no pointers, so that a million
// of them give the garbage collector no work.
type Sample struct {
	DueMicros, LatencyMicros uint32
	// Bytes is the length of the reply's body.
	Bytes  uint32
	Status uint16
	Result Result
}

// Due is when the request was to be sent, since the run's start.
func (s Sample) Due() time.Duration { return time.Duration(s.DueMicros) * time.Microsecond }

// Latency is the time from Due to the end of the reply, or to the failure.
func (s Sample) Latency() time.Duration { return time.Duration(s.LatencyMicros) * time.Microsecond }

func micros(d time.Duration) uint32 { return uint32(min(max(d.Microseconds(), 0), math.MaxUint32)) }

// Counts holds the number of requests with each result.
type Counts [numResults]int

// Total counts them all.
func (t Counts) Total() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

// Errors counts those that were not in time.
func (t Counts) Errors() int { return t.Total() - t[InTime] }

// Share is the part of all that had this result, or NaN if there were none.
func (t Counts) Share(f Result) float64 { return float64(t[f]) / float64(t.Total()) }

// Samples are in order of Due.
type Samples []Sample

// Between returns those that were due from one time until before another.
func (s Samples) Between(from, to time.Duration) Samples {
	find := func(t time.Duration) int {
		i, _ := slices.BinarySearchFunc(s, t, func(s Sample, t time.Duration) int { return int((s.Due() - t) / time.Microsecond) })
		return i
	}
	first := find(from)
	return s[first:max(first, find(to))]
}

// Counts counts the samples by result.
func (s Samples) Counts() (t Counts) {
	for _, sample := range s {
		t[sample.Result]++
	}
	return t
}

// Quantiles returns the latency at each quantile, or nil without samples. A
// failure counts as at least the deadline, so that failing fast does not pay.
func (s Samples) Quantiles(deadline time.Duration, quantiles ...float64) []time.Duration {
	if len(s) == 0 {
		return nil
	}
	sorted := make([]uint32, len(s))
	for i, sample := range s {
		sorted[i] = sample.LatencyMicros
		if sample.Result != InTime {
			sorted[i] = max(sorted[i], micros(deadline))
		}
	}
	slices.Sort(sorted)
	var out []time.Duration
	for _, q := range quantiles {
		rank := max(1, int(math.Ceil(q*float64(len(sorted)))))
		out = append(out, time.Duration(sorted[rank-1])*time.Microsecond)
	}
	return out
}

// An Outcome is what the caller saw in one run.
type Outcome struct {
	// Samples cover the warm-up too.
	Samples Samples
	// The counted time runs from From to To, since the run's start.
	From, To time.Duration
	// Turns, if the plan took any, are the parts of that time with requests in flight.
	Turns []Turn
	// Counts, CPU and Allocations cover the counted time. The last two are the
	// whole process's, generator included, as measured over Metered.
	Counts      Counts
	CPU         time.Duration
	Allocations uint64
	Metered     time.Duration
	// Cores is how many the caller had.
	Cores int

	// Errors counts failures other than timeouts, by their text.
	Errors map[string]int
	// Dials has the time of each connection made, if the plan traces them.
	Dials []time.Duration
	// Stats are the client's own, if it is Evenkeel.
	Stats *evenkeel.Stats

	// GeneratorBusy is the share of a core that an open loop needs at this
	// rate with a client that does nothing.
	GeneratorBusy float64
	// Stalled is how long, in the counted time, an open loop had requests due
	// while the OS was not running the process.
	Stalled time.Duration
}

// Active is the counted time, less the gaps between turns.
func (o *Outcome) Active() (sum time.Duration) {
	if len(o.Turns) == 0 {
		return o.To - o.From
	}
	for _, t := range o.Turns {
		sum += t.To - t.From
	}
	return sum
}

// Busy is the share of its cores that the caller used.
func (o *Outcome) Busy() float64 {
	over := o.Metered
	if len(o.Turns) > 0 {
		over = o.Active()
	}
	return min(1, o.CPU.Seconds()/over.Seconds()/float64(o.Cores))
}
