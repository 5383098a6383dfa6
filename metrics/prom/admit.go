package prom

import (
	"github.com/prometheus/client_golang/prometheus"

	"evenkeel.example/evenkeel/admit"
)

// NewAdmitCollector returns a collector of evenkeel_admit_refusals_total, which
// counts what package admit has refused in this process, by the label reason.
func NewAdmitCollector() prometheus.Collector {
	return admitCollector{prometheus.NewDesc("evenkeel_admit_refusals_total", "Requests that admission control refused.", []string{"reason"}, nil)}
}

type admitCollector struct{ desc *prometheus.Desc }

func (c admitCollector) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

func (c admitCollector) Collect(out chan<- prometheus.Metric) {
	stats := admit.ReadStats()
	out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(stats.Overload), "overload")
	out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(stats.Deadline), "deadline")
}
