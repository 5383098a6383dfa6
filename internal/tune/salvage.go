package tune

import "time"

const (
	// leastGrace is worth waiting even where a new conn takes less time.
	leastGrace = 30 * time.Millisecond
	// A long grace starts at firstLongGrace, and MaxGrace bounds how late the
	// server hears of a cancel.
	firstLongGrace, MaxGrace = 100 * time.Millisecond, time.Second
	// One salvage in exploreEvery gets the longest grace that is allowed, as
	// nothing else can show how late the replies come that the others miss.
	exploreEvery = 16
	// While more than the share futile of salvages fail, only exploring goes on.
	// Each keeps the server busy, so if handshakes are cheap most must succeed.
	futile, futileIfCheap = 0.8, 0.5
)

// Salvage decides how long to wait for the rest of an abandoned exchange. The
// server works on meanwhile, so the wait is as long as a new conn would take,
// and longer only while handshakes take a real share of the CPU.
type Salvage struct {
	late         time.Duration // This is a slowly falling peak of successful waits.
	failing      float64       // This is the recent share of failures.
	asked, ended int
}

// Begin gives the grace for one exchange, or zero to close its conn. setup is
// how long a new conn takes, and costly says that handshakes load the CPU.
func (s *Salvage) Begin(setup time.Duration, costly bool) time.Duration {
	s.asked++
	exploring := s.asked%exploreEvery == 0 && s.failing > 1.0/exploreEvery
	switch {
	case !s.Pays(costly) && !exploring:
		return 0
	case !costly:
		return min(max(setup, leastGrace), MaxGrace)
	case exploring:
		return MaxGrace
	}
	return min(max(setup, firstLongGrace, s.late+s.late/2), MaxGrace)
}

// Pays reports whether enough salvages succeed to go on trying each.
func (s *Salvage) Pays(costly bool) bool {
	return s.failing <= futileIfCheap || costly && s.failing <= futile
}

// Saved records a salvage that succeeded after the given wait. While handshakes
// are costly, one is reason enough to try each again.
func (s *Salvage) Saved(after time.Duration, costly bool) {
	s.late = max(after, s.late-s.late/32)
	if costly {
		s.failing = min(s.failing, futile)
	}
	s.count(false)
}

// Lost records a salvage that failed.
func (s *Salvage) Lost() { s.count(true) }

// count weighs the first few outcomes more, so that two failures suffice to stop.
func (s *Salvage) count(failed bool) {
	s.ended++
	blend(&s.failing, failed, 1/float64(min(s.ended+1, 8)))
}
