package pool

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/tune"
)

// addressSet holds a path's addresses, judges each against its peers, and picks
// among them.
type addressSet struct {
	// all has the listed addresses in the resolver's order, and then the removed
	// ones that still have conns.
	all []*address
	// expired has those of an answer that has grown old, until the next.
	expired []*address
	lookup
	single bool // Requests stay at one address while it works, even if they overlap.

	// choices are the addresses of the best rank that has general conns. They
	// and their ranks are out of date while stale is set.
	choices     []*address
	choiceRank  rank
	bestRank    rank
	stale       bool
	version     uint64  // They have been worked out so many times.
	minRefusals float64 // This is the least share that a choice refuses.

	last       *address     // It got the latest request.
	turns      uint64       // So many requests have been given out.
	heads      int          // So many attempts wait for the head of their reply.
	latency    tune.Latency // This is the time to a successful reply, at any address.
	heardAt    time.Time
	polls      float64   // This share of attempts time out while their address answers others.
	joinedAt   time.Time // An address last got its first request then.
	patience   tune.EWMA // Attempts are given up after so long.
	timedOutAt time.Time // The latest was given up then.
	overlapAt  time.Time // A request last came while another was waiting then.
}

// rank orders addresses, best first. Only the best rank that has any is used, so
// it is never all of them that are set aside.
type rank uint8

const (
	rankPreferred rank = iota
	rankListed
	rankRemoved // It still works, when nothing that replaced it does.
	rankFailing
	rankNone
)

func (a *address) rank(now time.Time) rank {
	switch {
	case !a.listed && (a.setAside() || a.conns.total == 0):
		return rankNone
	case a.setAside():
		return rankFailing
	case !a.listed:
		return rankRemoved
	case a.preferred && !a.full(now):
		return rankPreferred
	}
	return rankListed
}

// among reports whether the address is used when r is the best rank. A preferred
// address that is full stays in use beside those that are not.
func (a *address) among(r rank, now time.Time) bool {
	own := a.rank(now)
	return own <= r || r == rankPreferred && a.preferred && own == rankListed
}

// update works out the choices again, if anything has changed.
func (s *addressSet) update(now time.Time) {
	if !s.stale {
		return
	}
	s.version++
	s.stale, s.bestRank, s.choiceRank = false, rankFailing, rankFailing
	for _, a := range s.all {
		s.bestRank = min(s.bestRank, a.rank(now))
		if a.conns.general > 0 {
			s.choiceRank = min(s.choiceRank, a.rank(now))
		}
	}
	if s.choiceRank == rankFailing {
		s.choiceRank = s.bestRank
	}
	s.choices, s.minRefusals = s.choices[:0], 1
	for _, a := range s.all {
		if a.conns.general > 0 && a.among(s.choiceRank, now) {
			s.choices = append(s.choices, a)
			s.minRefusals = min(s.minRefusals, a.health.Refusals())
		}
	}
}

// review ends the ejections that have run their time. One for trouble with dials
// lasts until a dial succeeds, and its time only says when to try the next.
func (s *addressSet) review(fx *effects) {
	for _, a := range s.all {
		if a.setAside() && !a.suspect(fx.now) && !fx.now.Before(a.ejectedTill) {
			s.takeBack(fx, a)
		}
	}
	s.stale = s.stale || len(s.all) > 1
	s.update(fx.now)
}

// due says whether a conn to a would be used: in place of those to the addresses
// of the best rank, or beside them.
func (s *addressSet) due(a *address, now time.Time) (better, equal bool) {
	switch {
	case a.hanging():
		return false, false
	case !a.setAside():
		return false, a.among(s.bestRank, now)
	case !a.listed || !a.suspect(now) || now.Before(a.ejectedTill):
		return false, false
	case a.preferred:
		return s.bestRank > rankPreferred, true
	}
	return s.bestRank > rankListed, s.bestRank >= rankListed
}

// home is where a caller that sends one request at a time stays, or nil if that
// address is no longer listed and well. A login may be known only there.
func (s *addressSet) home(now time.Time) *address {
	a := s.last
	if a == nil || a.setAside() || a.full(now) || !a.among(s.choiceRank, now) || a.conns.total == 0 && a.suspect(now) {
		return nil
	}
	if now.Sub(s.overlapAt) < spreadSpan && (s.barred(a, now) || a.mute(now)) {
		return nil // Requests overlap now and then, so they cannot depend on one address.
	}
	return a
}

