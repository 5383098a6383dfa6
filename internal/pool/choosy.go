package pool

import (
	"math/rand/v2"
	"slices"
	"time"
)

// choosy reports whether a request minds which address it gets: it has a key, or it
// is a retry. Such a one waits for a conn there, even if another address has one free.
func (s *addressSet) choosy(want *Want) bool {
	return len(s.all) != 1 && (want.Affinity != 0 || len(want.Tried) > 0 && want.Avoid == nil && !s.single)
}

// lastTried is higher the later the request was sent to a, and zero if it never was.
func (want *Want) lastTried(a *address) int {
	for i, addr := range slices.Backward(want.Tried) {
		if addr.Addr() == a.ip.Addr() && (addr.Port() == 0 || addr.Port() == a.ip.Port()) {
			return i + 1
		}
	}
	return 0
}

// drawbacks are what speaks against an address for a choosy request, the worst first.
type drawbacks struct {
	unwell int // It is failing, or has been removed.
	tried  int
	lesser int // These are its zone, its IP version and its present state.
}

func (d drawbacks) less(other drawbacks) bool {
	if d.unwell != other.unwell {
		return d.unwell < other.unwell
	}
	return d.tried < other.tried || d.tried == other.tried && d.lesser < other.lesser
}

// bits makes a number of conditions, of which each outweighs all that follow.
func bits(conditions ...bool) (n int) {
	for _, is := range conditions {
		n *= 2
		if is {
			n++
		}
	}
	return n
}

// merelyFar reports whether the first dial to a is overdue only as that to a peer was.
func (a *address) merelyFar(now time.Time) bool { return a.hanging() && now.Before(a.farTill) }

// connectedLate follows a dial that succeeded after it had become overdue. The first
// dials to a distant fleet all do, and keys are not to flock to the one that ends first.
func (s *addressSet) connectedLate(now time.Time, took time.Duration) {
	for _, a := range s.all {
		if a.hanging() && a.connectedAt.IsZero() && a.farTill.IsZero() {
			a.farTill = now.Add(took / 2)
		}
	}
}

// drawbacksOf goes only by what lasts if the request has a key, so that keys do not
// move with the load. They stay with IPv4 where there is any, as every client can tell.
func (s *addressSet) drawbacksOf(a *address, want *Want, now time.Time, is4 bool) drawbacks {
	failing := a.setAside() || a.conns.total == 0 && a.suspect(now) || a.state == returning && a.heads > 0
	failing = failing && !a.merelyFar(now)
	d := drawbacks{unwell: bits(failing && a.hanging(), failing, !a.listed), tried: want.lastTried(a)}
	if want.Affinity != 0 {
		d.lesser = bits(!a.preferred, !a.ip.Addr().Is4())
	} else {
		d.lesser = bits(s.barred(a, now), !a.preferred, a.ip.Addr().Is4() != is4, a.conns.general == 0)
	}
	return d
}

// despairsOf reports whether a choosy waiter's dial to a has failed or is overdue. A key
// is not moved for a slow dial to an address that answers.
func (w *waiter) despairsOf(a *address, now time.Time) bool {
	overdue := slices.ContainsFunc(w.dials, func(d *dialing) bool { return d.addr == a && d.overdue })
	return w.failedAt[a] || overdue && (w.want.Affinity == 0 || a.setAside() && !a.merelyFar(now))
}

// choose is the address for a choosy request, or nil if it has tried them all.
// w is its waiter, or nil. A key goes by its scores, and any other by load.
func (s *addressSet) choose(now time.Time, want *Want, w *waiter) (best *address) {
	if len(s.all) == 0 {
		return nil
	}
	s.update(now)
	var (
		least          drawbacks
		high, ownScore uint64
		own            *address // The key would go here if all were well.
	)
	keyed, is4, from := want.Affinity != 0, s.family(now).Is4(), rand.IntN(len(s.all))
	for i := range s.all {
		a := s.all[(from+i)%len(s.all)]
		if a.rank(now) == rankNone || w != nil && w.despairsOf(a, now) {
			continue
		}
		d, score := s.drawbacksOf(a, want, now, is4), uint64(0)
		if keyed {
			score = want.Affinity.Score(a.ip)
		}
		if score > ownScore && d.unwell > 0 {
			own, ownScore = a, score
		}
		switch {
		case best == nil || d.less(least):
		case d != least:
			continue
		case keyed && score > high:
		case keyed || w != nil && best == w.at:
			continue
		case (w == nil || a != w.at) && !s.lighter(a, best, now):
			continue
		}
		best, least, high = a, d, score
	}
	if ownScore > high {
		own.wantedAt = now
	}
	return best
}

// nextFor is the address that a choosy waiter is to dial, or nil if there is none,
// or if its dial there is under way.
func (s *addressSet) nextFor(now time.Time, w *waiter) *address {
	if a := s.choose(now, &w.want, w); a != nil && !w.tried(a) {
		return a
	}
	return nil
}

// twin is the address in s of the replica that a, of the other path, leads to. It is
// nil if there is none, or if several replicas have that IP address.
func (s *addressSet) twin(a *address, other *addressSet) (twin *address) {
	for _, b := range s.all {
		if b.ip == a.ip {
			return b
		}
		if b.ip.Addr() == a.ip.Addr() {
			twin = b
		}
	}
	if slices.ContainsFunc(other.all, func(b *address) bool { return b != a && b.ip.Addr() == a.ip.Addr() }) {
		return nil
	}
	return twin
}
