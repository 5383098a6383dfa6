package tune

import "time"

// State is an address's standing.
type State uint8

// The states, from best to worst.
const (
	Healthy   State = iota
	Returning       // back from ejection, with a growing share
	Silent          // owes an answer, and is being probed
	Ejected
)

func (s State) String() string {
	return [...]string{"healthy", "returning", "silent", "ejected"}[s]
}

const (
	// ejectAfter failures in a row do not happen by chance at a 3% error rate.
	ejectAfter = 5
	// An ejection lasts firstEjection, and doubles up to longestEjection.
	firstEjection, longestEjection = time.Second, 30 * time.Second
	// ramp is how long a returning address takes to reach its full share.
	ramp = 4 * time.Second
	// freeDials may fail in a row before any pause, so that a program that
	// waits for its server to start sees no stale error.
	freeDials = 3
	// longestPause lets an origin be found within a second of its return.
	longestPause = 500 * time.Millisecond
	// leastSilence leaves time to probe and move on within two seconds.
	leastSilence = 500 * time.Millisecond
	// probeEvery bounds the probes that slow handlers can cause.
	probeEvery = 5 * time.Second
)

// Health follows one address through failures and back.
type Health struct {
	State State
	since time.Time // of State

	owed      int       // attempts sent since the last answer
	owedSince time.Time // when the first of them was
	lastSent  time.Time
	failures  int // attempts failed since the last answer
	probedAt  time.Time

	ejections int // without a long healthy spell between them
	dialFails int // in a row
	dialAt    time.Time
}

func (h *Health) enter(now time.Time, s State) { h.State, h.since = s, now }

// Sent records an attempt. alone is true if the address has no other.
func (h *Health) Sent(now time.Time, alone bool) {
	if h.owed == 0 || alone && now.Sub(h.lastSent) > probeEvery {
		h.owed, h.owedSince = 0, now
	}
	h.owed++
	h.lastSent = now
}

// Heard records a reply, and reports whether State changed.
func (h *Health) Heard(now time.Time) bool {
	h.owed, h.failures = 0, 0
	if h.State == Silent || h.State == Returning && now.Sub(h.since) > ramp {
		h.enter(now, Healthy)
		return true
	}
	return false
}

// Failed records a lost or timed-out attempt, and reports whether the address
// now deserves ejection.
func (h *Health) Failed() bool {
	h.failures++
	return h.State != Ejected && (h.failures >= ejectAfter || h.State == Returning && h.failures >= 2)
}

// Failing reports whether attempts have failed, and not only been slow.
func (h *Health) Failing() bool { return h.failures >= 2 }

// Owing reports whether several attempts have had no answer for much longer
// than usual, and since when.
func (h *Health) Owing(now time.Time, usual time.Duration) (since time.Time, ok bool) {
	return h.owedSince, h.owed >= 2 && now.Sub(h.owedSince) > max(leastSilence, 4*usual)
}

// Suspect makes the address Silent, unless a probe has lately shown that it is
// only slow. It reports whether State changed.
func (h *Health) Suspect(now time.Time, proof bool) bool {
	if h.State >= Silent || !proof && !h.Failing() && now.Sub(h.probedAt) < probeEvery {
		return false
	}
	h.enter(now, Silent)
	return true
}

// Eject sets the address aside, for longer each time.
func (h *Health) Eject(now time.Time) {
	if h.State == Healthy && now.Sub(h.since) > longestEjection {
		h.ejections = 0
	}
	h.ejections++
	h.enter(now, Ejected)
}

// ProbeDue reports whether a dial should find out if the address is back.
func (h *Health) ProbeDue(now time.Time) bool {
	if h.State == Ejected {
		return now.Sub(h.since) >= doubled(firstEjection, h.ejections-1, longestEjection)
	}
	return h.State == Silent
}

// Connected records a successful dial, and reports whether State changed.
func (h *Health) Connected(now time.Time) bool {
	h.dialFails, h.dialAt = 0, time.Time{}
	switch h.State {
	case Silent:
		h.probedAt, h.owed = now, 0
		h.enter(now, Healthy)
	case Ejected:
		h.failures, h.owed = 0, 0
		h.enter(now, Returning)
	default:
		return false
	}
	return true
}

// DialFailed records a failed dial.
func (h *Health) DialFailed(now time.Time) {
	if h.dialFails++; h.dialFails >= freeDials {
		h.dialAt = now.Add(doubled(10*time.Millisecond, h.dialFails-freeDials, longestPause))
	}
}

// DialHung records that pending dials are overdue, so that more are spaced out.
func (h *Health) DialHung(now time.Time, pending int) {
	if pending > 1 {
		h.dialAt = now.Add(doubled(Stagger, pending-2, 3*Stagger))
	}
}

// DialAt is the earliest time for another dial.
func (h *Health) DialAt() time.Time { return h.dialAt }

// Share is the part of its due traffic that the address should get.
func (h *Health) Share(now time.Time) float64 {
	if h.State != Returning {
		return 1
	}
	return min(max(float64(now.Sub(h.since))/float64(ramp), 0.1), 1)
}

func doubled(first time.Duration, times int, most time.Duration) time.Duration {
	return min(first<<min(max(times, 0), 16), most)
}
