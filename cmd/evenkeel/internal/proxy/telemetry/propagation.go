package telemetry

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// B3 has a form with one header, and a form with several. Either propagator reads both.
var (
	b3Single   = b3.New(b3.WithInjectEncoding(b3.B3SingleHeader))
	b3Multiple = b3.New(b3.WithInjectEncoding(b3.B3MultipleHeader))
)

// spanFields are the headers that name a request's parent span.
var spanFields = [...]string{"Traceparent", "B3", "X-B3-Spanid"}

// callerTrace is what a request's headers say of its trace.
type callerTrace struct {
	parent context.Context // It has the caller's span, if the headers name one.
	w3c    bool            // A valid traceparent names it.
	b3     bool            // B3's headers name its trace, or only say whether to sample.
}

// readTrace prefers W3C's headers to B3's.
func readTrace(h http.Header) callerTrace {
	t := callerTrace{parent: context.Background()}
	if h["Traceparent"] != nil {
		t.parent = propagation.TraceContext{}.Extract(t.parent, propagation.HeaderCarrier(h))
		t.w3c = trace.SpanContextFromContext(t.parent).IsValid()
	}
	if h["B3"] == nil && h["X-B3-Traceid"] == nil && h["X-B3-Sampled"] == nil {
		return t
	}
	ctx := b3Single.Extract(context.Background(), propagation.HeaderCarrier(h))
	named, choice := trace.SpanContextFromContext(ctx), b3Choice(h)
	switch {
	case t.w3c:
		t.b3 = named.TraceID() == trace.SpanContextFromContext(t.parent).TraceID()
	case named.IsValid() && choice != undecided:
		t.parent, t.b3 = ctx, true
	case named.IsValid() || choice != undecided:
		t.parent, t.b3 = context.WithValue(trace.ContextWithRemoteSpanContext(t.parent, named), choiceKey{}, choice), true
	}
	return t
}

// inject names the span of ctx in h, by W3C's headers and in the caller's form of B3.
// A tracestate belongs to the traceparent that it came with, and so goes with it.
func (t callerTrace) inject(ctx context.Context, h http.Header) {
	if !t.w3c {
		delete(h, "Tracestate")
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(h))
	if t.b3 && h["B3"] != nil {
		b3Single.Inject(ctx, propagation.HeaderCarrier(h))
	}
	if t.b3 && (h["X-B3-Traceid"] != nil || h["X-B3-Sampled"] != nil) {
		delete(h, "X-B3-Parentspanid") // It is the parent of the caller's span.
		b3Multiple.Inject(ctx, propagation.HeaderCarrier(h))
	}
}

// TraceID is the trace that a request's headers name, or empty.
func TraceID(h http.Header) string {
	if span := trace.SpanContextFromContext(readTrace(h).parent); span.IsValid() {
		return span.TraceID().String()
	}
	return ""
}

// A choice is whether a caller wants its trace recorded. Unlike W3C's headers, B3's
// can leave that open, or state it without naming a span.
type choice uint8

const (
	undecided choice = iota
	record
	skip
)

type choiceKey struct{}

func b3Choice(h http.Header) choice {
	state := h.Get("X-B3-Sampled")
	if h.Get("X-B3-Flags") == "1" {
		state = "d"
	}
	if single := h.Get("B3"); single != "" {
		state = single
		if parts := strings.SplitN(single, "-", 4); len(parts) > 2 {
			state = parts[2]
		}
	}
	switch strings.ToLower(state) {
	case "1", "true", "d":
		return record
	case "0", "false":
		return skip
	}
	return undecided
}

// sampler follows the caller's choice, and records a share of the other traces.
type sampler struct {
	sdktrace.Sampler
	share sdktrace.Sampler
}

func newSampler(share float64) sampler {
	byShare := sdktrace.TraceIDRatioBased(share)
	return sampler{sdktrace.ParentBased(byShare), byShare}
}

func (s sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	switch c, given := p.ParentContext.Value(choiceKey{}).(choice); {
	case !given || p.Kind != trace.SpanKindServer:
		return s.Sampler.ShouldSample(p)
	case c == record:
		return sdktrace.AlwaysSample().ShouldSample(p)
	case c == skip:
		return sdktrace.NeverSample().ShouldSample(p)
	}
	return s.share.ShouldSample(p)
}
