package telemetry

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/DataDog/datadog-go/v5/statsd"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/prom"
)

const (
	// statsdInterval is that at which common servers flush.
	statsdInterval = 10 * time.Second
	// statsdBacklog is how many datagrams may wait to be sent. Further ones are dropped.
	statsdBacklog = 1024
)

// StatsD sends metrics with tags, in DogStatsD's format. A request is sent as it
// ends, and every other metric each statsdInterval.
type StatsD struct {
	client  *statsd.Client
	sources prometheus.Gatherer
	totals  map[string]float64 // It has each counter's value at the last report.
	stop    chan struct{}
	running sync.WaitGroup
}

// NewStatsD starts to send. It does not wait for the server, nor need one.
func NewStatsD(to config.Address, own *Metrics, transports *metrics.Group, onError func(error)) (*StatsD, error) {
	client, err := statsd.NewWithWriter(&datagrams{to: to}, statsd.WithErrorHandler(onError),
		statsd.WithWorkersCount(1), statsd.WithSenderQueueSize(statsdBacklog), statsd.WithBufferPoolSize(16),
		statsd.WithoutTelemetry(), statsd.WithoutOriginDetection()) // Only Datadog's own agent understands these.
	if err != nil {
		return nil, err
	}
	pools := prometheus.NewRegistry()
	pools.MustRegister(prom.NewGroupCollector(transports))
	s := &StatsD{client: client, sources: prometheus.Gatherers{own.registry, pools}, stop: make(chan struct{})}
	s.running.Go(func() {
		ticker := time.NewTicker(statsdInterval)
		defer ticker.Stop()
		for last := false; !last; {
			select {
			case <-ticker.C:
			case <-s.stop:
				last = true
			}
			if err := s.report(); err != nil {
				onError(err)
			}
		}
	})
	return s, nil
}

// Count adds a finished request. It never blocks.
func (s *StatsD) Count(listener, route string, status int, reason string, took time.Duration) {
	tags := appendTag(appendTag(make([]string, 0, 4), "listener", listener), "route", route)
	// These fail only when the backlog is full.
	_ = s.client.Timing("evenkeel.proxy.request_duration", took, tags, 1)
	_ = s.client.Incr("evenkeel.proxy.requests", appendTag(appendTag(tags, "code", strconv.Itoa(status)), "reason", reason), 1)
}

// report sends the gauges, and what the counters have gained.
func (s *StatsD) report() error {
	families, err := s.sources.Gather()
	totals := make(map[string]float64, len(s.totals))
	for _, family := range families {
		name := statsdName(family.GetName())
		if name == "evenkeel.proxy.requests" {
			continue // Count has sent them.
		}
		for _, m := range family.GetMetric() {
			var tags []string
			for _, label := range m.GetLabel() {
				tags = appendTag(tags, label.GetName(), label.GetValue())
			}
			switch family.GetType() {
			case dto.MetricType_GAUGE:
				_ = s.client.Gauge(name, m.GetGauge().GetValue(), tags, 1)
			case dto.MetricType_COUNTER:
				s.addGain(totals, name, tags, m.GetCounter().GetValue())
			default: // StatsD has no form for a histogram's buckets.
			}
		}
	}
	s.totals = totals
	return err
}

func (s *StatsD) addGain(totals map[string]float64, name string, tags []string, total float64) {
	if base, ok := strings.CutSuffix(name, "_seconds"); ok { // A count is a whole number.
		name, total = base+"_milliseconds", total*1000
	}
	key := name + "|" + strings.Join(tags, ",")
	before := s.totals[key]
	if total < before {
		before = 0 // Its pool has been replaced.
	}
	totals[key] = total
	if gain := int64(total) - int64(before); gain > 0 {
		_ = s.client.Count(name, gain, tags, 1)
	}
}

// statsdName turns evenkeel_proxy_reloads_total into evenkeel.proxy.reloads.
func statsdName(name string) string {
	return strings.Replace(strings.TrimSuffix(name, "_total"), "_", ".", 2)
}

// appendTag leaves an empty value out, and keeps any other from ending its tag or its line.
func appendTag(tags []string, name, value string) []string {
	if value == "" {
		return tags
	}
	return append(tags, name+":"+strings.Map(func(r rune) rune {
		if r <= ' ' || r == ',' || r == '|' || r == '#' {
			return '_'
		}
		return r
	}, value))
}

// Close sends what is left, and waits for that at most so long.
func (s *StatsD) Close(wait time.Duration) {
	close(s.stop)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.running.Wait()
		_ = s.client.Close() // Failures to send have been reported.
	}()
	select {
	case <-closed:
	case <-time.After(wait):
	}
}
