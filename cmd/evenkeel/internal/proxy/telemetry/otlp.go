package telemetry

import (
	"context"
	"errors"
	"strings"

	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/otel"
)

// Exporter sends metrics and spans to a collector, by OTLP over HTTP.
type Exporter struct {
	meters *sdkmetric.MeterProvider
	spans  *sdktrace.TracerProvider
	tracer trace.Tracer
}

// NewExporter starts to export. It does not wait for the collector. What c
// leaves open is taken from OpenTelemetry's environment variables.
func NewExporter(c config.OTLP, own *Metrics, transports *metrics.Group) (*Exporter, error) {
	ctx := context.Background()
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "evenkeel-proxy")),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if errors.Is(err, resource.ErrPartialResource) {
		global.Handle(err) // What could be read of the environment still holds.
	} else if err != nil {
		return nil, err
	}
	base := strings.TrimSuffix(c.URL.String(), "/")
	metricSink, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(base+"/v1/metrics"))
	if err != nil {
		return nil, err
	}
	spanSink, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(base+"/v1/traces"))
	if err != nil {
		return nil, err
	}
	reader := sdkmetric.NewPeriodicReader(metricSink, sdkmetric.WithProducer(bridge.NewMetricProducer(bridge.WithGatherer(own.registry))))
	e := &Exporter{
		meters: sdkmetric.NewMeterProvider(sdkmetric.WithResource(service), sdkmetric.WithReader(reader)),
		spans: sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(spanSink),
			sdktrace.WithSampler(newSampler(c.Sample))),
	}
	e.tracer = e.spans.Tracer("evenkeel.example/evenkeel/proxy")
	if _, err := otel.RegisterGroup(e.meters, transports); err != nil {
		return nil, errors.Join(err, e.Close(ctx))
	}
	return e, nil
}

// Close sends what is left, until ctx ends.
func (e *Exporter) Close(ctx context.Context) error {
	return errors.Join(e.spans.Shutdown(ctx), e.meters.Shutdown(ctx))
}
