package clients

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"evenkeel.example/evenkeel"
)

func TestOtelHTTP(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		s := w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
			fmt.Fprint(rw, r.Header.Get("Traceparent"), string(must(io.ReadAll(r.Body))))
			if r.URL.Path == "/cut" {
				flush(rw)
				abort()
			}
		})
		spans := tracetest.NewSpanRecorder()
		client := &http.Client{Transport: otelhttp.NewTransport(w.transport(t),
			otelhttp.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans))),
			otelhttp.WithPropagators(propagation.TraceContext{}))}
		// post returns as much of the reply as came, and the one span that ended.
		post := func(ctx context.Context, url string) (string, trace.ReadOnlySpan) {
			spans.Reset()
			var body []byte
			if resp, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(" and the body")))); err == nil {
				body, _ = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			if n := len(spans.Ended()); n != 1 {
				t.Fatalf("%s: %d spans ended", url, n)
			}
			return string(body), spans.Ended()[0]
		}

		var record evenkeel.Record
		body, span := post(evenkeel.WithRecord(t.Context(), &record), s.URL)
		id := span.SpanContext()
		if want := fmt.Sprintf("00-%s-%s-01 and the body", id.TraceID(), id.SpanID()); body != want {
			t.Errorf("got %q, want %q", body, want)
		}
		attributes := attribute.NewSet(span.Attributes()...)
		if status, _ := attributes.Value("http.response.status_code"); status.AsInt64() != http.StatusOK || span.Status().Code == codes.Error {
			t.Errorf("the span has %v and %v", span.Status(), span.Attributes())
		}
		if got := record.Summary(); w.ours && (got.Delivery != evenkeel.Answered || got.Phase != evenkeel.PhaseDone) {
			t.Errorf("through the wrapper, the record is %+v", got)
		}
		for _, url := range []string{s.URL + "/cut", "https://" + refusing(t)} {
			if _, span := post(t.Context(), url); span.Status().Code != codes.Error {
				t.Errorf("%s: the span's status is %v", url, span.Status())
			}
		}
	})
}
