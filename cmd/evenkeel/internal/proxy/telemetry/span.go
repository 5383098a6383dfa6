package telemetry

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// Span is the proxy's part in a trace.
type Span struct {
	tracer trace.Tracer
	span   trace.Span
	ctx    context.Context
	caller callerTrace

	attempt  trace.Span // It is the latest attempt's, or nil.
	attempts int
}

// Start begins a span, as a child of the one that the caller's headers name.
func (e *Exporter) Start(h http.Header, at time.Time) *Span {
	caller := readTrace(h)
	ctx, span := e.tracer.Start(caller.parent, "HTTP", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(at))
	return &Span{tracer: e.tracer, span: span, ctx: ctx, caller: caller}
}

// Inject makes the span the parent of the request that has these headers.
func (s *Span) Inject(h http.Header) { s.caller.inject(s.ctx, h) }

// knownMethods are those that the semantic conventions let a span be named for.
var knownMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT"}

// methodNames returns a method as it stands in a span's name, and in its attribute.
func methodNames(method string) (name, value string) {
	if slices.Contains(knownMethods, method) {
		return method, method
	}
	return "HTTP", "_OTHER"
}

// End describes the request and ends the span.
func (s *Span) End(e *Entry, scheme string) {
	defer s.span.End()
	if s.attempt != nil {
		s.attempt.End() // It does nothing if the attempt has ended.
	}
	if !s.span.IsRecording() {
		return
	}
	name, method := methodNames(e.Method)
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
	if e.Caller != "" {
		s.span.SetAttributes(attribute.String("evenkeel.proxy.caller", e.Caller))
	}
	if e.Reason != "" {
		s.span.SetAttributes(attribute.String("evenkeel.proxy.reason", e.Reason))
	}
	if e.Status >= 500 {
		s.span.SetStatus(codes.Error, e.Reason)
	}
}
