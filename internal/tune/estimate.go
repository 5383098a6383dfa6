// Package tune is the transport's estimators and policies. Each type is handed
// samples and the time, and gives a decision. None takes a lock, reads a clock
// or does I/O, and the zero value of each is the state in which nothing is known.
package tune

import (
	"cmp"
	"slices"
	"time"
)

// WindowedSum sums what was added in about the last span. Its owner passes the
// same span to every call.
type WindowedSum struct {
	start             time.Time // The current span began then.
	current, previous float64
}

// Add counts n at the given time.
func (s *WindowedSum) Add(now time.Time, span time.Duration, n float64) {
	*s = s.at(now, span)
	s.current += n
}

// Sum takes the previous span to have been spread evenly.
func (s *WindowedSum) Sum(now time.Time, span time.Duration) float64 {
	v := s.at(now, span)
	return v.current + v.previous*(1-float64(max(now.Sub(v.start), 0))/float64(span))
}

func (s *WindowedSum) at(now time.Time, span time.Duration) WindowedSum {
	switch age := now.Sub(s.start); {
	case age < span:
		return *s
	case age < 2*span:
		return WindowedSum{start: s.start.Add(span), previous: s.current}
	}
	return WindowedSum{start: now}
}

// WindowedMin is the smallest duration of the last one or two minutes in which
// there were any, so that it follows a path that has become longer.
type WindowedMin struct {
	start             time.Time
	current, previous time.Duration
}

// Add takes a sample.
func (m *WindowedMin) Add(now time.Time, d time.Duration) {
	d = max(d, 1)
	if now.Sub(m.start) > time.Minute {
		m.start, m.previous, m.current = now, m.current, d
	}
	m.current = min(m.current, d)
}

// Value is zero before the first sample.
func (m *WindowedMin) Value() time.Duration {
	if m.previous == 0 {
		return m.current
	}
	return min(m.current, m.previous)
}

// EWMA is a moving average of durations in which a sample counts for at most
// about twice the average. A rare outlier hardly moves it, and a lasting tenfold
// change takes some 20 samples.
type EWMA struct{ value time.Duration }

// Add takes a sample.
func (e *EWMA) Add(d time.Duration) {
	if e.value == 0 {
		e.value = max(d, 1)
		return
	}
	e.value = max(e.value+(min(d, 2*e.value+200*time.Microsecond)-e.value)/8, 1)
}

// Value is zero before the first sample.
func (e *EWMA) Value() time.Duration { return e.value }

// Latency follows the time that replies take.
type Latency struct {
	usual             EWMA
	current, previous time.Duration // These are the least of the last two batches.
	added             uint
}

// batch is so long that one of two is unlikely to hold only long polls.
const batch = 16

// Add takes a sample.
func (l *Latency) Add(d time.Duration) {
	l.usual.Add(d)
	if l.added%batch == 0 {
		l.previous, l.current = cmp.Or(l.current, d), d
	}
	l.current = min(l.current, d)
	l.added++
}

// Usual is zero before the first sample.
func (l *Latency) Usual() time.Duration { return l.usual.Value() }

// Quickest is the least of the last 17 to 32 samples, or zero with fewer than 8.
func (l *Latency) Quickest() time.Duration {
	if l.added < batch/2 {
		return 0
	}
	return min(l.current, l.previous)
}

// Likely is Usual for the quicker kind of reply, where there are long polls too.
func (l *Latency) Likely() time.Duration { return min(l.Usual(), 2*l.Quickest()) }

// Median is the middle one of the last three durations. It ignores one outlier,
// and follows a change of any size within two samples.
type Median struct{ a, b, c time.Duration }

// Add takes a sample.
func (m *Median) Add(d time.Duration) {
	if *m == (Median{}) {
		m.b, m.c = d, d
	}
	m.a, m.b, m.c = m.b, m.c, max(d, 1)
}

// Value is zero before the first sample.
func (m *Median) Value() time.Duration { return max(min(m.a, m.b), min(max(m.a, m.b), m.c)) }

// Recent keeps the latest durations, for quantiles.
type Recent struct {
	ring, sorted []time.Duration
	added        int
}

const (
	// recentSize leaves 38 samples above the 85th percentile.
	recentSize = 256
	// recentStep is both the fewest samples that give a quantile, and how
	// many share the cost of one sort.
	recentStep = 16
)

// Add takes a sample.
func (r *Recent) Add(d time.Duration) {
	if len(r.ring) < recentSize {
		r.ring = append(r.ring, d)
	} else {
		r.ring[r.added%recentSize] = d
	}
	r.added++
	if r.added%recentStep == 0 && (r.added <= recentSize || r.added%(4*recentStep) == 0) {
		r.sorted = append(r.sorted[:0], r.ring...)
		slices.Sort(r.sorted)
	}
}

// Quantile is zero until there are enough samples. q is below 1.
func (r *Recent) Quantile(q float64) time.Duration {
	if len(r.sorted) == 0 {
		return 0
	}
	return r.sorted[int(q*float64(len(r.sorted)))]
}

// Expiring is something learned that is forgotten unless it is learned again.
type Expiring[T comparable] struct {
	value T
	until time.Time
}

// Set makes value hold for the given time.
func (e *Expiring[T]) Set(now time.Time, life time.Duration, value T) {
	e.value, e.until = value, now.Add(life)
}

// Get is the zero value once the time has passed.
func (e *Expiring[T]) Get(now time.Time) (value T) {
	if e.value == value || now.After(e.until) {
		return value
	}
	return e.value
}

// Doubled is first, doubled so many times, but no more than most.
func Doubled(first time.Duration, times int, most time.Duration) time.Duration {
	return min(first<<min(max(times, 0), 16), most)
}
