package proxy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/egress"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/status"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

// A plan is one version of the config, ready to serve. It never changes, so a
// request keeps the one that it began under, whatever is reloaded meanwhile.
type plan struct {
	config       *config.Config
	certificates config.Certificates
	listeners    map[config.Address]*listener
	upstreams    map[string]*upstream.Upstream // It has the auth services too, under "auth/...".
	guards       map[string]policy.Guards      // It has each route's guards, keyed by what the route matches.
	recent       map[string]*status.Recent     // It has the same keys.
}

// listener is the handler of one address under one plan.
type listener struct {
	server   *Server
	name     string
	trusted  config.Peers
	logged   bool
	table    *route.Table
	rules    []*rule
	unrouted *tally

	zones          *telemetry.Zones   // It is nil unless requests are counted by zone.
	destinations   egress.List[*rule] // It is nil unless this is an egress listener.
	edits          config.Edits       // They are for requests that have no route.
	loggedHeaders  []string
	protected      []string // No route takes these headers from a caller.
	matchesHeaders bool
}

// rule is a route with all that it refers to.
type rule struct {
	config.Route
	rewriter       *route.Rewriter // It is nil if paths stay as they are.
	branches       []branch        // A split route has one for each upstream.
	upstream       *upstream.Upstream
	authService    *upstream.Upstream
	protected      []string
	guards         policy.Guards
	tally          *tally
	timeout        time.Duration
	attemptTimeout time.Duration // It is zero for none.
	retries        int
}

// newPlan takes from old the pools and the guards whose settings are the same.
func (s *Server) newPlan(c *config.Config, certificates config.Certificates, old *plan) *plan {
	p := &plan{c, certificates, map[config.Address]*listener{}, map[string]*upstream.Upstream{}, map[string]policy.Guards{}, map[string]*status.Recent{}}
	ownZone := upstream.OwnZone(c)
	zone, zones := c.Zones[ownZone], s.metrics.Zones(c.Zones, ownZone)
	for _, u := range c.Upstreams {
		p.upstreams[u.Name] = upstream.New(u, certificates[u.TLS], zone, old.upstreams[u.Name])
	}
	for _, lc := range c.Listeners {
		l := &listener{server: s, name: lc.Address.String(), trusted: lc.Trusted, logged: c.AccessLog != "", table: route.NewTable(lc.Routes)}
		l.edits, l.loggedHeaders = lc.Edits, c.LoggedHeaders
		for _, rc := range lc.Routes {
			l.matchesHeaders = l.matchesHeaders || rc.MatchHeaders != nil
			r := p.newRule(rc)
			key := fmt.Sprintf("%q %q %q %q", l.name, rc.Hosts, rc.Pattern(), rc.Methods)
			r.guards = policy.NewGuards(rc.Policy, old.guards[key])
			p.guards[key] = r.guards
			r.tally = p.newTally(l.name, r.Name, key, old)
			if rc.Auth != nil {
				r.authService = p.authService(rc.Auth, zone, old)
			}
			l.rules = append(l.rules, r)
		}
		l.zones = zones
		l.destinations = p.newDestinations(lc.Egress, old)
		for _, r := range l.destinations {
			r.tally = p.newTally(l.name, r.Name, l.name+" "+r.Name, old)
		}
		l.unrouted = p.newTally(l.name, "", l.name, old)
		l.protected = listProtectedHeaders(l.rules)
		for _, r := range l.rules {
			p.addBranches(r)
		}
		p.listeners[lc.Address] = l
	}
	return p
}

// allRules are those of the routes, or of an egress listener's list.
func (l *listener) allRules() []*rule {
	return slices.AppendSeq(slices.Clip(l.rules), maps.Values(l.destinations))
}

// routeNames are the labels that the plan's requests may have.
func (p *plan) routeNames() map[telemetry.RouteName]bool {
	names := map[telemetry.RouteName]bool{}
	for _, l := range p.listeners {
		for _, r := range l.allRules() {
			names[telemetry.RouteName{Listener: l.name, Name: r.Name}] = true
		}
	}
	return names
}

func (p *plan) newRule(c config.Route) *rule {
	up := cmp.Or(p.upstreams[c.Upstream], noUpstream)
	r := &rule{
		Route:          c,
		upstream:       up,
		timeout:        cmp.Or(c.Policy.Timeout, up.Config.Policy.Timeout),
		attemptTimeout: max(cmp.Or(c.Policy.AttemptTimeout, up.Config.Policy.AttemptTimeout), 0),
		retries:        *cmp.Or(c.Policy.Retries, up.Config.Policy.Retries, new(0)),
	}
	r.rewriter = route.NewRewriter(&r.Route, config.BasePath(up.Config.URL))
	return r
}

// authService returns the pool for an auth URL. Routes that reach a service in
// the same way share one, and no upstream does.
func (p *plan) authService(a *config.Auth, zone []netip.Prefix, old *plan) *upstream.Upstream {
	name := "auth/" + a.URL.Scheme + "://" + a.URL.Host
	if t := a.TLS; t != nil {
		name += fmt.Sprintf("/%.4x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t", t.CA, t.Cert, t.Key, t.ServerName+string(t.ServerURI), t.Insecure)))
	}
	if p.upstreams[name] == nil {
		c := config.NewUpstream(name)
		c.URL = a.URL
		p.upstreams[name] = upstream.New(c, p.certificates[a.TLS], zone, old.upstreams[name])
	}
	return p.upstreams[name]
}
