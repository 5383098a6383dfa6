package telemetry

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"evenkeel.example/evenkeel/internal/proxyctx"
)

// BeginAttempt begins a child span for one attempt to send req, and makes it the
// parent wherever the request's headers name the last one.
func (s *Span) BeginAttempt(req *http.Request, upstream string) {
	if !s.span.IsRecording() {
		return
	}
	last := s.span
	if s.attempt != nil {
		last = s.attempt
		last.End() // It does nothing if the attempt has ended.
	}
	name, method := methodNames(req.Method)
	_, s.attempt = s.tracer.Start(s.ctx, name+" "+upstream, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
		attribute.String("http.request.method", method),
		attribute.String("server.address", req.URL.Hostname()),
		attribute.String("evenkeel.proxy.upstream", upstream),
	))
	if s.attempts > 0 {
		s.attempt.SetAttributes(attribute.Int("http.request.resend_count", s.attempts))
	}
	s.attempts++
	from, to := last.SpanContext().SpanID().String(), s.attempt.SpanContext().SpanID().String()
	for _, field := range spanFields {
		if values := req.Header[field]; len(values) == 1 {
			req.Header[field] = []string{strings.Replace(values[0], from, to, 1)}
		}
	}
}

// EndAttempt ends the span of the latest attempt.
func (s *Span) EndAttempt(a proxyctx.Attempt) {
	if s.attempt == nil {
		return
	}
	defer s.attempt.End()
	if a.Addr.IsValid() {
		s.attempt.SetAttributes(attribute.String("network.peer.address", a.Addr.String()))
	}
	failure := cmp.Or(a.Cause, "_OTHER")
	if res := a.Response; res != nil {
		version := strings.TrimPrefix(res.Proto, "HTTP/")
		if res.ProtoMajor > 1 {
			version = strconv.Itoa(res.ProtoMajor)
		}
		s.attempt.SetAttributes(attribute.Int("http.response.status_code", res.StatusCode), attribute.String("network.protocol.version", version))
		if res.StatusCode < 400 {
			return
		}
		failure = strconv.Itoa(res.StatusCode)
	}
	s.attempt.SetAttributes(attribute.String("error.type", failure))
	s.attempt.SetStatus(codes.Error, "")
}
