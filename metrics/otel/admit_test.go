package otel_test

import (
	"maps"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/metric"

	"evenkeel.example/evenkeel/metrics/internal/metricstest"
	"evenkeel.example/evenkeel/metrics/otel"
)

func TestAdmitRefusals(t *testing.T) {
	reader := sdk.NewManualReader()
	if _, err := otel.RegisterAdmit(sdk.NewMeterProvider(sdk.WithReader(reader))); err != nil {
		t.Fatal(err)
	}
	const series = "counter evenkeel.admit.refusals {request} evenkeel.refusal.reason="
	want := map[string]float64{series + "deadline": float64(metricstest.RefuseExpired()), series + "overload": 0}
	if got := collect(t, reader); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