// homeConnected reports whether home has a conn.
func (s *addressSet) homeConnected(now time.Time) bool {
	s.update(now)
	home := s.home(now)
	return home != nil && home.conns.general > 0
}

func (s *addressSet) allSuspect(now time.Time) bool {
	return !slices.ContainsFunc(s.all, func(a *address) bool { return !a.suspect(now) })
}

// unreachable is the error that leaves no way to any address, or nil.
func (s *addressSet) unreachable() error {
	err := s.err
	for _, a := range s.all {
		if a.dialErr == nil || a.conns.sound() > 0 {
			return nil
		}
		err = a.dialErr
	}
	return err
}

// barred reports whether an address has had its share for now. One that refuses
// requests has few in flight, so it gets no more than an even share. One that has
// long owed several replies gets a request only now and then. It is never all of
// the choices that are barred.
func (s *addressSet) barred(a *address, now time.Time) bool {
	return len(s.choices) > 1 && s.hadShare(a, now) && slices.ContainsFunc(s.choices, func(b *address) bool { return !s.hadShare(b, now) })
}

// mayHoldUpOthers reports whether the server's work on an attempt, which has waited
// at a since then and is still counted, may be at the cost of other requests. It
// is not if a has answered one that was sent much later.
func (s *addressSet) mayHoldUpOthers(a *address, then, now time.Time) bool {
	return s.heads > 1 && a.servedAt.Sub(then) <= now.Sub(then)/2
}

// manyOwed is how many attempts in a row with no reply are too many for chance.
// That is more where requests often time out at addresses that answer others.
func (s *addressSet) manyOwed() int { return leastOwed + int(30*s.polls) }

func (s *addressSet) hadShare(a *address, now time.Time) bool {
	if a.owed >= s.manyOwed() {
		long, owing := max(4*s.latency.Likely(), stagger), now.Sub(a.owedFrom)
		if owing > long && now.Sub(a.usedAt) < max(long, min(owing/2, longestEjection)) {
			return true
		}
	}
	if a.state == returning && a.conns.inFlight > 0 {
		return true
	}
	gap := a.health.Gap(len(s.choices), s.minRefusals)
	if gap > 0 && s.crowded(now) {
		gap = float64(len(s.choices))
	}
	return float64(s.turns-a.turn+1) < gap
}

// crowded reports whether attempts time out, and even the quickest replies of any
// address take much of their time. No peer then has room for more than its share,
// and to favour the one that looks best would only make that one time out next.
func (s *addressSet) crowded(now time.Time) bool {
	return !s.timedOutAt.IsZero() && s.latency.Likely() > s.patience.Value()/2 && now.Sub(s.timedOutAt) < 4*s.patience.Value()
}

// pick is the better of two choices drawn at random, or nil if there is none.
func (s *addressSet) pick(now time.Time, avoid *address) *address {
	n := len(s.choices)
	switch n {
	case 0:
		return nil
	case 1:
		return s.choices[0]
	}
	i := rand.IntN(n)
	a, b := s.choices[i], s.choices[(i+1+rand.IntN(n-1))%n]
	switch {
	case a == avoid || s.barred(a, now):
		return b
	case b == avoid || s.barred(b, now) || s.overlooked(a, now):
		return a
	case s.lighter(b, a, now):
		return b
	}
	return a
}

// overlooked reports whether an address that loses every pick is owed a request,
// to learn whether it is still slow. One in 400 stays out of the p99.
func (s *addressSet) overlooked(a *address, now time.Time) bool {
	unused := now.Sub(a.usedAt)
	return a.conns.inFlight == 0 && (unused > 250*time.Millisecond && s.turns-a.turn >= 400 || unused > 30*time.Second)
}

// lighter reports whether a request would be served sooner at a than at b.
func (s *addressSet) lighter(a, b *address, now time.Time) bool {
	if s.crowded(now) {
		return a.underWay() < b.underWay()
	}
	loadA, loadB := a.load(b, now), b.load(a, now)
	if a.slower(b, now) || b.slower(a, now) {
		// Replicas serve many requests at once, so each one in flight is taken
		// to add only a quarter to the time of the next.
		return time.Duration(loadA+4)*a.health.Latency() < time.Duration(loadB+4)*b.health.Latency()
	}
	return loadA < loadB || loadA == loadB && b.full(now) && !a.full(now)
}

