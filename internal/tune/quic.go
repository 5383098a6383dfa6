package tune

import (
	"math"
	"math/bits"
	"time"
)

const (
	// On a clean path shorter than nearby, QUIC has nothing to gain for the
	// CPU that it costs (lab scenario cost-h3).
	nearby = 5 * time.Millisecond
	// On any clean path, a reply of BulkReply bytes comes sooner on TCP and
	// costs less (download-h3). One makes its origin bulky for BulkSpell.
	BulkReply, BulkSpell = 1 << 20, time.Minute
	// surePackets is the packets that a conn may have in flight however bad
	// the loss (RFC 9002, section 7.2).
	surePackets = 2
	// QUIC is left for firstRest, which doubles up to longestRest. After
	// working for forgiven it starts with a clean slate.
	firstRest, longestRest, forgiven = 2 * time.Second, 5 * time.Minute, time.Minute
	// quicFailures in a row are more than the loss of one idle conn explains.
	quicFailures = 3
	// One request in sampleEvery goes on TCP, which keeps it out of the p99.
	// It is one in sampleSoon at a low rate, and while TCP is ahead.
	sampleEvery, sampleSoon = 200, 8
	// Equal paths give TCP tcpWins of 16 samples less than one time in 400.
	tcpWins = 14
)

// QUICPays reports whether QUIC may do better than TCP. bulky is true for an
// origin whose replies are large.
func QUICPays(rtt time.Duration, lossy, bulky bool) bool { return lossy || rtt >= nearby && !bulky }

// QUICConns is how many QUIC conns an origin wants for so many requests a second.
// Under loss each has a small congestion window, and too few of them is a cliff;
// too many leave each loss at the tail of its conn, for a timer to find (lab
// scenario loss-h3). They also leave a fifth of the server's streams free, since
// a request never waits for one.
func QUICConns(rate float64, rtt time.Duration, lossy bool, inFlight, streams int) int {
	conns := 1
	if streams > 0 {
		conns += (inFlight + inFlight/4) / streams
	}
	if lossy {
		conns = max(conns, min(int(math.Ceil(rate*rtt.Seconds()/surePackets)), MaxSpread))
	}
	return conns
}

// SmallRequestRate is how many requests a second, of a packet each way, would
// load a path as its recent packets did. More conns than requests are of no use,
// so one large body counts for little.
func (l *Loss) SmallRequestRate(now time.Time, rtt time.Duration, inFlight int) float64 {
	const packetsEach = 4 // This counts acknowledgements too.
	return min(l.sent.Sum(now, lossSpan)/lossSpan.Seconds()/packetsEach, surePackets*float64(inFlight)/max(rtt, time.Millisecond).Seconds())
}

// Trial judges an origin's QUIC path against its TCP one.
type Trial struct {
	rests    int // There have been so many, with no good spell between them.
	restEnds time.Time

	since     time.Time // The first reply after the last rest came then.
	failures  int       // There have been so many since the last reply.
	replies   Recent
	wins      uint16 // Each of the last samples has a bit, which is set if TCP was faster.
	passed    int    // So many requests have come since the last sample.
	sampledAt time.Time
}

// Leave starts a rest.
func (t *Trial) Leave(now time.Time) {
	rests := t.rests
	if !t.since.IsZero() && now.Sub(t.since) > forgiven {
		rests = 0
	}
	*t = Trial{rests: rests + 1, restEnds: now.Add(Doubled(firstRest, rests, longestRest))}
}

// Resting is how much longer QUIC is not to be tried.
func (t *Trial) Resting(now time.Time) time.Duration { return max(t.restEnds.Sub(now), 0) }

// Answered records the time to a reply's head on QUIC.
func (t *Trial) Answered(now time.Time, took time.Duration) {
	t.failures = 0
	if t.since.IsZero() {
		t.since, t.sampledAt = now, now
	}
	t.replies.Add(took)
}

// TimedOut records a request whose caller gave up after so long on QUIC.
func (t *Trial) TimedOut(took time.Duration) { t.replies.Add(took) }

// Failed records a request that QUIC lost, and reports whether to leave.
func (t *Trial) Failed() bool {
	t.failures++
	return t.failures >= quicFailures
}

// Sample reports whether a request that QUIC could carry should go on TCP, to
// compare the two and to keep the way back open.
func (t *Trial) Sample(now time.Time) bool {
	t.passed++
	if t.passed < sampleEvery && (t.passed < sampleSoon || t.wins&1 == 0 && now.Sub(t.sampledAt) < time.Second) {
		return false
	}
	t.passed, t.sampledAt = 0, now
	return true
}

// Sampled records the time that such a request took, and reports whether QUIC
// is clearly the slower.
func (t *Trial) Sampled(took time.Duration) bool {
	t.wins <<= 1
	if took+took/2+2*time.Millisecond < t.replies.Quantile(0.5) {
		t.wins |= 1
	}
	return bits.OnesCount16(t.wins) >= tcpWins
}
