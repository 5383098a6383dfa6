package pool

import (
	"context"
	"slices"
	"time"
)

// lane is a kind of conn that a request can wait for.
type lane uint8

const (
	general   lane = iota // These conns speak the best protocol that the server selects.
	bulkHTTP1             // These are for a body that a window would throttle.
	bulkHTTP2             // These are multiplexed, but carry one body at a time.
	private               // Such a conn comes straight from the waiter's own dial, and is general afterwards.
	undecided             // A large body waits here until the server's window is known.
	placed                // A choosy request waits here for a general conn at one address.
	lanes

	// Conns belong to the lanes below connLanes.
	connLanes = private
)

// waiter is a request without a conn. Whoever takes it off the queue sets lease
// or err and signals ready, unless that is the request itself.
type waiter struct {
	ctx      context.Context
	want     Want
	since    time.Time
	deadline time.Time     // It is zero if there is none.
	budget   time.Duration // This is the time from since to deadline.
	ready    chan struct{}
	lease    Lease
	err      error

	lane            lane
	inLine, forDial node[waiter]
	at              *address // It waits there in the placed lane, once that is known.
	version         uint64   // at was last reconsidered under this version of the addresses.
	atAddress       node[waiter]

	dials       []*dialing        // These were made for it, and are under way.
	failedAt    map[*address]bool // Its own dials to these have failed.
	failure     *dialing          // This was the first of them.
	lookedAgain bool
}

func (w *waiter) queued() bool { return w.inLine.in != nil }

func (w *waiter) expired(now time.Time) bool { return !w.deadline.IsZero() && !now.Before(w.deadline) }

// spent reports whether the wait has taken over one in so many parts of the request's time.
func (w *waiter) spent(now time.Time, parts time.Duration) bool {
	return w.budget > 0 && now.Sub(w.since) > w.budget/parts
}

// tried reports whether the waiter has dialled a.
func (w *waiter) tried(a *address) bool {
	return w.failedAt[a] || slices.ContainsFunc(w.dials, func(d *dialing) bool { return d.addr == a })
}

// waitQueue holds an origin's waiters, and decides their order. That is the
// order of their coming, except for those that have no time left for a reply and
// in an overload.
type waitQueue struct {
	len   int
	lines [lanes]list[waiter]
	// late has the waiters of the general lane that have lost their turn. They
	// are served when nobody else waits.
	late list[waiter]

	// A waiter is in at most one of these. It needs its first dial, it could use
	// a dial to another address, or it has tried them all and waits for a lookup.
	undialled, redial [lanes]list[waiter]
	exhausted         list[waiter]
	// places has the addresses at which placed waiters wait. One that has been given
	// an address needs its dial from that address's line, and not from those above.
	places list[address]

	missedAt time.Time // A request last missed its deadline through waiting then.
	spare    []*waiter

	// A waiter with this budget was last shed after waiting in vain then.
	shedAt     time.Time
	shedBudget time.Duration
}

const (
	// A deadline that has ended nothing after lapse is not one: some detached
	// contexts still report that of the context that they were made from.
	lapse = 250 * time.Millisecond
	// missLife is how long a missed deadline shows that the queue is too long.
	missLife = time.Second
	// spareWaiters are kept for reuse. In an overload most requests only wait,
	// and what that costs is taken from the others.
	spareWaiters = 256
)

// add puts a request at the end of a lane.
func (q *waitQueue) add(ctx context.Context, want Want, l lane, now time.Time) *waiter {
	var w *waiter
	if last := len(q.spare) - 1; last >= 0 {
		w, q.spare = q.spare[last], q.spare[:last]
	} else {
		w = &waiter{ready: make(chan struct{}, 1)}
	}
	w.ctx, w.want, w.since = ctx, want, now
	if deadline, ok := ctx.Deadline(); ok && now.Sub(deadline) < lapse {
		w.deadline, w.budget = deadline, deadline.Sub(now)
	}
	q.len++
	q.move(w, l)
	return w
}

