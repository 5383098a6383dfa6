package pool

import (
	"errors"
	"net/netip"
	"testing"
	"time"
)

// fleet is an address set, and the effects that it is handed.
type fleet struct {
	addressSet
	fx effects
}

// newFleet lists the addresses, each with one conn.
func newFleet(ips ...string) *fleet {
	f := &fleet{fx: effects{now: epoch}}
	f.list(ips...)
	for _, a := range f.all {
		a.conns.total, a.conns.general = 1, 1
	}
	f.pass(0)
	return f
}

func (f *fleet) list(ips ...string) {
	var listed []netip.AddrPort
	for _, ip := range ips {
		listed = append(listed, netip.AddrPortFrom(netip.MustParseAddr(ip), 443))
	}
	f.relist(&f.fx, listed, nil)
}

func (f *fleet) pass(d time.Duration) {
	f.fx.now, f.stale = f.fx.now.Add(d), true
	f.review(&f.fx)
}

// attempts sends so many to a, one after the other, each with the same end.
func (f *fleet) attempts(n int, a *address, end evidence) (deadSince time.Time) {
	for range n {
		f.used(a, f.fx.now)
		f.fx.now = f.fx.now.Add(end.took)
		f.reported(a, false)
		deadSince = f.observe(&f.fx, a, end)
		f.update(f.fx.now)
	}
	return deadSince
}

func reply(status int, took time.Duration) evidence {
	return evidence{kind: replied, status: status, took: took}
}

var refusal = evidence{kind: dialFailed, err: errors.New("refused")}

func TestEjectionsLengthenAndTheReturnIsOnTrial(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	bad := f.all[0]
	f.attempts(5, bad, reply(502, 0))
	expect(t, "after five errors", bad.state, ejected)
	expect(t, "choices", len(f.choices), 1)
	f.pass(time.Second)
	expect(t, "a second later", bad.state, returning)
	bad.conns.inFlight = 1
	expect(t, "barred while its trial is under way", f.barred(bad, f.fx.now), true)
	bad.conns.inFlight = 0
	f.attempts(1, bad, reply(502, 0))
	f.pass(time.Second)
	expect(t, "a second after it failed its trial", bad.state, ejected)
	f.pass(time.Second)
	f.attempts(1, bad, reply(200, ms))
	expect(t, "after it passed the next", bad.state, healthy)
}

func TestFailingRequestsEjectAtMostHalf(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4")
	f.overlapAt = f.fx.now
	for _, a := range f.all {
		f.attempts(20, a, evidence{kind: lost})
	}
	expect(t, "choices", len(f.choices), 2)
}

func TestErrorsThatOutrunTheRepliesOfABurstEjectNobody(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	a := f.all[0]
	a.heads, a.conns.inFlight = 50, 50
	f.attempts(10, a, evidence{kind: lost})
	expect(t, "state", a.state, healthy)
}

func TestTimeoutsEjectOnlyAnAddressThatAnswersNothing(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	busy := f.all[0]
	f.attempts(1, busy, reply(200, time.Second))
	for range 20 {
		f.observe(&f.fx, busy, evidence{kind: timedOut, took: time.Second / 2})
	}
	expect(t, "while it answers others", busy.state, healthy)
	f.attempts(200, f.all[1], reply(200, ms))
	f.fx.now = f.fx.now.Add(time.Minute)
	from := f.fx.now
	expect(t, "its idle conns are dead", f.attempts(5, busy, evidence{kind: timedOut, took: time.Second}), from)
	expect(t, "once it does not", busy.state, ejected)
}

func TestFailedDialEjectsOnlyAnAddressWithoutConns(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	a := f.all[0]
	f.observe(&f.fx, a, refusal)
	expect(t, "with a conn", a.state, healthy)
	expect(t, "the next dial", f.target(f.fx.now, new(waiter), false), f.all[1])
	a.conns = addressConns{}
	f.observe(&f.fx, a, refusal)
	expect(t, "without", a.state, ejected)
	f.pass(troubleLife)
	expect(t, "suspect in the end", a.suspect(f.fx.now), false)
}

func TestPickGoesByLoadAndAvoidsASlowAddress(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	a, b := f.all[0], f.all[1]
	f.attempts(8, a, reply(200, 10*ms))
	f.attempts(8, b, reply(200, 15*ms))
	a.conns.inFlight = 1
	expect(t, "of two that are about as quick", f.pick(f.fx.now, nil), b)
	f.attempts(8, b, reply(200, 100*ms))
	expect(t, "after a few slow replies", f.pick(f.fx.now, nil), b)
	f.attempts(32, b, reply(200, 100*ms))
	expect(t, "once all are slow", f.pick(f.fx.now, nil), a)
	expect(t, "for a hedge", f.pick(f.fx.now, a), b)
}

func TestDialsKeepToOneIPVersionWhileItWorks(t *testing.T) {
	f := newFleet("2001:db8::1", "10.0.0.1", "2001:db8::2")
	f.all[0].dials.pending = 1
	expect(t, "at first", f.target(f.fx.now, new(waiter), false), f.all[2])
	f.observe(&f.fx, f.all[0], refusal)
	expect(t, "after a failure", f.target(f.fx.now, new(waiter), false), f.all[1])
	tried := &waiter{failedAt: map[*address]bool{f.all[0]: true, f.all[1]: true, f.all[2]: true}}
	expect(t, "with all tried", f.target(f.fx.now, tried, false), nil)
}

func TestRemovedAddressServesUntilItsReplacementDoes(t *testing.T) {
	f := newFleet("10.0.0.1")
	old := f.all[0]
	f.list("10.0.0.2")
	f.pass(time.Minute)
	expect(t, "before", f.pick(f.fx.now, nil), old)
	expect(t, "replaced before", f.replaced(old, f.fx.now), false)
	f.all[0].conns = addressConns{total: 1, general: 1}
	f.pass(0)
	expect(t, "after", f.pick(f.fx.now, nil), f.all[0])
	expect(t, "replaced after", f.replaced(old, f.fx.now), true)
}

