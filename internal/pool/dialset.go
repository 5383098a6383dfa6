package pool

import (
	"context"
	"net/http/httptrace"
	"reflect"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// dialing is one set-up. It belongs to the pool, and outlives the request that
// caused it.
type dialing struct {
	addr     *address
	lane     lane
	probe    bool // It is to find out whether the address works, so no waiter counts on it.
	order    dial.Order
	ctx      *dial.Context
	identity int64 // This was the pool's count of rotations at its start.

	// The origin's lock guards the rest.
	owner   *waiter // It was made for this waiter. It is nil once that waits no more.
	steps   steps
	inSet   node[dialing]
	overdue bool
	endedAt time.Time
	err     error
	cause   exchange.Cause
}

// addressDials is the part of a dial set that leads to one address.
type addressDials struct {
	pending   int
	overdue   int  // These are among the pending.
	accepted  bool // The last to become overdue had got as far as its handshake.
	startedAt time.Time
}

// dialSet holds a path's dials under way, in the order of their starting.
type dialSet struct {
	// An overdue dial goes on, since a lost SYN is only sent again after a
	// second. But nobody counts on it any more.
	timely, overdue list[dialing]
	expected        [lanes]int // This counts the timely ones.

	setup     tune.Median      // Successful set-ups take so long.
	quickest  tune.WindowedMin // They take so long if nothing holds them up.
	startedAt time.Time
	racedAt   time.Time          // A waiter last got a second dial on mere suspicion then.
	starvedAt time.Time          // A dial last failed for want of a descriptor then.
	failed    tune.Expiring[int] // So many waiters' dials have just failed in a row.
	givenUp   int                // So many overdue dials were ended to make room, since one succeeded.
}

// failedLife is longer than a refusal takes to come back.
const failedLife = time.Second

// stagger is RFC 8305's delay before another address is tried.
const stagger = 250 * time.Millisecond

func (s *dialSet) len() int { return s.timely.len + s.overdue.len }

func (s *dialSet) all() []*dialing { return append(s.timely.values(), s.overdue.values()...) }

func (s *dialSet) add(d *dialing, now time.Time) {
	d.steps[Connect], d.addr.dials.startedAt, s.startedAt = now, now, now
	s.timely.push(&d.inSet, d)
	s.expect(d, 1)
	d.addr.dials.pending++
}

func (s *dialSet) expect(d *dialing, n int) {
	if !d.probe {
		s.expected[d.lane] += n
	}
}

// dueAt is when the oldest timely dial becomes overdue, or zero if there is none.
func (s *dialSet) dueAt() time.Time {
	if d := s.timely.oldest(); d != nil {
		return d.steps[Connect].Add(max(stagger, 3*s.setup.Value()))
	}
	return time.Time{}
}

// markOverdue stops counting on the oldest timely dial, and returns it.
func (s *dialSet) markOverdue() *dialing {
	d := s.timely.oldest()
	d.overdue = true
	s.overdue.push(&d.inSet, d)
	s.expect(d, -1)
	d.addr.dials.overdue++
	d.addr.dials.accepted = !d.steps[TLS].IsZero()
	return d
}

// end forgets a dial, and returns the waiter that it was made for, or nil.
func (s *dialSet) end(d *dialing, now time.Time) *waiter {
	if d.overdue {
		d.addr.dials.overdue--
	} else {
		s.expect(d, -1)
	}
	d.addr.dials.pending--
	d.inSet.unlink()
	w := d.owner
	d.owner, d.endedAt = nil, now
	if w != nil {
		w.dials = remove(w.dials, d)
	}
	return w
}

// detach gives a context with the values of ctx, but a time limit of its own.
func detach(ctx context.Context, from time.Time, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx = context.WithoutCancel(ctx)
	if timeout > 0 {
		return context.WithDeadline(ctx, from.Add(timeout))
	}
	return context.WithCancel(ctx)
}

// untraced has the values of a request's context, but none of its trace hooks,
// for work that the request set off and does not wait for.
type untraced struct{ context.Context }

func (u untraced) Value(key any) any {
	v := u.Context.Value(key)
	if _, ok := v.(*httptrace.ClientTrace); ok || v != nil && reflect.TypeOf(v).String() == "*nettrace.Trace" {
		return nil
	}
	return v
}
