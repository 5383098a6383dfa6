package tune

import "time"

const (
	// firstGrace is also the least, since a reply that is late by less is
	// cheaper to wait for than a handshake is to repeat.
	firstGrace = 100 * time.Millisecond
	// MaxGrace bounds how late the server hears of a cancel.
	MaxGrace = time.Second
	// One salvage in exploreEvery gets MaxGrace, as nothing else can show how
	// late the replies come that the usual grace misses.
	exploreEvery = 16
	// Above futile, the share of failures, only exploring goes on.
	futile = 0.8
)

// Salvage decides how long to wait for the rest of an abandoned exchange.
type Salvage struct {
	late    time.Duration // a slowly falling peak of successful waits
	failing float64       // the recent share of failures
	asked   int
}

// Begin gives the grace for one exchange, or zero to close its conn.
func (s *Salvage) Begin() time.Duration {
	if s.asked++; s.asked%exploreEvery == 0 && s.failing > 1.0/exploreEvery {
		return MaxGrace
	}
	return s.Grace()
}

// Grace is the usual grace, which is zero while salvage does not pay.
func (s *Salvage) Grace() time.Duration {
	if s.failing > futile {
		return 0
	}
	return min(max(firstGrace, s.late+s.late/2), MaxGrace)
}

// Saved records a salvage that succeeded after the given wait.
func (s *Salvage) Saved(after time.Duration) {
	s.late = max(after, s.late-s.late/32)
	s.failing = min(s.failing, futile) * 7 / 8
}

// Lost records a salvage that failed.
func (s *Salvage) Lost() { s.failing += (1 - s.failing) / 8 }
