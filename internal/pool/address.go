package pool

import (
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// address is one replica of an origin. Where the pool does not resolve names,
// an origin has a single one, without an ip.
type address struct {
	ip        netip.AddrPort
	preferred bool
	listed    bool      // the resolver names it
	removedAt time.Time // when it ceased to
	eligible  bool      // it is in the best rank that has any
	fullUntil time.Time

	idle     [connLanes][]*Conn // the one used last is last
	shared   []*Conn
	conns    int
	general  int // conns in that lane
	inFlight int
	lost     int  // conns that cancels have cost it, and no dial has made up for
	promised bool // the next place in a full pool
	missed   bool // it was chosen, and had no conn free

	dialing      int
	overdue      int            // of those
	proven       bool           // its last dial did not fail or hang
	err          error          // of its last dial
	cause        exchange.Cause // of err
	failedWaiter uint64         // the newest waiter that there was then
	connectedAt  time.Time
	tendAt       time.Time // the earliest for a dial that nobody waits for

	health        tune.Health
	silentFrom    time.Time // when it last stopped answering, until old conns answer again
	heardAt       time.Time
	latency       tune.Typical
	bestLatency   tune.Least
	sampledAt     time.Time
	requests      uint64
	usedAt        time.Time
	usedAtRequest uint64
}

func (a *address) load() tune.Load {
	return tune.Load{InFlight: a.inFlight, Latency: a.latency.Value()}
}

func (a *address) attr() slog.Attr {
	if !a.ip.IsValid() {
		return slog.Attr{}
	}
	return slog.String("addr", a.ip.String())
}

// The ranks of addresses, best first. Only the best rank that has any is used,
// so it is never all of them that are set aside.
const (
	rankPreferred = iota
	rankListed
	rankRemoved // still working, when nothing that replaced it does
	rankFailing
	rankNone
)

func (a *address) rank(now time.Time) int {
	switch failing := a.health.State >= tune.Silent; {
	case !a.listed && (failing || a.conns == 0):
		return rankNone
	case failing:
		return rankFailing
	case !a.listed:
		return rankRemoved
	case a.preferred && !now.Before(a.fullUntil):
		return rankPreferred
	}
	return rankListed
}

// rechoose works out the eligible addresses after any change in them.
func (o *Origin) rechoose(now time.Time) {
	best := rankFailing
	for _, a := range o.addrs {
		best = min(best, a.rank(now))
	}
	o.choices = o.choices[:0]
	for _, a := range o.addrs {
		// A preferred address that is full stays in use beside the others.
		a.eligible = a.rank(now) == best || best == rankPreferred && a.preferred && a.rank(now) == rankListed
		if a.eligible && a.general > 0 {
			o.choices = append(o.choices, a)
		}
	}
	o.tendAt = time.Time{}
}

// mayWiden reports whether there is traffic enough for one more address.
func (o *Origin) mayWiden(now time.Time) bool {
	used := 0
	for _, a := range o.addrs {
		if a.eligible && a.general+a.dialing > 0 && !now.Before(a.fullUntil) {
			used++
		}
	}
	return used < tune.Spread(o.requests.Sum(now, tune.SpreadSpan))
}

// sameFamily keeps load to the IP version that is in use, since the other's
// addresses are usually the same machines.
func (o *Origin) sameFamily(a *address) bool {
	return len(o.choices) == 0 || o.choices[0].ip.Addr().Is4() == a.ip.Addr().Is4()
}

// fullFor is how long a preferred address shares its load after a sign of strain.
const fullFor = time.Second

func (o *Origin) markFull(a *address, now time.Time) {
	if !a.preferred {
		return
	}
	was := now.Before(a.fullUntil)
	if a.fullUntil = now.Add(fullFor); !was {
		o.rechoose(now)
	}
}

// observe takes the time to a reply's head, or to a timeout if status is zero.
func (o *Origin) observe(a *address, took time.Duration, status int, now time.Time) {
	if len(o.addrs) > 1 && (status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout) {
		// A replica that refuses quickly must not look like the best.
		took = max(took, 4*o.reply.Value(), 5*time.Millisecond)
		o.markFull(a, now)
	}
	if now.Sub(a.sampledAt) > 200*time.Millisecond {
		a.latency.Jump(took)
	} else {
		a.latency.Add(took)
	}
	a.sampledAt = now
	if a.preferred {
		a.bestLatency.Add(now, a.latency.Value())
		if tune.Full(a.load(), a.bestLatency.Value()) {
			o.markFull(a, now)
		}
	}
}

// heard records a reply on c.
func (o *Origin) heard(c *Conn, now time.Time) {
	a := c.addr
	a.heardAt = now
	switch from := a.silentFrom; {
	case from.IsZero():
	case !c.madeAt.After(from):
		a.silentFrom = time.Time{}
	case now.Sub(from) > deadAfter:
		// New conns work where the old ones did not, so it is they that are
		// dead: a NAT has forgotten them, perhaps.
		a.silentFrom = time.Time{}
		o.closeIdleAt(a, exchange.Dead, from)
	}
	if a.health.Heard(now) {
		o.stateChanged(a, now)
	}
}

// deadAfter is longer than a pause of the server after which all is well again.
const deadAfter = 1200 * time.Millisecond

// closeIdleAt closes the address's conns that have been idle since before then.
func (o *Origin) closeIdleAt(a *address, reason exchange.Reason, then time.Time) {
	for _, c := range slices.Clone(o.conns) {
		if c.addr == a && c.inFlight == 0 && !c.idleAt.After(then) {
			c.close(reason)
		}
	}
}

// failed records an attempt that timed out or lost its conn. That ejects an
// address only while others answer, and never more than half of them: failures
// everywhere are the requests' doing, or the fleet's.
func (o *Origin) failed(a *address, now time.Time) {
	o.sweepSoon(now, true)
	if !a.health.Failed() || len(o.addrs) == 1 {
		return
	}
	listed, ejected, answering := 0, 1, false
	for _, b := range o.addrs {
		if !b.listed {
			continue
		}
		if listed++; b.health.State == tune.Ejected {
			ejected++
		} else if b != a && (b.heardAt.After(a.heardAt) || b.requests == 0 || b.general == 0) {
			answering = true
		}
	}
	if answering && 2*ejected <= listed {
		o.eject(a, "its requests keep failing", now)
	}
}

func (o *Origin) eject(a *address, why string, now time.Time) {
	again := a.health.State == tune.Ejected
	a.health.Eject(now)
	if !again {
		o.counts.Ejections++
		o.log(slog.LevelWarn, "address ejected", a.attr(), slog.String("reason", why))
		o.lookup.eager = true
		o.rechoose(now)
	}
}

// suspect moves new requests away from an address until a probe has reached it.
// proof is for more than the slowness of replies.
func (o *Origin) suspect(a *address, proof bool, now time.Time) {
	if a.health.Suspect(now, proof) {
		o.lookup.eager = true
		o.stateChanged(a, now)
	}
}

func (o *Origin) stateChanged(a *address, now time.Time) {
	if len(o.addrs) > 1 {
		o.log(slog.LevelInfo, "address is "+a.health.State.String(), a.attr())
	}
	o.rechoose(now)
}

// reached records a successful dial.
func (o *Origin) reached(a *address, now time.Time) {
	if a.err != nil && len(o.addrs) == 1 {
		o.log(slog.LevelInfo, "origin is reachable again")
	}
	a.proven, a.err, a.connectedAt = true, nil, now
	if a.health.Connected(now) {
		a.latency = tune.Typical{}
		o.stateChanged(a, now)
	}
}

// unreachable records a dial whose failure was the address's.
func (o *Origin) unreachable(a *address, err error, now time.Time) {
	if a.err == nil && len(o.addrs) == 1 {
		o.log(slog.LevelWarn, "origin is unreachable", slog.String("error", err.Error()))
	}
	a.proven, a.err, a.failedWaiter = false, err, o.waiters
	a.health.DialFailed(now)
	o.lookup.eager = true
	if len(o.addrs) > 1 {
		o.eject(a, err.Error(), now)
	}
}
