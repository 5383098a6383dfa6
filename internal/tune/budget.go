package tune

import "time"

// Budget allows extra work in proportion to requests. Its zero value holds the
// reserve of whichever Allowance it is used with.
type Budget struct{ spent float64 } // It is negative above the reserve.

// Allowance is the terms of a Budget.
type Allowance struct {
	Share   float64 // Each request earns this much.
	Reserve float64 // This much is there from the start.
	Most    float64 // No more than this can be saved up.
}

var (
	// Retries keeps what a failing server sees under 1.25 times the offered
	// load, from a thousand requests on.
	Retries = Allowance{Share: 0.2, Reserve: 10, Most: 40}
	// Hedges keeps the extra load under a tenth.
	Hedges = Allowance{Share: 0.095, Reserve: 2, Most: 20}
	// Nudges allows one PING a request. A server whose own time varies by
	// twice the RTT makes about that many fall due.
	Nudges = Allowance{Share: 1, Reserve: 10, Most: 100}
)

// Earn credits one request. Savings may reach exposed too, which is how many
// requests one restart or one lost conn could fail at once.
func (b *Budget) Earn(a Allowance, exposed int) {
	if most := max(a.Most, float64(exposed)); a.Reserve-b.spent < most {
		b.spent -= a.Share
	} else if a.Reserve-b.spent > most+1 {
		b.spent += a.Share
	}
}

// Left reports whether Spend would succeed.
func (b *Budget) Left(a Allowance) bool { return a.Reserve-b.spent >= 1 }

// Spend takes one unit, if there is one.
func (b *Budget) Spend(a Allowance) bool {
	if !b.Left(a) {
		return false
	}
	b.spent++
	return true
}

// HedgeDelay is how long a request waits before it is sent a second time, or
// zero if too little is known. It lies a little beyond the 85th percentile:
// past the bulk of the replies, so that a tight distribution is hardly hedged,
// and ahead of a tail that the budget could cover.
func HedgeDelay(replies *Recent) time.Duration {
	usual := replies.Quantile(0.85)
	if usual == 0 {
		return 0
	}
	return usual + max(usual/5, time.Millisecond)
}
