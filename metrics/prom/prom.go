// Package prom reports Evenkeel's statistics to Prometheus.
//
// Every name starts with evenkeel_client_, and every series has the labels
// transport, origin and proxy. The first 100 origins of a transport get series
// of their own, and the rest are summed under origin="other". Counters never
// fall, even when the transport forgets an origin or is replaced.
package prom

import (
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/tally"
)

// NewCollector returns a collector for one transport, labelled
// transport="default". A registry takes one such collector: for several
// transports use [NewGroupCollector].
func NewCollector(s metrics.Source) prometheus.Collector { return newCollector(tally.Single(s)) }

// NewGroupCollector returns a collector for whatever g holds at each scrape.
func NewGroupCollector(g *metrics.Group) prometheus.Collector { return newCollector((*tally.Group)(g)) }

var headDesc = prometheus.NewDesc("evenkeel_client_time_to_head_seconds",
	"Time to the head of a reply, with the wait for a connection.", []string{"transport", "origin", "proxy"}, nil)

type collector struct {
	group *tally.Group
	descs map[*tally.Metric]*prometheus.Desc
}

func newCollector(g *tally.Group) *collector {
	c := &collector{group: g, descs: make(map[*tally.Metric]*prometheus.Desc)}
	for _, m := range tally.Metrics {
		if m.Prom == "" {
			continue
		}
		labels := []string{"transport", "origin", "proxy"}
		if m.Label != "" {
			labels = append(labels, m.Label)
		}
		c.descs[m] = prometheus.NewDesc("evenkeel_client_"+m.Prom, m.Help, labels, nil)
	}
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- headDesc
	for _, d := range c.descs {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, s := range c.group.Series() {
		origin := s.Origin
		if s.Overflow() {
			origin = "other"
		}
		out <- timeToHead(s.Values, s.Transport, origin, s.Proxy)
		for sample, value := range s.Values {
			desc := c.descs[sample.Metric]
			if desc == nil {
				continue
			}
			labels := []string{s.Transport, origin, s.Proxy}
			if sample.Metric.Label != "" {
				labels = append(labels, sample.Label)
			}
			kind := prometheus.GaugeValue
			if sample.Metric.Kind == tally.Counter {
				kind = prometheus.CounterValue
			}
			out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		}
	}
}

func timeToHead(values tally.Values, labels ...string) prometheus.Metric {
	buckets := make(map[float64]uint64)
	for sample, value := range values {
		if sample.Metric != tally.HeadBuckets {
			continue
		}
		if bound, err := strconv.ParseFloat(sample.Label, 64); err == nil && !math.IsInf(bound, 1) {
			buckets[bound] = uint64(value)
		}
	}
	count, sum := values[tally.Sample{Metric: tally.HeadCount}], values[tally.Sample{Metric: tally.HeadSum}]
	return prometheus.MustNewConstHistogram(headDesc, uint64(count), sum, buckets, labels...)
}
