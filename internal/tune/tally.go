// Package tune is the transport's policy. Each type is handed samples and the
// time, and gives a decision. None takes a lock, reads a clock or does I/O, and
// the zero value of each is the state in which nothing is known.
package tune

import "time"

// Tally sums what was added in about the last span. Its owner passes the same
// span, or a slowly changing one, to every call.
type Tally struct {
	start    time.Time // of the current span
	now, old float64   // sums of the current span and the one before
}

// Add counts n at the given time.
func (t *Tally) Add(now time.Time, span time.Duration, n float64) {
	t.roll(now, span)
	t.now += n
}

// Sum takes the previous span to have been spread evenly.
func (t *Tally) Sum(now time.Time, span time.Duration) float64 {
	age := t.roll(now, span)
	return t.now + t.old*(1-float64(age)/float64(span))
}

func (t *Tally) roll(now time.Time, span time.Duration) (age time.Duration) {
	switch age = max(now.Sub(t.start), 0); {
	case age < span:
		return age
	case age < 2*span:
		t.start, t.old, t.now = t.start.Add(span), t.now, 0
		return age - span
	}
	*t = Tally{start: now}
	return 0
}
