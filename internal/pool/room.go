package pool

import (
	"errors"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// errNoRoom ends the wait of a hedged copy, for which a full pool is no place.
var errNoRoom = errors.New("evenkeel: MaxConnsPerHost is reached")

// places is how many of MaxConns are taken. As in net/http, a multiplexed conn
// that only drains takes none: one endless stream would block the origin.
func (o *Origin) places() int { return len(o.conns) - o.draining + len(o.dials) }

// room reports whether the user's limit allows another conn.
func (o *Origin) room() bool {
	most, taken := o.config.MaxConns, o.places()
	if most <= 0 {
		return true
	}
	if o.home != nil && taken >= most/2 {
		return false // TCP must be able to take over
	}
	if other := o.sibling(); other != nil {
		taken += other.places()
	}
	return taken < most
}

// makeRoom frees a place within MaxConns for a waiter's dial to target. It gives
// up, in this order: a dial that hangs at a worse address, an idle conn, and a
// salvage. Waiters that wanted a special conn make do with a general one.
func (o *Origin) makeRoom(l lane, target *address, now time.Time) bool {
	for _, d := range o.dials {
		if !d.overdue || d.addr == target || target.health.State >= tune.Silent {
			continue
		}
		// Each gets longer than the last, in case all addresses are just far.
		if at := d.steps[Connect].Add(tune.Stagger << min(o.demand.abandoned, 5)); now.Before(at) {
			o.wake(now, at)
			continue
		}
		o.demand.abandoned++
		o.abandonDial(d)
		return true
	}
	if l == bulkHTTP1 || l == bulkHTTP2 {
		o.makeDo(l, now)
		return false
	}
	var salvaging *Conn
	for _, c := range o.conns {
		if c.inFlight == 0 && !c.polling {
			c.close(exchange.Surplus)
			return true
		}
		if c.salvaging && (salvaging == nil || c.salvageAt.Before(salvaging.salvageAt)) {
			salvaging = c
		}
	}
	if l == fresh && !o.config.NoKeepAlive {
		o.makeDo(l, now)
		return false
	}
	if salvaging == nil {
		return false
	}
	// While other conns serve the queue, a salvage is worth more than a dial.
	patience := o.demand.setup.Patience()
	if o.demand.releases.Sum(now, patience) >= 1 || now.Sub(salvaging.salvageAt) < patience {
		o.wake(now, now.Add(patience))
		return false
	}
	salvaging.close(exchange.Surplus)
	return true
}

func (o *Origin) makeDo(l lane, now time.Time) {
	q := &o.queues[l]
	for w := q.newest; w != nil && w.dial == nil; w = q.newest {
		if w.want.Avoid != nil {
			o.fail(w, exchange.CauseCanceled, errNoRoom, now)
			continue
		}
		o.move(w, general, now)
		o.wake(now, now)
	}
}

// yieldEvery bounds the conns that a full pool gives up to try other addresses.
const yieldEvery = 2 * time.Second

// yieldTo lets a full pool reach an address that it has no working conn to, at
// the price of a conn to an address that is out of use or has several. It
// reports whether there is room now; a busy conn's place goes to a waiter's dial.
func (o *Origin) yieldTo(a *address, now time.Time) bool {
	if len(o.addrs) < 2 || a.dialing > 0 || a.general > 0 && a.health.State < tune.Silent {
		return false
	}
	var spare *Conn
	for _, c := range o.conns {
		b := c.addr
		if c.retired != 0 || c.polling || b != a && b.eligible && b.general < 2 || b != a && !b.eligible && !a.eligible && len(o.choices) == 0 {
			continue
		}
		if spare == nil || spare.addr.eligible && !b.eligible || spare.addr.eligible == b.eligible && c.inFlight < spare.inFlight {
			spare = c
		}
	}
	if spare == nil {
		return false
	}
	spare.retire(exchange.Surplus)
	a.tendAt = now.Add(yieldEvery)
	a.promised = !o.room()
	return !a.promised
}
