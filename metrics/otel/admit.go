package otel

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"evenkeel.example/evenkeel/admit"
)

// RegisterAdmit reports what package admit has refused in this process, as
// evenkeel.admit.refusals, until the result's Unregister is called.
func RegisterAdmit(p metric.MeterProvider) (metric.Registration, error) {
	const name, reason = "evenkeel.admit.refusals", attribute.Key("evenkeel.refusal.reason")
	meter := p.Meter(scope)
	refusals, err := meter.Int64ObservableCounter(name, metric.WithDescription("Requests that admission control refused."), metric.WithUnit("{request}"))
	if err != nil {
		return nil, fmt.Errorf("evenkeel: instrument %s: %w", name, err)
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		stats := admit.ReadStats()
		o.ObserveInt64(refusals, int64(stats.Overload), metric.WithAttributes(reason.String("overload")))
		o.ObserveInt64(refusals, int64(stats.Deadline), metric.WithAttributes(reason.String("deadline")))
		return nil
	}, refusals)
}
