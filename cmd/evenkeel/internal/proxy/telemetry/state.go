package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// State is the proxy at one moment.
type State struct {
	Upstreams []UpstreamState
	Routes    []RouteState
	Expiry    map[string]time.Time // It says when each file of certificates stops working.
}

// UpstreamState is one upstream at one moment.
type UpstreamState struct {
	Name                        string
	Pending, Healthy, Unhealthy int
	BreakerOpen                 bool
}

// RouteState is the routes of one name at one moment.
type RouteState struct {
	Listener, Name string
	BreakerOpen    bool
}

type stateCollector func() State

var (
	pendingDesc = prometheus.NewDesc("evenkeel_proxy_upstream_pending",
		"Requests that wait for the head of a reply.", []string{"upstream"}, nil)
	addressesDesc = prometheus.NewDesc("evenkeel_proxy_upstream_addresses",
		"Addresses by the result of their health checks.", []string{"upstream", "health"}, nil)
	upstreamBreakerDesc = prometheus.NewDesc("evenkeel_proxy_upstream_breaker_open",
		"1 while the upstream's breaker is open.", []string{"upstream"}, nil)
	expiryDesc = prometheus.NewDesc("evenkeel_proxy_certificate_expiry_timestamp_seconds",
		"When the certificates in use from a file stop working, in Unix time.", []string{"file"}, nil)
	routeBreakerDesc = prometheus.NewDesc("evenkeel_proxy_route_breaker_open",
		"1 while the route's breaker is open.", []string{"listener", "route"}, nil)
)

func (stateCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{pendingDesc, addressesDesc, upstreamBreakerDesc, routeBreakerDesc, expiryDesc} {
		descs <- d
	}
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
	}
	state := c()
	for _, u := range boundUpstreams(state.Upstreams) {
		gauge(pendingDesc, u.Pending, u.Name)
		gauge(upstreamBreakerDesc, asInt(u.BreakerOpen), u.Name)
		if u.Healthy+u.Unhealthy > 0 {
			gauge(addressesDesc, u.Healthy, u.Name, "healthy")
			gauge(addressesDesc, u.Unhealthy, u.Name, "unhealthy")
		}
	}
	soonest := slices.SortedFunc(maps.Keys(state.Expiry), func(a, b string) int {
		return cmp.Or(state.Expiry[a].Compare(state.Expiry[b]), cmp.Compare(a, b))
	})
	for _, file := range soonest[:min(len(soonest), maxNames)] {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(state.Expiry[file].Unix()), strings.ToValidUTF8(file, "?"))
	}
	slices.SortFunc(state.Routes, func(a, b RouteState) int {
		return cmp.Or(asInt(b.BreakerOpen)-asInt(a.BreakerOpen), cmp.Compare(a.Listener, b.Listener), cmp.Compare(a.Name, b.Name))
	})
	for _, r := range state.Routes[:min(len(state.Routes), maxNames)] {
		gauge(routeBreakerDesc, asInt(r.BreakerOpen), r.Listener, r.Name)
	}
}

// boundUpstreams keeps those that are worst off, and sums the rest.
func boundUpstreams(all []UpstreamState) []UpstreamState {
	if len(all) <= maxNames {
		return all
	}
	slices.SortFunc(all, func(a, b UpstreamState) int {
		return cmp.Or(asInt(b.BreakerOpen)-asInt(a.BreakerOpen), b.Unhealthy-a.Unhealthy, b.Pending-a.Pending, cmp.Compare(a.Name, b.Name))
	})
	rest := UpstreamState{Name: others}
	for _, u := range all[maxNames:] {
		rest.Pending += u.Pending
		rest.Healthy += u.Healthy
		rest.Unhealthy += u.Unhealthy
		rest.BreakerOpen = rest.BreakerOpen || u.BreakerOpen
	}
	return append(all[:maxNames], rest)
}

func asInt(b bool) int {
	if b {
		return 1
	}
	return 0
}
