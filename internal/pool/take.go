package pool

import (
	"cmp"
	"math/rand/v2"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// take finds a conn with room for an exchange. Its order of preference is:
// the less loaded of two addresses; any other that is not much slower; and if
// no eligible address has a conn yet, one that still works at a former address.
func (o *Origin) take(l lane, want *Want, now time.Time) *Conn {
	avoid := want.Avoid
	if l != general {
		return o.takeAnywhere(l, now, func(a *address) bool { return a.eligible })
	}
	if len(o.choices) == 0 {
		if avoid != nil {
			return nil
		}
		return o.takeAnywhere(l, now, func(a *address) bool { return a.health.State < tune.Silent })
	}
	first := o.choose(cmp.Or(avoid, want.Failed), now)
	if c := o.takeAt(first, l, avoid, now); c != nil || len(o.choices) < 2 {
		return c
	}
	// What takeAt closes can change choices, so each is looked up anew.
	for i, from := 0, rand.IntN(len(o.choices)); i < len(o.choices); i++ {
		a := o.choices[(from+i)%len(o.choices)]
		if a == first || o.room() && first.err == nil && tune.Slower(a.latency.Value(), first.latency.Value()) {
			continue
		}
		if c := o.takeAt(a, l, avoid, now); c != nil {
			first.missed = true
			return c
		}
	}
	return nil
}

func (o *Origin) takeAnywhere(l lane, now time.Time, fit func(*address) bool) *Conn {
	for _, a := range o.addrs {
		if a.conns > 0 && fit(a) {
			if c := o.takeAt(a, l, nil, now); c != nil {
				return c
			}
		}
	}
	return nil
}

// choose takes the better of two addresses drawn at random.
func (o *Origin) choose(avoid *Conn, now time.Time) *address {
	n := len(o.choices)
	if n == 1 {
		return o.choices[0]
	}
	i := rand.IntN(n)
	a, b := o.choices[i], o.choices[(i+1+rand.IntN(n-1))%n]
	switch {
	case avoid != nil && a == avoid.addr:
		return b
	case avoid != nil && b == avoid.addr:
		return a
	case a.health.State == tune.Returning && rand.Float64() > a.health.Share(now):
		return b
	case b.health.State == tune.Returning && rand.Float64() > b.health.Share(now):
		return a
	case tune.Forgotten(now.Sub(a.usedAt), o.counts.Requests-a.usedAtRequest):
		return a
	case tune.Lighter(b.load(), a.load()):
		return b
	}
	return a
}

// takeAt prefers a multiplexed conn, and then the one used last.
func (o *Origin) takeAt(a *address, l lane, avoid *Conn, now time.Time) *Conn {
	if l == general && len(a.shared) > 0 {
		if c := o.takeShared(a, avoid, now); c != nil {
			return c
		}
	}
	for i := len(a.idle[l]) - 1; i >= 0; i-- {
		c := a.idle[l][i]
		if c.polling || c.muxed != nil && !c.usable(c.muxed.Status()) {
			continue
		}
		if reason := c.expired(now); reason != 0 {
			c.close(reason)
			continue
		}
		// One past the learned limit is left open: either the server closes
		// it, or it shows that the limit is wrong.
		if limit := o.hangUp.Limit(o.roundTrip()); limit > 0 && o.hint == 0 && c.protocol == exchange.HTTP1 && now.Sub(c.idleAt) >= limit {
			return nil
		}
		return c
	}
	return nil
}

// takeShared fills conns in order on a clean path, so that spare ones fall idle.
// Under loss it takes the least busy, and counts an unanswered PING as a request:
// such a conn is probably waiting for a lost packet.
func (o *Origin) takeShared(a *address, avoid *Conn, now time.Time) *Conn {
	var best *Conn
	least, full := 0, false
	for i := 0; i < len(a.shared); i++ {
		c := a.shared[i]
		if c.inFlight == 0 && c.expired(now) != 0 {
			c.close(exchange.IdleTimeout)
			i--
			continue
		}
		status := c.muxed.Status()
		if c == avoid || !c.usable(status) {
			continue
		}
		if c.inFlight >= o.mux.streamsOf(status) {
			full = true
			continue
		}
		load := 0
		if o.mux.loss.Lossy {
			load = c.inFlight
			if status.Pinging {
				load++
			}
		}
		if c.wear(status, now); c.worn != 0 {
			load += tune.MaxSpread
		}
		if best == nil || load < least {
			best, least = c, load
		}
		if least == 0 {
			break
		}
	}
	if best == nil && full {
		o.markFull(a, now)
	}
	return best
}
