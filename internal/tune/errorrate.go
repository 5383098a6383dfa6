package tune

import "time"

// errorSpan is about as long as the time between two scrapes of metrics.
const errorSpan = 15 * time.Second

// ErrorRate is the share of attempts that failed, in the present errorSpan and the
// one before it.
type ErrorRate struct {
	ends          time.Time // The present span ends then.
	present, past struct{ attempts, failed int }
}

// Add records an attempt.
func (r *ErrorRate) Add(now time.Time, failed bool) {
	if !now.Before(r.ends) {
		r.advance(now)
	}
	r.present.attempts++
	if failed {
		r.present.failed++
	}
}

func (r *ErrorRate) advance(now time.Time) {
	if next := r.ends.Add(errorSpan); now.Before(next) {
		*r = ErrorRate{ends: next, past: r.present}
	} else {
		*r = ErrorRate{ends: now.Add(errorSpan)}
	}
}

// Value is from 0 to 1, and is 0 if there has been no attempt.
func (r *ErrorRate) Value(now time.Time) float64 {
	if !now.Before(r.ends) {
		r.advance(now)
	}
	return float64(r.present.failed+r.past.failed) / float64(max(r.present.attempts+r.past.attempts, 1))
}
