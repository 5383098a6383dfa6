package telemetry

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/prom"
)

// Metrics are the proxy's own. Every label's values come from the config or
// from a fixed set, never from a caller.
type Metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	reloads   *prometheus.CounterVec
	zoned     *prometheus.CounterVec

	mu     sync.Mutex         // It guards placed.
	placed map[RouteName]bool // These routes have series of their own.
}

// NewMetrics returns metrics that call state at each collection.
func NewMetrics(state func() State, log *AccessLog) *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		placed:   map[RouteName]bool{},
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
	rest := prometheus.NewRegistry()
	rest.MustRegister(
		prom.NewGroupCollector(transports),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	// A compressor would hold a megabyte, which a sidecar has better uses for.
	return promhttp.HandlerFor(prometheus.Gatherers{m.registry, rest}, promhttp.HandlerOpts{DisableCompression: true})
}
