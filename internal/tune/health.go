package tune

import (
	"net/http"
	"time"
)

// Health is what one address's replies and failures say about it. It means
// something only beside that of the address's peers.
type Health struct {
	// Errors and timeouts are kept apart, so that long polls, which time out
	// everywhere, do not hide an address that answers with errors.
	faults [Faults]share
	// refused is the share of attempts that ended in an error, a timeout or any
	// status from 400. None of them need leave much in flight.
	refused   float64
	sampledAt time.Time
	latency   Latency
}

// Fault is a kind of failure.
type Fault uint8

// The faults.
const (
	Errors   Fault = iota // These are replies with 5xx or 429, and attempts that were lost.
	Timeouts              // These are attempts that were given up.
	Faults                // This is the length of an array indexed by Fault.
	noFault  = Faults
)

// share is the share of attempts with one kind of fault, of about the last 8 and 64.
type share struct{ lately, usually float64 }

const (
	// Five failures in a row take a share past ejectAbove, and four do not.
	ejectAbove = 0.45
	// What an address has not shown for healthLife says nothing of it any more.
	healthLife = 30 * time.Second
)

func blend(share *float64, yes bool, weight float64) {
	if yes {
		*share += (1 - *share) * weight
	} else {
		*share -= *share * weight
	}
}

func (h *Health) count(now time.Time, fault Fault, refused bool) {
	if now.Sub(h.sampledAt) > healthLife { // A rare caller's failures in a row still add up.
		h.faults[Errors].usually, h.faults[Timeouts].usually, h.refused = 0, 0, 0
	}
	h.sampledAt = now
	for f := range Faults {
		blend(&h.faults[f].lately, f == fault, 1.0/8)
		blend(&h.faults[f].usually, f == fault, 1.0/64)
	}
	blend(&h.refused, refused, 1.0/32)
}

// Replied records the head of a reply, and reports whether that is one of Errors.
func (h *Health) Replied(now time.Time, status int, took time.Duration) (failed bool) {
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		h.count(now, Errors, true)
		return true
	}
	h.count(now, noFault, status >= http.StatusBadRequest)
	if status < http.StatusBadRequest {
		h.latency.Add(took)
	}
	return false
}

// Lost records an attempt that ended in an error.
func (h *Health) Lost(now time.Time) { h.count(now, Errors, true) }

// TimedOut records an attempt that was given up.
func (h *Health) TimedOut(now time.Time) { h.count(now, Timeouts, true) }

// Share is the share of attempts with a fault, as a yardstick for a peer.
func (h *Health) Share(now time.Time, f Fault) float64 {
	if now.Sub(h.sampledAt) > healthLife {
		return 0
	}
	return max(h.faults[f].lately, h.faults[f].usually)
}

// Failing reports whether chance cannot explain the address's faults of one
// kind, beside peers that have them in the given share of attempts.
func (h *Health) Failing(f Fault, peers float64) bool {
	return h.faults[f].lately >= ejectAbove+1.5*peers
}

// MayBeFailing is true whenever Failing is, whatever the peers do.
func (h *Health) MayBeFailing() bool { return h.Failing(Errors, 0) || h.Failing(Timeouts, 0) }

// OnTrial prepares for the address's return. One more fault of the same kind makes
// it Failing again, and a few replies clear it.
func (h *Health) OnTrial() {
	for f := range Faults {
		h.faults[f] = share{lately: min(h.faults[f].lately, ejectAbove)}
	}
	h.latency = Latency{}
}

// Refusals is the share of attempts that are refused, as a yardstick for a peer.
func (h *Health) Refusals() float64 { return h.refused }

// RefusesMore reports whether the address refuses clearly more than the given share.
func (h *Health) RefusesMore(than float64) bool { return h.refused > 2*than+0.1 }

// Gap is how many requests the origin must have had before the address gets
// another, or zero for none. n addresses share them, and the best refuses the
// given share. One that refuses clearly more has few requests in flight, and yet
// no room to spare: it gets between an even share and a quarter of that.
func (h *Health) Gap(n int, best float64) float64 {
	if !h.RefusesMore(best) {
		return 0
	}
	return float64(n) / (1 - 0.75*(h.refused-best))
}

// Latency is the recent time to a successful reply's head, or zero.
func (h *Health) Latency() time.Duration { return h.latency.Usual() }

// Likely is Latency for the quicker kind of reply, where there are long polls too.
func (h *Health) Likely() time.Duration { return h.latency.Likely() }

// Slower reports whether even the quickest of the address's last replies took
// twice as long as a peer's usually do. Long polls and outliers cannot cause
// that, and one quick reply ends it. A peer that refuses clearly more is no
// yardstick: its times are from before it began to.
func (h *Health) Slower(peer *Health) bool {
	usual := peer.Latency()
	return usual > 0 && h.latency.Quickest() > 2*usual+500*time.Microsecond && !peer.RefusesMore(h.refused)
}
