package proxy

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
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
		result := policy.Result{Outcome: p.outcome, Addr: x.up.addr}
		if p.outcome != policy.Success {
			now = time.Now()
		}
		if p.outcome == policy.Failure {
			result.Usable, result.Why = x.up.kept.context.Usable, describeFailure(res, f)
		}
		change := b.Report(now, p.tickets[i], result)
		if change == policy.Unchanged {
			continue
		}
		log := x.listener.server.log
		if i == 0 {
			log = log.With("route", x.route.Name)
		}
		log = log.With("upstream", x.route.Upstream, x.addressAttr())
		if change == policy.Closed {
			log.Info("breaker closed")
		} else {
			log.Warn("breaker opened", "reason", result.Why)
		}
	}
}

// describeFailure takes a reply, or why there is none.
func describeFailure(res *http.Response, f *failure) string {
	if f != nil {
		return f.reason
	}
	return "status " + strconv.Itoa(res.StatusCode)
}
