package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/tune"
)

// dialView is all that decides whether to dial one address now.
type dialView struct {
	now time.Time

	// Either waiters need conns, or else conns may be wanted ahead of any.
	waiters waiterDemand
	ahead   aheadDemand

	// These describe the address.
	pending, overdue int
	failures         int  // So many dials in a row have failed.
	hanging          bool // Its server accepts conns, and leaves their handshakes waiting.
	startedAt        time.Time

	// These describe the path.
	allPending    int
	lastStartedAt time.Time
	room          int // So many more conns fit within MaxConns.
	// fewDescriptors says that the process has next to none, and that the path
	// has conns to make do with.
	fewDescriptors bool
	// handshakeCPU is the cost of a dial, or zero if there are too few for it to
	// matter. cores is the most that the process could compute at once.
	handshakeCPU, rtt time.Duration
	cores             int
	// patience is how long callers wait, if some are giving up. Otherwise it is zero.
	patience time.Duration
	// In an overload, headroom is how many more requests may be in flight.
	overloaded bool
	headroom   int

	paused       bool // A storm allows no growth, but only so many replacements.
	replacements int
}

// waiterDemand describes the waiters of one lane.
type waiterDemand struct {
	count    int
	expected int           // So many dials for the lane are under way, and not overdue.
	perConn  int           // Each new conn will serve so many.
	resting  int           // So many conns will be free in a moment.
	since    time.Time     // The waiter that is next to get a dial came then.
	budget   time.Duration // Its deadline allows it so long, unless this is zero.
	// racing says that this waiter has an overdue dial, and that nothing shows
	// the address to be any quicker. racedAt is when that last led to a dial.
	racing  bool
	racedAt time.Time
}

// aheadDemand describes an address for which nobody waits.
type aheadDemand struct {
	// better says that it would take the place of the addresses in use, and equal
	// that it would join them.
	better, equal bool
	conns         int
	// used counts the addresses in use, and requests those of the last spreadSpan,
	// if they overlapped.
	used     int
	requests float64
	// missed counts the requests that went to a busier address for want of a conn.
	missed int
	// sound counts its multiplexed conns that need no replacement, if it has any
	// at all, and wanted says how many the path calls for.
	sound, wanted int
}

// dialPlan is how many dials to start now. If that is fewer than are wanted, hold
// says why, and wake is when that may pass by itself.
type dialPlan struct {
	dials int
	hold  hold
	wake  time.Time
}

type hold uint8

const (
	notHeld hold = iota
	holdResting
	holdRace
	holdHanging
	holdFailing
	holdDescriptors
	holdOverload
	holdStorm
	holdMaxConns
)

var holdNotes = [...]note{
	holdHanging:     {choice: "spaced out", reason: "earlier dials to the address still hang"},
	holdFailing:     {choice: "bounded", reason: "dials to the address keep failing"},
	holdDescriptors: {choice: "stopped", reason: "the process is short of file descriptors"},
	holdOverload:    {choice: "stopped", reason: "the CPU is overloaded, and more connections bring no more replies"},
	holdStorm:       {choice: "paced", reason: "more handshakes at once would make requests miss their deadlines"},
	holdMaxConns:    {choice: "stopped", reason: "MaxConnsPerHost is reached"},
}

const (
	// restWait is about as long as a poll takes, or the rest of a body that is on its way.
	restWait = 5 * time.Millisecond
	// mostPending bounds the sockets that a sudden outage can leave pending at an
	// address, and mostFailing those at one whose dials keep failing.
	mostPending, mostFailing = 1024, 64
	// One failed dial can be chance, and keepsFailing in a row are not.
	keepsFailing = 2
	// descriptorPause is how soon a shortage of descriptors is looked at again.
	descriptorPause = 100 * time.Millisecond
	// In an overload a dial every probeEvery shows whether set-ups still queue.
	probeEvery = 250 * time.Millisecond
	// While a storm pauses growth, a dial every growEvery shows when that can end.
	growEvery = 20 * time.Millisecond
	// While callers are giving up, the handshakes under way may take one part in stormShare of the
	// callers' patience, and leastWindow of them keep both ends busy in any case.
	stormShare, leastWindow = 8, 4
	// spreadSpan is the time over which requests are counted. Each requestsPerAddress
	// of them keep one more address warm, so a trickle to a CDN stays on one conn.
	spreadSpan, requestsPerAddress = 5 * time.Second, 25
)

// planDials has every reason to dial, and every brake on it. With no brake on,
// each waiter that no dial under way will serve gets one, as in net/http.
func planDials(v *dialView) dialPlan {
	plan := dialPlan{dials: v.ahead.dials(v.pending - v.overdue)}
	limit := func(most int, why hold, until time.Time) {
		most = max(most, 0)
		if most < plan.dials {
			plan = dialPlan{most, why, until}
		}
	}
	// spaced allows up to most dials, and beyond that one for each gap.
	spaced := func(most int, why hold, last time.Time, gap time.Duration) {
		if next := last.Add(gap); v.now.Before(next) {
			limit(most, why, next)
		} else {
			limit(max(most, 1), why, v.now.Add(gap))
		}
	}

	if w := &v.waiters; w.count > 0 {
		plan.dials = max((w.count+w.perConn-1)/w.perConn-w.expected, 0)
		if until := w.since.Add(restWait); v.now.Before(until) {
			limit(plan.dials-w.resting, holdResting, until)
		}
		if w.racing {
			spaced(0, holdRace, w.racedAt, stagger)
		}
	}
	if v.hanging {
		spaced(0, holdHanging, v.startedAt, tune.Doubled(stagger, v.overdue-1, 2*stagger))
	}
	if v.failures >= keepsFailing {
		limit(mostFailing-v.pending, holdFailing, time.Time{})
	}
	if v.overdue > 0 {
		limit(mostPending-v.pending, holdHanging, time.Time{})
	}
	if v.fewDescriptors {
		limit(0, holdDescriptors, v.now.Add(descriptorPause))
	}
	if v.overloaded {
		spaced(v.headroom-v.allPending, holdOverload, v.lastStartedAt, probeEvery)
	}
	if v.paused {
		spaced(v.replacements, holdStorm, v.lastStartedAt, growEvery)
	}
	// Handshakes share the CPU with each other and with requests, so too many at
	// once make all of them late. They may take half of a waiter's time, or a small
	// part of it once requests are timing out.
	cpu := v.waiters.budget / 2 * time.Duration(v.cores)
	if v.patience > 0 {
		cpu = v.patience / stormShare
	}
	if v.handshakeCPU > 0 && cpu > 0 {
		// A distant origin gets as many as keep a core busy, and dials that are
		// slow for any other reason still get a share of one.
		window := max(int(max(cpu, 2*v.rtt)/v.handshakeCPU), leastWindow)
		spaced(window-v.allPending, holdStorm, v.lastStartedAt, stormShare*v.handshakeCPU)
	}
	limit(v.room, holdMaxConns, time.Time{})
	return plan
}

// dials is how many conns the address should get, beside those that are expected.
func (d *aheadDemand) dials(expected int) int {
	switch {
	case !d.better && !d.equal:
		return 0
	case d.conns > 0:
		return max(max(d.wanted-d.sound, d.missed)-expected, 0)
	case expected == 0 && (d.better || d.used <= int(d.requests/requestsPerAddress)):
		return 1
	}
	return 0
}
