package tune

import "time"

// Overload finds out that an origin is offered more than the CPU at either end
// can serve, and then limits the requests in flight. Without a limit each one
// would get a conn, all would queue for the CPU, and all would be late.
//
// It works in periods. It starts only on proof: many deadlines are missed,
// set-ups queue although they run no handler, and more requests in flight have
// stopped bringing more replies. It then moves the limit a step each period, and
// lets go if that only costs replies.
type Overload struct {
	limit int
	// costly counts the steps since replies were last quick that only changed their
	// rate. After two the limit lets go, and is not tried again for some periods.
	costly, resting int
	step            int // The last step went up if this is positive, and down if negative.

	start        time.Time // The period began then. It is zero if there is none.
	period, last period
	heldBack     bool // A request waited for the limit in this period.

	// These sum up the requests that were given up, and fade with each period.
	waitedFor time.Duration
	gaveUp    float64

	// Set-ups now spend excess on top of their round trips, and have spent as
	// little as leastExcess, which a slow callback or a far proxy explains.
	excess      Median
	leastExcess WindowedMin
}

// period is what happened in one period.
type period struct {
	length       time.Duration
	arrived      int
	good, missed int
	replyTime    time.Duration // This is the sum for the good ones.
	mostInFlight int
}

func (p *period) rate() float64        { return float64(p.good) / max(p.length, 1).Seconds() }
func (p *period) reply() time.Duration { return p.replyTime / time.Duration(max(p.good, 1)) }

const (
	// So few requests in flight cannot be what congests either end.
	leastLimit = 32
	// leastPeriod holds enough replies to compare rates at a few thousand a second.
	leastPeriod = 100 * time.Millisecond
	// Less lag than leastLag is the noise of a scheduler that is not busy.
	leastLag = time.Millisecond
	// Set-ups queue once they lag by one part in lagShare of the patience (lab scenario storm),
	// and stall at one part in stallShare (lab scenario chain-deadline).
	lagShare, stallShare = 24, 4
	// Replies are slow when they take one part in replyShare of the callers'
	// patience. A stall of either end then makes many of them late (lab scenario overload).
	replyShare = 5
	// A trial takes some four periods, so with restPeriods between them a false
	// alarm costs a few percent of the replies.
	restPeriods = 30
)

// SetUp records the time that a new conn took, beyond its round trips.
func (o *Overload) SetUp(now time.Time, excess time.Duration) {
	o.excess.Add(excess)
	o.leastExcess.Add(now, excess)
}

// Arrived records a request that wants a conn.
func (o *Overload) Arrived() { o.period.arrived++ }

// Replied records a reply that came in time, with so many requests in flight.
func (o *Overload) Replied(took time.Duration, inFlight int) {
	o.period.good++
	o.period.replyTime += took
	o.period.mostInFlight = max(o.period.mostInFlight, inFlight)
}

// GaveUp records a request whose caller left after so long, with so many in flight.
func (o *Overload) GaveUp(now time.Time, after time.Duration, inFlight int) {
	if o.start.IsZero() {
		o.start, o.period, o.waitedFor, o.gaveUp = now, period{}, 0, 0
	}
	o.Shed(after)
	o.period.mostInFlight = max(o.period.mostInFlight, inFlight)
}

// Shed records a request that was failed because it had no chance, and that would
// have waited so long. Those that are given up would alone make callers seem less
// patient than they are, since they are the ones that came with least time.
func (o *Overload) Shed(patience time.Duration) {
	o.waitedFor += patience
	o.gaveUp++
	o.period.missed++
}

// HeldBack records that the limit made a request wait.
func (o *Overload) HeldBack() { o.heldBack = true }

// Limit is how many requests may be in flight, or zero for any number.
func (o *Overload) Limit() int { return o.limit }

// Patience is how long the callers that gave up lately had waited.
func (o *Overload) Patience() time.Duration {
	return time.Duration(float64(o.waitedFor) / max(o.gaveUp, 1))
}

// SetUpsQueue reports whether set-ups, which run no handler, now take a real part of
// the callers' patience longer than they have been seen to.
func (o *Overload) SetUpsQueue() bool { return o.setUpsLag(lagShare) }

// SetUpsStall reports whether they lag so much that a shortage of CPU can be why
// requests are late. A smaller lag is also seen at a server that is short of workers.
func (o *Overload) SetUpsStall() bool { return o.setUpsLag(stallShare) }

func (o *Overload) setUpsLag(parts time.Duration) bool {
	return o.gaveUp > 0 && o.excess.Value()-o.leastExcess.Value() > max(leastLag, o.Patience()/parts)
}

// Review ends the period if it is over.
func (o *Overload) Review(now time.Time) {
	if o.start.IsZero() {
		return
	}
	p, patience := &o.period, o.Patience()
	length := max(leastPeriod, 2*patience)
	p.length = now.Sub(o.start)
	if p.length < length {
		return
	}
	queueing, harm := o.excess.Value() > p.reply()/8, p.missed > p.good/3
	slow := p.reply() > patience/replyShare || p.good == 0
	switch {
	case p.missed == 0 || p.length > 8*length:
		o.limit, o.last, o.start = 0, period{}, time.Time{}
		return
	case o.limit > 0 && !o.heldBack && (!harm || !queueing):
		o.limit = 0
	case o.resting > 0:
		o.resting--
	case o.limit > 0:
		o.move(slow, queueing, patience)
	case o.excess.Value()-o.leastExcess.Value() > max(leastLag, p.reply()/8) && slow && harm && p.mostInFlight >= 2*leastLimit && o.saturated():
		o.limit, o.step, o.costly = p.mostInFlight, 0, 0
	}
	o.start, o.last, o.period, o.heldBack = now, *p, period{}, false
	if o.gaveUp >= 2 {
		o.waitedFor, o.gaveUp = o.waitedFor/2, o.gaveUp/2
	}
}

// saturated reports whether the requests in flight have grown, and replies by less
// than half as much. If most requests fail, it is enough that replies do not grow.
// The lull after a burst looks the same, but that fewer come than are answered.
func (o *Overload) saturated() bool {
	now, last := &o.period, &o.last
	growth := float64(now.mostInFlight)/float64(max(last.mostInFlight, 1)) - 1
	if now.missed > now.good {
		growth = max(growth, 0.2)
	}
	return now.arrived > now.good && last.mostInFlight > 0 && growth >= 0.2 && now.rate() <= last.rate()*(1+growth/2)
}

// move raises the limit while replies leave deadlines plenty of room, while set-ups
// do not queue, or while the rate of replies follows the limit and their time does
// not. It rises by steps, since a leap would bring the overload back. Otherwise it
// lowers the limit, the more the later the replies are.
func (o *Overload) move(slow, queueing bool, patience time.Duration) {
	rate, reply := o.period.rate()/max(o.last.rate(), 1), o.period.reply()
	follows := (o.step > 0 && rate > 1.05 || o.step < 0 && rate < 0.95) && reply > 0 && (reply-o.last.reply()).Abs() < reply/16
	if !slow {
		o.costly = 0
	} else if follows {
		o.costly++
	}
	switch {
	case o.costly == 2:
		o.limit, o.resting = 0, restPeriods
	case follows || slow && !queueing:
		o.limit, o.step = o.limit*5/4, 1
	case !slow || o.limit == leastLimit:
		o.limit, o.step = o.limit*9/8, 1
	case reply > 2*patience/replyShare || reply == 0:
		o.limit, o.step = max(o.limit/2, leastLimit), -1
	default:
		o.limit, o.step = max(o.limit*5/6, leastLimit), -1
	}
}
