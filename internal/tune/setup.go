package tune

import "time"

const (
	// leastWindow keeps both ends busy when the path has no delay to speak of.
	leastWindow = 4
	// mostWindow bounds the sockets that a sudden outage can leave pending.
	mostWindow = 512
	// Stagger is RFC 8305's delay before another address is tried.
	Stagger = 250 * time.Millisecond
	// Below smallPool conns, growth is never held back: so few cannot be what
	// congests either end.
	smallPool = 64
)

// Setup learns how long an origin's conns take to set up. A set-up passes
// through the same run queues as a request, at both ends, yet runs no handler.
// It so tells a saturated CPU, which more conns only make worse, from a slow
// handler, which needs them.
type Setup struct {
	best   Least
	latest [3]time.Duration
	n      int
}

// Add records a successful set-up.
func (s *Setup) Add(now time.Time, took time.Duration) {
	s.best.Add(now, took)
	if s.n == 0 {
		s.latest = [3]time.Duration{took, took, took}
	}
	s.latest[s.n%3] = took
	s.n++
}

// Usual is the median of the last three, or zero.
func (s *Setup) Usual() time.Duration {
	a, b, c := s.latest[0], s.latest[1], s.latest[2]
	return max(min(a, b), min(max(a, b), c))
}

// Window is how many set-ups may be under way at once: as many as would keep
// one core busy if nothing queued. A distant origin so gets hundreds and a near
// one a few, and they slow down by themselves when either end is short of CPU.
func (s *Setup) Window(cpu time.Duration) int {
	if cpu <= 0 {
		return mostWindow
	}
	return min(max(int(s.best.Value()/cpu), leastWindow), mostWindow)
}

// Overdue is how long a dial may take before it is no longer counted on.
func (s *Setup) Overdue() time.Duration { return max(Stagger, 3*s.Usual()) }

// Patience is how long a waiter may hold out for a conn that is about to be
// free. After as long as a dial takes, dialling at once would have been better.
func (s *Setup) Patience() time.Duration { return max(s.Usual(), 5*time.Millisecond) }

// Congested reports whether queueing for CPU makes up most of a reply's time.
func (s *Setup) Congested(reply time.Duration) bool {
	best := s.best.Value()
	queued := s.Usual() - best
	return reply > 0 && queued > max(best, reply/2, 3*time.Millisecond)
}

// Pause is the time to leave between dials that would grow a pool of the given
// size. budget is the time that waiters' deadlines allow them, or zero.
func (s *Setup) Pause(conns int, reply, budget time.Duration) time.Duration {
	if conns < smallPool || !s.Congested(reply) {
		return 0
	}
	if budget > 0 && reply > budget/4 {
		return time.Second // only to learn whether it is over
	}
	return min(4*s.Usual(), time.Second)
}
