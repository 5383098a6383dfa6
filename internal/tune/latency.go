package tune

import (
	"slices"
	"time"
)

// Typical follows the middle of a stream of durations in constant space. A rare
// outlier hardly moves it, and a lasting tenfold change takes some 20 samples.
type Typical struct{ value time.Duration }

// Add takes a sample.
func (t *Typical) Add(d time.Duration) {
	if t.value == 0 {
		t.value = max(d, 1)
		return
	}
	t.value = max(t.value+(min(d, 2*t.value+200*time.Microsecond)-t.value)/8, 1)
}

// Jump takes a sample that comes after a pause, and so counts for more.
func (t *Typical) Jump(d time.Duration) {
	if d < t.value {
		t.value = (t.value + 3*d) / 4
	}
	t.Add(d)
}

// Value is zero before the first sample.
func (t *Typical) Value() time.Duration { return t.value }

// Recent keeps the latest durations, for quantiles.
type Recent struct {
	ring, sorted []time.Duration
	added        int
}

const (
	recentSize = 256 // leaves 38 samples above the 85th percentile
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
	if r.added++; r.added%recentStep == 0 && (r.added <= recentSize || r.added%(4*recentStep) == 0) {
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

// Least is the smallest duration of the last one or two minutes in which there
// were any, so that it follows a path that has become longer.
type Least struct {
	start    time.Time
	now, old time.Duration
}

// Add takes a sample.
func (l *Least) Add(now time.Time, d time.Duration) {
	d = max(d, 1)
	if now.Sub(l.start) > time.Minute {
		l.start, l.old, l.now = now, l.now, d
	}
	l.now = min(l.now, d)
}

// Value is zero before the first sample.
func (l *Least) Value() time.Duration {
	if l.old == 0 {
		return l.now
	}
	return min(l.now, l.old)
}
