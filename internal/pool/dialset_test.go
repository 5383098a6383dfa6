package pool

import (
	"testing"
	"time"
)

func TestDialIsOverdueAfterThreeTimesTheUsual(t *testing.T) {
	var s dialSet
	a := new(address)
	first, second := &dialing{addr: a}, &dialing{addr: a}
	s.add(first, epoch)
	s.add(second, epoch.Add(ms))
	expect(t, "with none timed", s.dueAt(), epoch.Add(stagger))
	s.setup.Add(time.Second)
	expect(t, "where they take a second", s.dueAt(), epoch.Add(3*time.Second))

	expect(t, "the first to be overdue", s.markOverdue(), first)
	expect(t, "still expected", s.expected[general], 1)
	expect(t, "at the address", a.dials, addressDials{pending: 2, overdue: 1, startedAt: epoch.Add(ms)})
	s.end(first, epoch)
	s.end(second, epoch)
	expect(t, "left", s.len()+s.expected[general]+a.dials.pending+a.dials.overdue, 0)
	expect(t, "due", s.dueAt(), time.Time{})
}
