package pool

import (
	"context"
	"testing"
	"time"
)

var epoch = time.Unix(1e9, 0)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// until is a context with a deadline that no clock watches.
type until struct {
	context.Context
	deadline time.Time
}

func (u until) Deadline() (time.Time, bool) { return u.deadline, !u.deadline.IsZero() }

// join adds a waiter that came so long after epoch, and has so much time.
func join(q *waitQueue, after, budget time.Duration) *waiter {
	ctx := until{Context: context.Background()}
	if budget > 0 {
		ctx.deadline = epoch.Add(after + budget)
	}
	return q.add(ctx, Want{}, general, epoch.Add(after))
}

func turn(q *waitQueue, at time.Duration, overloaded bool) *waiter {
	w, _ := q.next(general, epoch.Add(at), overloaded)
	return w
}

func TestQueueIsServedInOrderExceptInAnOverload(t *testing.T) {
	var q waitQueue
	patient, first, second := join(&q, 0, 0), join(&q, ms, 100*ms), join(&q, 2*ms, 100*ms)
	expect(t, "a waiter with no deadline, in an overload", turn(&q, 90*ms, true), patient)
	q.remove(patient)
	expect(t, "after a long wait", turn(&q, 90*ms, false), first)
	expect(t, "in an overload", turn(&q, 3*ms, true), second)
	expect(t, "waiters", q.len, 2)
}

func TestWaiterIsTooLateOnlyOnceDeadlinesAreMissed(t *testing.T) {
	var q waitQueue
	w := join(&q, 0, 100*ms)
	expect(t, "with no deadline missed", q.tooLate(epoch.Add(90*ms), 20*ms, false), nil)
	expect(t, "once it has expired", q.tooLate(epoch.Add(100*ms), 20*ms, false), w)
	expect(t, "in an overload", q.tooLate(epoch.Add(26*ms), ms, true), w)
	q.missedAt = epoch
	expect(t, "with time for a reply", q.tooLate(epoch.Add(60*ms), 20*ms, false), nil)
	expect(t, "with none", q.tooLate(epoch.Add(90*ms), 20*ms, false), w)
	expect(t, "before it has waited long", q.tooLate(epoch.Add(10*ms), time.Second, false), nil)
}

func TestNewcomerIsSuperfluousOnlyWhileItsLikeAreShed(t *testing.T) {
	var q waitQueue
	const enough = 2
	superfluous := func(after, budget time.Duration) bool {
		w := join(&q, after, budget)
		defer q.remove(w)
		return q.superfluous(w, enough)
	}
	join(&q, 0, 100*ms)
	second := join(&q, 0, 100*ms)
	expect(t, "before any is shed", superfluous(ms, 100*ms), false)
	q.shedAt, q.shedBudget = epoch, 100*ms
	expect(t, "just after one was", superfluous(ms, 100*ms), true)
	expect(t, "with much more time", superfluous(ms, time.Second), false)
	expect(t, "with no deadline", superfluous(ms, 0), false)
	expect(t, "long after", superfluous(60*ms, 100*ms), false)
	q.remove(second)
	expect(t, "when few wait", superfluous(ms, 100*ms), false)
}

func TestWaiterThatIsPassedOverComesLast(t *testing.T) {
	var q waitQueue
	late, other := join(&q, 0, 100*ms), join(&q, 50*ms, time.Second)
	q.passOver(late)
	expect(t, "the next turn", turn(&q, 90*ms, false), other)
	expect(t, "the next dial", q.undialled[general].oldest(), other)
	expect(t, "if its deadline has ended nothing", turn(&q, 100*ms+lapse, false), late)
	q.remove(other)
	expect(t, "with nobody else", turn(&q, 90*ms, false), late)
	expect(t, "as it expires", turn(&q, 100*ms, false), nil)
}

func TestDialOutlivesItsWaiterAndNeverPassesToTheNext(t *testing.T) {
	var q waitQueue
	var dials dialSet
	w := join(&q, 0, 0)
	d := &dialing{addr: new(address), owner: w}
	w.dials = append(w.dials, d)
	dials.add(d, epoch)
	q.remove(w)
	q.recycle(w)
	expect(t, "the waiter is reused", join(&q, ms, 0), w)
	expect(t, "the dial's owner", dials.end(d, epoch), nil)
}