// used records that a request has gone to a.
func (s *addressSet) used(a *address, now time.Time) {
	s.turns++
	if a.owed == 0 {
		a.owedFrom = now
	}
	a.owed++
	if a.requests == 0 {
		s.joinedAt = now
	}
	a.requests++
	a.heads++
	s.heads++
	a.usedAt, a.turn = now, s.turns
}

// reported records that an attempt at a waits for its head no more. One that
// was not processed is owed no reply.
func (s *addressSet) reported(a *address, unprocessed bool) {
	if unprocessed && a.owed > 0 {
		a.owed--
	}
	a.heads--
	s.heads--
}

// family is an address of the IP version to spread load over. Those of the
// other version are usually the same machines.
func (s *addressSet) family(now time.Time) netip.Addr {
	if s.last != nil && s.last.listed && !s.last.setAside() {
		return s.last.ip.Addr()
	}
	for _, a := range s.all {
		if !a.suspect(now) {
			return a.ip.Addr()
		}
	}
	return netip.Addr{}
}

// target is the address for a waiter's next dial, or nil if it has tried them
// all. It prefers, in this order, one that is not in trouble, one that has connected
// while the waiter's own dial hung, a better rank, the
// IP version in use, one that is owed a share, and a lighter load.
func (s *addressSet) target(now time.Time, w *waiter, alone bool) (best *address) {
	if s.choosy(&w.want) && w.lane != general || w.lane == placed {
		return s.nextFor(now, w)
	}
	if home := s.home(now); (alone || s.single) && home != nil && home.listed && !w.tried(home) {
		return home
	}
	is4, least := s.family(now).Is4(), 0
	for _, a := range s.all {
		r := a.rank(now)
		if r == rankNone || w.tried(a) {
			continue
		}
		unproven := len(w.dials) > 0 && !a.connectedAt.After(w.dials[0].steps[Connect])
		cost := bits(a.hanging(), r == rankFailing || a.suspect(now), unproven, r > rankListed, r > rankPreferred, a.ip.Addr().Is4() != is4, s.barred(a, now))
		if best == nil || cost < least || cost == least && !s.single && s.lighter(a, best, now) {
			best, least = a, cost
		}
	}
	return best
}

// relist makes ips the listed addresses, in that order.
func (s *addressSet) relist(fx *effects, ips []netip.AddrPort, preferred map[netip.AddrPort]bool) {
	former := make(map[netip.AddrPort]*address, len(s.all))
	for _, a := range slices.Concat(s.expired, s.all) {
		former[a.ip] = a
	}
	all := make([]*address, 0, len(ips))
	for _, ip := range ips {
		a := former[ip]
		delete(former, ip)
		if a == nil {
			a = &address{ip: ip, usedAt: fx.now, turn: s.turns}
		}
		if !a.listed && len(s.all) > 0 {
			fx.log(slog.LevelInfo, "address added", a.attr())
		}
		if is, answered := preferred[ip]; answered {
			a.preferred = is
		}
		a.listed = true
		all = append(all, a)
	}
	for _, a := range s.all {
		if former[a.ip] == nil {
			continue
		}
		if a.listed {
			a.listed, a.removedAt = false, fx.now
			fx.log(slog.LevelInfo, "address removed", a.attr())
		}
		all = append(all, a)
	}
	s.all, s.expired, s.stale = all, nil, true
	s.prune()
}

// prune forgets the removed addresses that nothing uses any more.
func (s *addressSet) prune() {
	s.all = slices.DeleteFunc(s.all, func(a *address) bool { return !a.listed && a.conns.total+a.dials.pending == 0 })
}

// linger is how long a removed address keeps its conns, unused, in case the next
// answers name it again.
const linger = 3 * time.Second

// replaced reports whether a removed address's conns are no longer needed.
func (s *addressSet) replaced(a *address, now time.Time) bool {
	return !a.listed && now.Sub(a.removedAt) > linger && len(s.choices) > 0 && !a.among(s.choiceRank, now)
}
