// Package otel reports Evenkeel's statistics as OpenTelemetry metrics.
//
// It provides http.client.open_connections of the semantic conventions, and the
// rest under evenkeel.client. The conventions' metrics of requests are left to
// otelhttp, which wraps a transport as usual.
//
// The first 100 origins of a transport get series of their own, and the rest
// are summed under server.address="_OTHER". Counters never fall, even when the
// transport forgets an origin or is replaced.
package otel

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/tally"
)

const scope = "evenkeel.example/evenkeel/metrics/otel"

// Register reports one transport, as evenkeel.transport="default", until the
// result's Unregister is called. For several use [RegisterGroup].
func Register(p metric.MeterProvider, s metrics.Source) (metric.Registration, error) {
	return register(p.Meter(scope), tally.Single(s))
}

// RegisterGroup reports whatever g holds at each collection, until the result's
// Unregister is called.
func RegisterGroup(p metric.MeterProvider, g *metrics.Group) (metric.Registration, error) {
	return register(p.Meter(scope), (*tally.Group)(g))
}

func register(meter metric.Meter, g *tally.Group) (metric.Registration, error) {
	var all []metric.Observable
	instruments := make(map[*tally.Metric]metric.Observable)
	for _, m := range tally.Metrics {
		instrument, err := newInstrument(meter, m)
		if err != nil {
			return nil, fmt.Errorf("evenkeel: instrument %s: %w", m.OTel, err)
		}
		instruments[m] = instrument
		all = append(all, instrument)
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, s := range g.Series() {
			observe(o, instruments, s)
		}
		return nil
	}, all...)
}

func newInstrument(meter metric.Meter, m *tally.Metric) (metric.Observable, error) {
	help, unit := metric.WithDescription(m.Help), metric.WithUnit(m.Unit)
	switch {
	case m.Kind == tally.Gauge:
		return meter.Float64ObservableGauge(m.OTel, help, unit)
	case m.Kind == tally.UpDown:
		return meter.Int64ObservableUpDownCounter(m.OTel, help, unit)
	case m.Unit == "s":
		return meter.Float64ObservableCounter(m.OTel, help, unit)
	}
	return meter.Int64ObservableCounter(m.OTel, help, unit)
}

func observe(o metric.Observer, instruments map[*tally.Metric]metric.Observable, s tally.Series) {
	common := slices.Clip(attributesOf(s))
	for sample, value := range s.Values {
		attrs := common
		if key := sample.Metric.Attribute; key != "" {
			attrs = append(attrs, attribute.String(key, sample.Label))
		}
		switch instrument := instruments[sample.Metric].(type) {
		case metric.Int64Observable:
			o.ObserveInt64(instrument, int64(value), metric.WithAttributes(attrs...))
		case metric.Float64Observable:
			o.ObserveFloat64(instrument, value, metric.WithAttributes(attrs...))
		}
	}
}

func attributesOf(s tally.Series) []attribute.KeyValue {
	attrs := []attribute.KeyValue{attribute.String("evenkeel.transport", s.Transport)}
	if s.Overflow() {
		return append(attrs, attribute.String("server.address", "_OTHER"))
	}
	if s.Proxy != "" {
		attrs = append(attrs, attribute.String("evenkeel.proxy", s.Proxy))
	}
	// url.Parse would refuse an IPv6 zone, which an origin leaves unescaped.
	scheme, authority, _ := strings.Cut(s.Origin, "://")
	u := url.URL{Host: authority}
	attrs = append(attrs, attribute.String("url.scheme", scheme), attribute.String("server.address", u.Hostname()))
	if port, err := strconv.Atoi(u.Port()); err == nil {
		attrs = append(attrs, attribute.Int("server.port", port))
	}
	return attrs
}
