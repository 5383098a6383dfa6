package proxy

import (
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
)

// A passage is one request's way through the breakers of its route and of its upstream.
type passage struct {
	breakers [2]*policy.Breaker
	tickets  [2]policy.Ticket
	passed   int // So many have admitted it, or do not exist.
	outcome  policy.Outcome
}

// enter asks each breaker in turn. If one refuses, wait is the time until its next trial.
func (p *passage) enter(now time.Time) (wait time.Duration, ok bool) {
	for i, b := range p.breakers {
		p.tickets[i], wait, ok = b.Allow(now)
		if !ok {
			return wait, false
		}
		p.passed++
	}
	return 0, true
}

// avoid has the addresses at which a breaker's run of failures was.
func (p *passage) avoid() []netip.AddrPort {
	if p.tickets[0].Avoid == nil {
		return p.tickets[1].Avoid
	}
	return slices.Concat(p.tickets[0].Avoid, p.tickets[1].Avoid)
}

// maxUsable is how many usable addresses the breakers must hear of after a failure.
func (p *passage) maxUsable() int {
	if p.breakers == [2]*policy.Breaker{} {
		return 0
	}
	return policy.MaxAddresses
}

// leave tells the breakers how the request went, and logs what that changes.
func (x *exchange) leave(p *passage, res *http.Response, f *failure) {
	for i, b := range p.breakers[:p.passed] {
		if b == nil {
			continue
		}
		var now time.Time
		if p.outcome != policy.Success {
			now = time.Now()
		}
		change := b.Report(now, p.tickets[i], policy.Result{Outcome: p.outcome, Addr: x.addr, Usable: x.lane.context.Usable})
		if change == policy.Unchanged {
			continue
		}
		log := x.listener.server.log
		if i == 0 {
			log = log.With("route", x.route.Name)
		}
		log = log.With("upstream", x.route.Upstream, x.addressAttr())
		switch {
		case change == policy.Closed:
			log.Info("breaker closed")
		case f != nil:
			log.Warn("breaker opened", slog.String("reason", f.reason))
		default:
			log.Warn("breaker opened", slog.Int("status", res.StatusCode))
		}
	}
}
