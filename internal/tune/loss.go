package tune

import (
	"math"
	"time"
)

const (
	// lossSpan holds enough packets at a few hundred requests a second to
	// tell 1% loss from none.
	lossSpan = 4 * time.Second
	// A path turns lossy above lossyAbove, on at least leastLosses, and clean
	// again below cleanBelow.
	lossyAbove, cleanBelow, leastLosses = 0.004, 0.001, 4
	// At 1% loss, cleanPackets all arrive less than one time in twenty.
	cleanPackets = 300
	// MaxSpread caps the multiplexed conns that loss can call for.
	MaxSpread = 128
	// On a shorter path, the timers that find a loss set the time of its
	// repair, and the round trip does not (lab scenario loss, --rtt 0s).
	leastRepair = 5 * time.Millisecond
	// nudgeTimes is enough to span TCP's 200 ms timer at an RTT of 40 ms.
	nudgeTimes = 8
)

// Loss decides whether a path is losing packets.
type Loss struct {
	sent, lost WindowedSum
	lostAt     time.Time
	pingLate   bool // The last PING was answered late.
	Lossy      bool
}

// Add records packets, and reports whether Lossy changed.
func (l *Loss) Add(now time.Time, sent, lost float64) bool {
	l.sent.Add(now, lossSpan, sent)
	l.lost.Add(now, lossSpan, lost)
	if lost > 0 {
		l.lostAt = now
	}
	was := l.Lossy
	if share := l.Share(now); was {
		// A few packets after a pause are no evidence that the loss has ended.
		l.Lossy = share >= cleanBelow || l.sent.Sum(now, lossSpan) < cleanPackets && now.Sub(l.lostAt) < time.Minute
	} else {
		l.Lossy = share > lossyAbove && l.lost.Sum(now, lossSpan) >= leastLosses
	}
	return l.Lossy != was
}

// AddPing records the time of a PING's answer, for systems that do not count
// packets. It stands for a packet each way, and lateness by most of a round
// trip, beyond what a busy scheduler explains, for the loss of one. On a clean
// path PINGs are seconds apart, so two late answers in a row have to be enough.
func (l *Loss) AddPing(now time.Time, took, rtt time.Duration) bool {
	was, wasLate := l.Lossy, l.pingLate
	l.pingLate = took > rtt+max(rtt*3/4, 10*time.Millisecond)
	if !l.pingLate {
		return l.Add(now, 2, 0)
	}
	l.Add(now, 2, 1)
	l.Lossy = l.Lossy || wasLate
	return l.Lossy != was
}

// Share is the recent share of packets lost.
func (l *Loss) Share(now time.Time) float64 {
	return min(l.lost.Sum(now, lossSpan)/max(l.sent.Sum(now, lossSpan), 1), 1)
}

// LossConns is how many multiplexed conns a lossy path wants for so many
// requests a second. Too few run out of congestion window. Too many leave each
// loss at the tail of its conn, where only a nudge or a 200 ms timer finds it.
func LossConns(rate float64, rtt time.Duration, nudging bool) int {
	factor := 0.7
	if nudging {
		factor = 2.5
	}
	return min(max(int(math.Ceil(factor*rate*max(rtt, leastRepair).Seconds())), 1), MaxSpread)
}

// NudgeSchedule says when a reply is late enough to PING for: a fifth of a
// round trip past the usual time, and then each half round trip. The floors
// keep timer noise from setting nudges off on a short path.
func NudgeSchedule(rtt, usual time.Duration) (after, every time.Duration, times int) {
	return max(usual, rtt) + max(rtt/5, 2*time.Millisecond), max(rtt/2, 3*time.Millisecond), nudgeTimes
}
