package proxy

import (
	"net/http"
	"strings"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/status"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
)

// tally is where the requests of one route are counted.
type tally struct {
	series telemetry.Route
	recent *status.Recent // It outlives reloads.
}

// newTally returns the tally of a route, which key tells from the plan's others.
func (p *plan) newTally(listener, name, key string, old *plan) *tally {
	recent := old.recent[key]
	if recent == nil {
		recent = new(status.Recent)
	}
	p.recent[key] = recent
	return &tally{telemetry.Route{Listener: listener, Name: name}, recent}
}

// count adds a finished request to the metrics and the debug page.
func (x *exchange) count(reason string, took time.Duration) {
	t := x.listener.unrouted
	if x.route != nil {
		t = x.route.tally
	}
	x.listener.server.metrics.Count(&t.series, x.reply.status, reason, took)
	r := status.Request{Fault: status.Fault{Status: x.reply.status, Own: !x.forwarded}, Ended: x.r.Began.Add(took), Took: took, Addr: x.up.addr, Err: x.warned}
	// A caller that leaves in the middle of a reply may only have ended a stream.
	if f := x.reply.failure; f != nil && (f.status == x.reply.status || f.status >= http.StatusInternalServerError) {
		r.Status, r.Reason, r.Meaning = f.status, f.reason, f.body[len(f.reason)+len(": "):len(f.body)-1]
	}
	t.recent.Add(&r)
	if x.forwarded {
		x.route.upstream.Recent.Add(&r)
	}
}

// view returns what the debug page shows.
func (s *Server) view() status.View {
	p := s.plan.Load()
	v := status.View{Now: time.Now(), Alerts: s.alerts(p)}
	for _, u := range p.upstreams {
		v.Upstreams = append(v.Upstreams, u.Describe(v.Now))
	}
	for _, l := range p.listeners {
		for _, r := range l.allRules() {
			v.Routes = append(v.Routes, r.describe(l, v.Now))
		}
		if t := l.unrouted.recent.Sum(v.Now); t.Requests > 0 {
			v.Routes = append(v.Routes, status.Part{Name: "(no route)", Detail: "on " + l.name, Traffic: t})
		}
	}
	return v
}

func (s *Server) alerts(p *plan) (all []string) {
	select {
	case <-s.stopping:
		all = append(all, "The proxy is shutting down.")
	default:
	}
	if err := s.configErr.get(); err != nil {
		all = append(all, "The last reload failed, so an older config is in force: "+err.Error())
	}
	if err := s.renewalErr.get(); err != nil {
		all = append(all, "A certificate file cannot be used, so an older one is in force: "+err.Error())
	}
	for _, l := range p.certificates.Lapses(time.Now()) {
		all = append(all, "A certificate in use is not valid: "+l.Error())
	}
	return all
}

func (r *rule) describe(l *listener, now time.Time) status.Part {
	p := status.Part{Name: r.Name, Detail: "egress", Traffic: r.tally.recent.Sum(now), Breaker: status.Breaker(r.guards.Breaker.State())}
	if l.destinations == nil {
		p.Detail = r.DescribeRequests()
	}
	p.Detail += " on " + l.name
	if r.Upstream != "" {
		p.Upstreams = append(p.Upstreams, r.Upstream)
	}
	for _, b := range r.branches {
		p.Upstreams = append(p.Upstreams, b.Upstream)
	}
	if p.Upstreams != nil && l.destinations == nil {
		p.Detail += " → " + strings.Join(p.Upstreams, ", ")
	}
	if r.authService != nil {
		p.Upstreams = append(p.Upstreams, r.authService.Config.Name)
	}
	return p
}