func TestLookupIsDue(t *testing.T) {
	f := newFleet("10.0.0.1")
	f.askedAt = epoch
	second := epoch.Add(time.Second)
	expect(t, "after a quiet second", f.lookupDue(second, 0), false)
	expect(t, "for the user's resolver", f.lookupDue(second, time.Second), true)
	expect(t, "after ten", f.lookupDue(epoch.Add(answerLife), 0), true)
	f.observe(&f.fx, f.all[0], refusal)
	expect(t, "at once in trouble", f.lookupDue(epoch, 0), false)
	expect(t, "after a second in trouble", f.lookupDue(second, 0), true)
}

// sendTo starts so many attempts at a, and leaves them waiting.
func (f *fleet) sendTo(n int, a *address) {
	for range n {
		f.used(a, f.fx.now)
		a.conns.inFlight++
	}
}

// endAt ends so many of the attempts that wait at a.
func (f *fleet) endAt(n int, a *address, end evidence) {
	for range n {
		a.conns.inFlight--
		f.reported(a, false)
		f.observe(&f.fx, a, end)
	}
}

func TestAttemptsThatAreLostTogetherAreOneFailure(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	a := f.all[0]
	for blow := 1; blow <= 5; blow++ {
		f.sendTo(20, a)
		f.pass(100 * ms)
		f.endAt(20, a, evidence{kind: lost, took: 100 * ms})
		expect(t, "ejected", a.state == ejected, blow == 5)
	}
}

func TestOneStallEjectsNobody(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	a := f.all[0]
	f.attempts(1, a, reply(200, ms))
	f.pass(time.Minute)
	for round := 1; round <= 3; round++ {
		f.sendTo(20, a)
		f.pass(time.Second)
		f.endAt(20, a, evidence{kind: timedOut, took: time.Second})
		expect(t, "ejected", a.state == ejected, round == 3)
	}
}

func TestLateAttemptsWeighMoreThanThoseThatAreAnswered(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	hung, busy := f.all[0], f.all[1]
	f.sendTo(6, busy)
	f.attempts(8, hung, reply(200, 100*ms))
	f.attempts(8, busy, reply(200, 100*ms))
	f.sendTo(2, hung)
	f.pass(150 * ms)
	expect(t, "while their replies may yet come", f.pick(f.fx.now, nil), hung)
	f.pass(100 * ms)
	expect(t, "once they are late", f.pick(f.fx.now, nil), busy)
	f.endAt(1, hung, reply(200, 250*ms))
	expect(t, "after a reply", f.pick(f.fx.now, nil), hung)
}

func TestConnThatATimeoutCostIsReplacedAtAPeer(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	a, peer := f.all[0], f.all[1]
	f.last, peer.conns.inFlight = a, 1
	f.sendTo(1, a)
	f.attempts(1, a, reply(200, 10*ms))
	f.pass(990 * ms)
	f.endAt(1, a, evidence{kind: timedOut, took: time.Second})
	expect(t, "for a serial caller", f.target(f.fx.now, new(waiter), true), a)
	f.overlapAt = f.fx.now
	expect(t, "where requests overlap", f.target(f.fx.now, new(waiter), true), peer)
	peer.conns.inFlight = 5
	expect(t, "beside a much busier peer", f.target(f.fx.now, new(waiter), false), a)
	peer.conns.inFlight = 1
	f.attempts(3, peer, reply(404, 0))
	expect(t, "beside a peer that fails more", f.target(f.fx.now, new(waiter), false), a)
	f.attempts(100, peer, reply(200, 0))
	f.pass(troubleLife)
	expect(t, "long afterwards", f.target(f.fx.now, new(waiter), false), a)
}

func TestAddressThatAnswersSomeAndLetsMostTimeOutGetsLess(t *testing.T) {
	f := newFleet("10.0.0.1", "10.0.0.2")
	slow, peer := f.all[0], f.all[1]
	for range 20 {
		f.attempts(1, slow, reply(200, 10*ms))
		f.attempts(2, slow, evidence{kind: timedOut, took: 20 * ms})
		f.attempts(1, peer, reply(200, 10*ms))
	}
	expect(t, "barred after one request to its peer", f.barred(slow, f.fx.now), true)
	f.attempts(2, peer, reply(200, 10*ms))
	expect(t, "after three", f.barred(slow, f.fx.now), false)
	peer.conns.inFlight = 10
	f.attempts(1, slow, reply(200, 10*ms))
	expect(t, "lighter while it is idle", f.lighter(slow, peer, f.fx.now), true)
	slow.conns.inFlight = 1
	expect(t, "lighter with one in flight against ten", f.lighter(slow, peer, f.fx.now), false)
}

// The whole fleet slows down, but one address has no reply that would show it.
func TestFailingMakesNoAddressLookQuick(t *testing.T) {
	for name, fail := range map[string]func(*fleet, *address){
		"refusing": func(f *fleet, a *address) {
			f.attempts(10, a, reply(404, ms))
			f.sendTo(1, a)
		},
		"silent": func(f *fleet, a *address) {
			f.sendTo(1, a)
			f.pass(150 * ms)
		},
	} {
		f := newFleet("10.0.0.1", "10.0.0.2")
		bad, good := f.all[0], f.all[1]
		f.attempts(8, bad, reply(200, 10*ms))
		f.attempts(8, good, reply(200, 100*ms))
		fail(f, bad)
		expect(t, name+" address is lighter", f.lighter(bad, good, f.fx.now), false)
	}
}
