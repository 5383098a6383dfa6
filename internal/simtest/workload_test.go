package simtest

import (
	"math"
	"math/rand/v2"
	"time"
)

const ms = time.Millisecond

// workload is an ordinary day, drawn from a seed. Its fields are exported so
// that it prints as JSON.
type workload struct {
	Protocol string // It is cleartext, tls or h2.
	Shape    string // It is steady, bursty or closed.
	Rate     float64
	Length   time.Duration
	Replicas int
	Origins  int
	Wrapped  bool // The dialer hides the conn in a type of its own.

	RTT, Jitter, Reply, Deadline time.Duration

	// These are shares of the requests.
	Outlasting, Polls, Posts, Uploads, Streams float64

	Limit string // It is workers or slots, at each replica, or conns.
	Size  int

	Event  string // It comes half way, and Factor is its strength.
	Factor float64

	Odd        string // It says how the replica OddReplica differs from the rest.
	OddReplica int
}

// dice draws a workload's values.
type dice struct{ *rand.Rand }

func (d dice) between(least, most float64) float64 { return least + d.Float64()*(most-least) }

// scaled gives each order of magnitude the same chance.
func (d dice) scaled(least, most float64) float64 {
	return math.Exp(d.between(math.Log(least), math.Log(most)))
}

// sometimes is zero, or with the given chance up to most.
func (d dice) sometimes(chance, most float64) float64 {
	if d.Float64() >= chance {
		return 0
	}
	return d.between(0, most)
}

func (d dice) oneOf(names ...string) string { return names[d.IntN(len(names))] }

func times(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

func drawWorkload(seed uint64) workload {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	w := workload{
		Protocol: d.oneOf("cleartext", "tls", "h2"), Shape: d.oneOf("steady", "bursty", "closed"),
		Rate: d.scaled(20, 400), Replicas: 1 + d.IntN(4), Origins: 1, Wrapped: d.IntN(4) == 0,
		RTT: times(ms, d.scaled(1, 80)), Jitter: times(ms, d.sometimes(0.5, 25)), Reply: times(ms, d.scaled(2, 800)),
		Outlasting: d.sometimes(0.5, 0.15), Polls: d.sometimes(0.3, 0.4),
		Posts: d.sometimes(0.3, 1), Uploads: d.sometimes(0.15, 0.05), Streams: d.sometimes(0.2, 0.3),
		Limit: d.oneOf("", "", "workers", "slots", "conns"),
		Event: d.oneOf("", "farther", "slower", "restart", "nat", "resets", "surge"),
	}
	rtt := w.RTT
	switch w.Event {
	case "farther":
		rtt += times(ms, d.between(10, 80))
		w.Factor = float64(rtt) / float64(w.RTT)
	case "slower":
		w.Factor = d.between(1.5, 4)
	case "restart":
		w.Factor = d.between(0.05, 1.5) // The servers are down for so many seconds.
	case "resets":
		w.Factor = d.between(0.02, 0.3) // This share of new conns is reset.
	case "surge":
		w.Factor = 10
	}
	w.Deadline = times(3*rtt+w.Jitter+w.Reply, d.between(3, 10))
	w.Length = min(max(3*w.Deadline, 6*time.Second), 16*time.Second)
	if d.IntN(8) == 0 {
		w.Origins = 2 + d.IntN(30)
	}
	if w.Replicas > 1 && d.IntN(4) == 0 {
		w.Odd = d.oneOf("slow", "far", "503", "500", "404", "hung")
	}

	// A limit leaves some room above the average need.
	held := w.Reply.Seconds() + w.Outlasting*w.Deadline.Seconds()
	if w.Limit != "workers" {
		held += w.RTT.Seconds() + w.Polls*pollTime.Seconds()
	}
	sharing := w.Replicas
	if w.Limit == "conns" {
		sharing = w.Origins
	}
	w.Size = 1 + int(w.Rate*held*d.scaled(1.2, 4))/sharing
	if w.Limit == "slots" {
		w.Size += w.Origins
	}
	return w
}

// pollTime is how long a long poll lasts, on average.
const pollTime = 2 * time.Second

// job is one request of a workload.
type job struct {
	after    time.Duration // It starts so long after the one before it in its series.
	origin   int
	kind     string // It is call, poll or stream.
	work     time.Duration
	deadline time.Duration
	body     int
	// futile is true if it is meant to miss its deadline, so that it is not judged.
	futile bool
	// unread is true if the caller closes the reply without reading it.
	unread bool
}

// series is a run of jobs. In a closed loop each waits for the one before it.
type series struct {
	from time.Duration
	jobs []job
}

// schedule gives the same requests to each contender.
func (w *workload) schedule(seed uint64) []series {
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	all := w.load(d, w.Rate, 0, w.Length)
	if w.Event == "surge" {
		all = append(all, w.load(d, w.Rate*(w.Factor-1), w.Length/2, min(w.Length/2, 2*time.Second))...)
	}
	return all
}

func (w *workload) load(d dice, rate float64, from, length time.Duration) (all []series) {
	count, gap := int(rate*length.Seconds()), times(time.Second, 1/rate)
	if w.Shape == "closed" {
		think := times(ms, d.sometimes(0.7, 100))
		turn := w.RTT + w.Reply + think + times(w.Deadline, w.Outlasting) + times(pollTime, w.Polls)
		callers := max(int(turn/gap), 1)
		think += max(gap-turn, 0)
		for range callers {
			s := series{from: from}
			for range max(count/callers, 1) {
				s.jobs = append(s.jobs, w.drawJob(d, times(think, d.between(0.5, 1.5))))
			}
			all = append(all, s)
		}
		return all
	}
	burst := 1
	if w.Shape == "bursty" {
		burst = max(int(rate*d.scaled(0.1, 2)), 2)
	}
	s := series{from: from}
	for i := range count {
		var after time.Duration
		if burst == 1 {
			after = times(gap, d.ExpFloat64())
		} else if i > 0 && i%burst == 0 {
			after = gap * time.Duration(burst)
		}
		s.jobs = append(s.jobs, w.drawJob(d, after))
	}
	return []series{s}
}

func (w *workload) drawJob(d dice, after time.Duration) job {
	j := job{after: after, origin: d.IntN(w.Origins), kind: "call", work: times(w.Reply, d.between(0.5, 1.5)), deadline: w.Deadline}
	switch {
	case d.Float64() < w.Polls:
		j.kind, j.work = "poll", times(pollTime, d.between(0.5, 1.5))
		j.deadline += 2 * pollTime
		if d.IntN(2) == 0 {
			j.work, j.deadline, j.futile = time.Minute, j.work, true
		}
	case d.Float64() < w.Outlasting:
		j.work, j.futile = times(w.Deadline, d.between(1, 3)), true
	case d.Float64() < w.Streams:
		j.kind, j.unread = "stream", d.IntN(3) == 0
	case d.Float64() < w.Uploads:
		j.body = 200 << 10
	case d.Float64() < w.Posts:
		j.body = 100
	}
	return j
}
