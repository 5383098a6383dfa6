package telemetry

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/prom"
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

// Metrics are the proxy's own. Every label's values come from the config or
// from a fixed set, never from a caller.
type Metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	reloads   *prometheus.CounterVec
	zoned     *prometheus.CounterVec
}

// NewMetrics returns metrics that call state at each collection.
func NewMetrics(state func() State, log *AccessLog) *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_proxy_requests_total",
			Help: "Finished requests. The reason is set when the proxy answered by itself, or the exchange broke.",
		}, []string{"listener", "route", "code", "reason"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "evenkeel_proxy_request_duration_seconds",
			Help:    "Time from the head of a request to the end of its reply.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"listener", "route"}),
		reloads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_proxy_reloads_total",
			Help: "Reloads of the config or of certificates, by result.",
		}, []string{"result"}),
		zoned: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_proxy_zone_requests_total",
			Help: "Attempts sent to upstreams, by the proxy's zone and that of the address.",
		}, []string{"from", "to"}),
	}
	m.reloads.WithLabelValues("ok")
	m.reloads.WithLabelValues("failed")
	dropped := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "evenkeel_proxy_access_log_dropped_total",
		Help: "Lines of the access log that its output was too slow for, or failed on.",
	}, func() float64 { return float64(log.dropped.Load()) })
	m.registry.MustRegister(m.requests, m.durations, m.reloads, m.zoned, dropped, stateCollector(state))
	return m
}

// Count adds a finished request.
func (m *Metrics) Count(listener, route string, status int, reason string, took time.Duration) {
	m.requests.WithLabelValues(listener, route, strconv.Itoa(status), reason).Inc()
	m.durations.WithLabelValues(listener, route).Observe(took.Seconds())
}

// CountReload adds a reload that ended with err.
func (m *Metrics) CountReload(err error) {
	result := "ok"
	if err != nil {
		result = "failed"
	}
	m.reloads.WithLabelValues(result).Inc()
}

// Handler serves these metrics with the transports' and the process's.
func (m *Metrics) Handler(transports *metrics.Group) http.Handler {
	others := prometheus.NewRegistry()
	others.MustRegister(
		prom.NewGroupCollector(transports),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	// A compressor would hold a megabyte, which a sidecar has better uses for.
	return promhttp.HandlerFor(prometheus.Gatherers{m.registry, others}, promhttp.HandlerOpts{DisableCompression: true})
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
	asInt := map[bool]int{true: 1}
	state := c()
	for _, u := range state.Upstreams {
		gauge(pendingDesc, u.Pending, u.Name)
		gauge(upstreamBreakerDesc, asInt[u.BreakerOpen], u.Name)
		if u.Healthy+u.Unhealthy > 0 {
			gauge(addressesDesc, u.Healthy, u.Name, "healthy")
			gauge(addressesDesc, u.Unhealthy, u.Name, "unhealthy")
		}
	}
	for file, at := range state.Expiry {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(at.Unix()), strings.ToValidUTF8(file, "?"))
	}
	for _, r := range state.Routes {
		gauge(routeBreakerDesc, asInt[r.BreakerOpen], r.Listener, r.Name)
	}
}
