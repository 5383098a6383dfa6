package tune

import "time"

// Load is what is known of an address when one is chosen.
type Load struct {
	InFlight int
	Latency  time.Duration // zero if unknown
}

// Slower reports whether a's latency exceeds b's by more than noise. Equal
// replicas so share evenly, whatever their last few replies took.
func Slower(a, b time.Duration) bool {
	return b > 0 && a > 2*b+500*time.Microsecond
}

// Lighter reports whether a request would be served sooner at a than at b.
func Lighter(a, b Load) bool {
	if !Slower(a.Latency, b.Latency) && !Slower(b.Latency, a.Latency) {
		return a.InFlight < b.InFlight
	}
	// Replicas serve many requests at once, so each one in flight is taken to
	// add only a quarter to the time of the next.
	return time.Duration(a.InFlight+4)*a.Latency < time.Duration(b.InFlight+4)*b.Latency
}

// Forgotten reports whether an address that has lost every choice is owed a
// request, to learn whether it is still slow. One in 400 stays out of the p99.
func Forgotten(idle time.Duration, passedOver uint64) bool {
	return idle > 250*time.Millisecond && passedOver >= 400 || idle > 30*time.Second
}

// SpreadSpan is the time over which Spread wants requests counted.
const SpreadSpan = 5 * time.Second

// Spread is how many addresses so many requests can keep warm: one for each
// five a second. A slow trickle to a CDN so stays on one conn.
func Spread(requests float64) int { return 1 + int(requests/25) }

// Full reports whether a preferred address is working at its limit.
func Full(l Load, best time.Duration) bool {
	return l.InFlight > 1 && best > 0 && l.Latency > 4*best+5*time.Millisecond
}
