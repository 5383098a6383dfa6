package pool

import (
	"context"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// tendEvery keeps the work of tend off all but a few requests.
const tendEvery = 10 * time.Millisecond

// tend starts the work that no request waits for: lookups, probes, and dials
// that spread load. Requests drive it, so an unused origin does none of it, and
// the user's dialer gets the values of a request's context as it always has.
func (o *Origin) tend(ctx context.Context, now time.Time) {
	if now.Before(o.tendAt) || o.stopped() {
		return
	}
	o.refresh(ctx, now)
	o.markOverdue(now)
	widen := o.mayWiden(now)
	for _, a := range o.addrs {
		switch {
		case o.config.NoKeepAlive && !a.health.ProbeDue(now):
		case a.listed && a.health.ProbeDue(now):
			if a.dialing == a.overdue && (a.eligible || a.requests > 0 || widen && o.sameFamily(a) || a.preferred) {
				o.dialAhead(ctx, a, now)
			}
		case !a.eligible || a.dialing > 0 && a.general == 0:
		case a.general == 0:
			if widen && o.sameFamily(a) && o.dialAhead(ctx, a, now) {
				widen = o.mayWiden(now)
			}
		case len(a.shared) > 0:
			o.replace(ctx, a, now)
		case o.demand.setup.Congested(o.reply.Value()):
		case a.missed && a.dialing == 0:
			o.dialAhead(ctx, a, now)
		default:
			o.restock(ctx, a, now)
		}
		a.missed = false
	}
	o.tendAt = now.Add(tendEvery)
}

// leastBusy requests in flight show that a lost conn will soon be wanted again.
const leastBusy = 8

// restock replaces the conns that cancels have cost a busy address. If that were
// left until a request waits, the pool would never have any to spare.
func (o *Origin) restock(ctx context.Context, a *address, now time.Time) {
	for a.lost > 0 && a.inFlight >= leastBusy && len(a.idle[general]) < a.inFlight && o.dialAhead(ctx, a, now) {
		a.tendAt = time.Time{}
	}
}

// replace gives an address the multiplexed conns that it should have.
func (o *Origin) replace(ctx context.Context, a *address, now time.Time) {
	if o.stopped() || o.speaks == exchange.HTTP1 || !a.eligible {
		return
	}
	for n := o.sharedWanted(now) - a.sound() - (a.dialing - a.overdue); n > 0 && o.dialAhead(ctx, a, now); n-- {
	}
}

// dialAhead starts a dial that nobody waits for, if all limits allow.
func (o *Origin) dialAhead(ctx context.Context, a *address, now time.Time) bool {
	if now.Before(a.tendAt) || o.pool.short() || !o.mayDial(a, now) {
		return false
	}
	full := !o.room()
	if full && !o.yieldTo(a, now) || !o.admitted(now) {
		return false
	}
	if !o.mux.loss.Lossy {
		a.tendAt = now.Add(2 * tendEvery) // a server may close every conn at once
	}
	if a.health.State >= tune.Silent {
		a.tendAt = now.Add(tune.Stagger)
	}
	if full {
		a.tendAt = now.Add(yieldEvery)
	}
	o.startDial(untraced{ctx}, a, general, now)
	return true
}
