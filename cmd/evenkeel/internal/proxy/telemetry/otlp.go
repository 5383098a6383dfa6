package telemetry

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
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
			sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(c.Sample)))),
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

// Span is the proxy's part in a trace.
type Span struct {
	span      trace.Span
	ctx       context.Context
	continues bool // The caller named a valid parent.
}

// Start begins a span, as a child of the one that the caller's headers name.
func (e *Exporter) Start(caller http.Header, at time.Time) *Span {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(caller))
	continues := trace.SpanContextFromContext(ctx).IsValid()
	ctx, span := e.tracer.Start(ctx, "HTTP", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(at))
	return &Span{span, ctx, continues}
}

// Inject makes the span the parent of the request that has these headers.
// A tracestate belongs to the traceparent that it came with, and so goes with it
// if the span begins a new trace.
func (s *Span) Inject(h http.Header) {
	if !s.continues {
		delete(h, "Tracestate")
	}
	propagation.TraceContext{}.Inject(s.ctx, propagation.HeaderCarrier(h))
}

// knownMethods are those that the semantic conventions let a span be named for.
var knownMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT"}

// End describes the request and ends the span.
func (s *Span) End(e *Entry, scheme string) {
	defer s.span.End()
	if !s.span.IsRecording() {
		return
	}
	name, method := "HTTP", "_OTHER"
	if slices.Contains(knownMethods, e.Method) {
		name, method = e.Method, e.Method
	}
	s.span.SetName(strings.TrimSpace(name + " " + e.Route))
	s.span.SetAttributes(
		attribute.String("http.request.method", method),
		attribute.Int("http.response.status_code", e.Status),
		attribute.String("url.scheme", scheme),
		attribute.String("url.path", strings.ToValidUTF8(e.Path, "\ufffd")),
		attribute.String("network.peer.address", e.Peer),
		attribute.String("evenkeel.proxy.route", e.Route),
		attribute.String("evenkeel.proxy.upstream", e.Upstream),
		attribute.Int("evenkeel.proxy.attempts", e.Attempts),
		attribute.Float64("evenkeel.proxy.auth_ms", e.AuthTime.value()),
		attribute.Float64("evenkeel.proxy.queue_ms", e.QueueTime.value()),
		attribute.Float64("evenkeel.proxy.connect_ms", e.ConnectTime.value()),
		attribute.Float64("evenkeel.proxy.upstream_ms", e.UpstreamTime.value()),
	)
	if e.Reason != "" {
		s.span.SetAttributes(attribute.String("evenkeel.proxy.reason", e.Reason))
	}
	if e.Status >= 500 {
		s.span.SetStatus(codes.Error, e.Reason)
	}
}

// TraceID is the trace that a request's headers name, or empty.
func TraceID(h http.Header) string {
	if h["Traceparent"] == nil {
		return ""
	}
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(h))
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		return span.TraceID().String()
	}
	return ""
}