// move puts a waiter at the end of another lane, in which it has no dial.
func (q *waitQueue) move(w *waiter, l lane) {
	w.disown()
	w.atAddress.unlink()
	w.lane, w.at = l, nil
	q.lines[l].push(&w.inLine, w)
	q.undialled[w.dialLane()].push(&w.forDial, w)
}

// dialLane is the lane of the waiter's dials. It is a general conn that tells
// the server's window.
func (w *waiter) dialLane() lane {
	if w.lane == undecided {
		return general
	}
	return w.lane
}

func (w *waiter) disown() {
	for _, d := range w.dials {
		d.owner = nil
	}
	w.dials = nil
}

// remove ends a wait.
func (q *waitQueue) remove(w *waiter) {
	w.inLine.unlink()
	w.forDial.unlink()
	w.atAddress.unlink()
	w.disown()
	q.len--
}

// recycle takes back a waiter whose request has read its result.
func (q *waitQueue) recycle(w *waiter) {
	if len(w.ready) == 0 && len(q.spare) < spareWaiters {
		*w = waiter{ready: w.ready}
		q.spare = append(q.spare, w)
	}
}

// waiting counts the waiters of a lane.
func (q *waitQueue) waiting(l lane) int {
	if l == general {
		return q.lines[l].len + q.late.len
	}
	return q.lines[l].len
}

// all is a copy of every waiter.
func (q *waitQueue) all() []*waiter {
	all := q.late.values()
	for l := range q.lines {
		all = append(all, q.lines[l].values()...)
	}
	return all
}

// some is any waiter, or nil.
func (q *waitQueue) some() *waiter {
	for l := range q.lines {
		if w := q.lines[l].oldest(); w != nil {
			return w
		}
	}
	return q.late.oldest()
}

// tooLate is the oldest general waiter if a conn would be wasted on it, or nil.
// reply is how long replies take. That counts only once deadlines are being
// missed, because a long wait may still fit. In an overload of the CPU every step
// of a request is slow, so it needs most of its time.
func (q *waitQueue) tooLate(now time.Time, reply time.Duration, overloaded bool) *waiter {
	w := q.lines[general].oldest()
	switch {
	case w == nil:
	case w.expired(now), overloaded && w.spent(now, 4):
		return w
	case w.spent(now, 2) && now.Sub(q.missedAt) < missLife && w.deadline.Sub(now) < reply+reply/2:
		return w
	}
	return nil
}

// superfluous reports whether a newcomer could only be served in place of another:
// waiters about as patient are being shed, and enough remain to keep the conns busy.
// Failing it at once costs a fraction of the CPU that a wait does.
func (q *waitQueue) superfluous(w *waiter, enough int) bool {
	return w.lane == general && q.lines[general].len > enough &&
		w.budget > 0 && w.budget <= 2*q.shedBudget && w.since.Sub(q.shedAt) < q.shedBudget/2
}

// passOver lets the waiters behind w go first.
func (q *waitQueue) passOver(w *waiter) {
	q.late.push(&w.inLine, w)
	if line := w.forDial.in; line != nil {
		line.push(&w.forDial, w)
	}
}

// mayTake reports whether w may have a conn of a lane out of turn. One that has
// been passed over may not, while another waits.
func (q *waitQueue) mayTake(w *waiter, l lane) bool {
	return w.lane == l && (w.inLine.in != &q.late || q.lines[l].len == 0)
}

// next is the waiter whose turn it is, or nil. In an overload that is the newest,
// which has the best chance, unless the oldest is of a more patient kind and would
// starve. One whose deadline has passed is about to leave, and gets a turn only if
// it has not done so by again.
func (q *waitQueue) next(l lane, now time.Time, overloaded bool) (w *waiter, again time.Time) {
	w = q.lines[l].oldest()
	if newest := q.lines[l].newest(); overloaded && l == general && w != nil && !w.deadline.IsZero() && !w.deadline.After(newest.deadline) {
		w = newest
	}
	if l != general || q.late.len == 0 {
		return w, again
	}
	oldest, newest := q.late.oldest(), q.late.newest()
	again = oldest.deadline.Add(lapse)
	switch {
	case !now.Before(again):
		return oldest, time.Time{}
	case w == nil && !newest.expired(now):
		w = newest
	}
	return w, again
}
