package pool

import (
	"math/rand/v2"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// Whatever happens to conns, the set's counts are those of the conns themselves.
func TestConnSetKeepsItsCounts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s connSet
	var all []*Conn
	a := new(address)
	for step := range 5000 {
		if step%20 == 0 {
			all = append(all, &Conn{addr: a, shared: random.IntN(2) == 0, abandoned: exchange.Abandoned(random.IntN(2))})
			s.add(all[len(all)-1], epoch, 0)
		}
		c := all[max(len(all)-1-random.IntN(5), 0)]
		switch move := random.IntN(12); {
		case move < 4 && (c.state == idle || c.state == busy && c.shared):
			s.grant(c, epoch)
		case move < 7 && c.inFlight > 0:
			s.release(c, epoch)
		case move == 7 && c.state == busy && !c.shared:
			s.enter(c, salvaging, epoch)
		case move == 8 && c.state == idle && !c.shared:
			s.enter(c, polling, epoch)
		case move == 9 && c.state == polling:
			s.enter(c, idle, epoch)
		case move == 10:
			s.retire(c, exchange.MaxAge)
		case move == 11 && c.state != closed:
			s.remove(c, exchange.Broken)
		}

		type counts struct{ open, idle, listed, inFlight, salvaging, resting, draining int }
		var want counts
		add := func(n *int, yes bool) {
			if yes {
				*n++
			}
		}
		for _, c := range all {
			want.inFlight += c.inFlight
			add(&want.open, c.state != closed)
			add(&want.idle, c.state == idle)
			add(&want.listed, !c.shared && (c.state == idle || c.state == polling))
			add(&want.salvaging, c.state == salvaging)
			add(&want.resting, c.state == polling || c.state == salvaging && c.abandoned == exchange.InBody)
			add(&want.draining, c.shared && c.retireReason != 0 && c.state != closed)
		}
		got := counts{s.all.len, s.idle, a.conns.idle[general].len, s.inFlight, s.salvages.len, s.resting, s.draining}
		if got != want || a.conns.total != want.open || a.conns.inFlight != want.inFlight {
			t.Fatalf("step %d: %+v and %+v, want %+v", step, got, a.conns, want)
		}
	}
}

func TestPollChangesNeitherAConnsPlaceNorItsAge(t *testing.T) {
	var s connSet
	a := new(address)
	older, newer := &Conn{addr: a, reused: true}, &Conn{addr: a}
	s.add(older, epoch, 0)
	s.add(newer, epoch, 0)
	s.enter(older, polling, epoch.Add(time.Minute))
	s.enter(older, idle, epoch.Add(time.Minute))
	expect(t, "the conn to use next", a.conns.idle[general].newest(), newer)
	expect(t, "expiry", older.expiry(epoch.Add(90*time.Second), 90*time.Second), exchange.IdleTimeout)
}
