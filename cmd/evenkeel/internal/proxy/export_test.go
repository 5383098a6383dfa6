package proxy

import (
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// traced starts a proxy that exports spans. The function that it returns stops
// the proxy, and gives them in the order in which they ended.
func traced(t *testing.T, yaml, sample string) (*rig, func() []*tracepb.Span) {
	var exported output
	collector := backend(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/traces" {
			_, _ = io.Copy(&exported, r.Body)
		}
	})
	r := start(t, fmt.Sprintf("%sotlp: {url: %q, sample: %s}", yaml, collector.URL, sample))
	return r, func() (spans []*tracepb.Span) {
		r.stop()
		var traces tracepb.TracesData
		if err := proto.Unmarshal([]byte(exported.String()), &traces); err != nil {
			t.Fatal(err)
		}
		for _, batch := range traces.ResourceSpans {
			spans = append(spans, batch.ScopeSpans[0].Spans...)
		}
		return spans
	}
}

func attributeOf(span *tracepb.Span, key string) string {
	for _, a := range span.Attributes {
		if a.Key == key {
			return a.Value.GetStringValue()
		}
	}
	return ""
}

func TestEachAttemptHasASpan(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http1", "http2"} {
		var calls atomic.Int32
		parents := make(chan string, 2)
		r, finish := traced(t, simple(backend(t, func(w http.ResponseWriter, r *http.Request) {
			parents <- r.Header.Get("Traceparent") + " " + r.Header.Get("B3")
			if calls.Add(1) == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}).URL, "retries: 1", "protocol: "+protocol), "0")
		r.get("/", "B3", traceID+"-"+callerSpan+"-1").want(t, 200, "")
		spans := finish()
		if len(spans) != 3 || hex.EncodeToString(spans[2].ParentSpanId) != callerSpan {
			t.Fatalf("got %v", spans)
		}
		for i, failure := range []string{"503", ""} {
			s := spans[i]
			if s.Kind != tracepb.Span_SPAN_KIND_CLIENT || string(s.ParentSpanId) != string(spans[2].SpanId) ||
				attributeOf(s, "error.type") != failure || attributeOf(s, "network.peer.address") != "127.0.0.1" {
				t.Errorf("attempt %d is %v", i, s)
			}
			if got, want := <-parents, fmt.Sprintf("00-%[1]s-%[2]x-01 %[1]s-%[2]x-1", traceID, s.SpanId); got != want {
				t.Errorf("attempt %d named %s, want %s", i, got, want)
			}
		}
	}
	r, finish := traced(t, simple("http://"+deadAddr(t), "", ""), "1")
	r.get("/").want(t, 502, "connect_failed")
	if spans := finish(); len(spans) != 2 || attributeOf(spans[0], "error.type") != "connect" {
		t.Errorf("got %v", spans)
	}
}

func TestB3(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	const other = "00000000000000000000000000000007"
	ids := regexp.MustCompile(`[0-9a-f]{16,32}`)
	// In what the upstream gets, T is the caller's trace, S its span, and N any other id.
	for _, c := range []struct{ sample, sent, want string }{
		{"0", "B3 T-S-1-S", "00-T-N-01 T-N-1"},
		{"0", "B3 T-S-d", "00-T-N-01 T-N-d"},
		{"1", "B3 T-S-0", "00-T-N-00 T-N-0"},
		{"1", "B3 T-S", "00-T-N-01 T-N-1"},
		{"0", "B3 T-S", "00-T-N-00 T-N-0"},
		{"1", "B3 0", "00-N-N-00 N-N-0"},
		{"1", "B3 nonsense", "00-N-N-01 nonsense"},
		{"0", "X-B3-TraceId T X-B3-SpanId S X-B3-ParentSpanId S X-B3-Sampled 1", "00-T-N-01 T N 1"},
		{"1", "X-B3-Sampled 0", "00-N-N-00 N N 0"},
		{"0", "Traceparent 00-T-S-01 B3 T-S-1", "00-T-N-01 T-N-1"},
		{"0", "Traceparent 00-" + other + "-S-01 B3 T-S-0", "00-N-N-01 T-S-0"},
		{"1", "", "00-N-N-01"},
	} {
		r, finish := traced(t, simple(url, "", ""), c.sample)
		header := strings.Fields(c.sent)
		for i := 1; i < len(header); i += 2 {
			header[i] = strings.NewReplacer("T", traceID, "S", callerSpan).Replace(header[i])
		}
		r.get("/", header...).want(t, 200, "")
		var got []string
		h := (<-seen).Header
		for _, name := range []string{"Traceparent", "B3", "X-B3-Traceid", "X-B3-Spanid", "X-B3-Parentspanid", "X-B3-Sampled"} {
			got = append(got, h[name]...)
		}
		text := ids.ReplaceAllStringFunc(strings.Join(got, " "), func(id string) string {
			if letter, ok := map[string]string{traceID: "T", callerSpan: "S"}[id]; ok {
				return letter
			}
			return "N"
		})
		if spans := finish(); text != c.want || (spans != nil) != strings.Contains(c.want, "-01") {
			t.Errorf("%s: got %q and %d spans, want %q", c.sent, text, len(spans), c.want)
		}
	}

	r := start(t, simple(url, "", "")+"access_log: stdout")
	r.get("/", "B3", traceID+"-"+callerSpan)
	r.stop()
	if got := (<-seen).Header.Get("B3"); got != traceID+"-"+callerSpan || !strings.Contains(r.stdout.String(), traceID) {
		t.Errorf("without otlp, the upstream got %s, and the log %s", got, &r.stdout)
	}
}

func TestStatsD(t *testing.T) {
	t.Parallel()
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer socket.Close()
	r := start(t, simple(backend(t, says("")).URL, "path: /a", "")+
		fmt.Sprintf("statsd: {address: %q}\nzone: 'a,b|c'\nzones: {'a,b|c': 127.0.0.0/8, wide: 0.0.0.0/0}", socket.LocalAddr()))
	for _, path := range []string{"/a", "/a", "/b"} {
		r.get(path)
	}
	r.stop()

	// A count may come in parts, and the environment may add tags.
	missing := map[string]int{
		`evenkeel\.proxy\.requests:(\d)\|c\|#.*listener:127.0.0.1:0,route:up,code:200`:        2,
		`evenkeel\.proxy\.requests:(\d)\|c\|#.*listener:127.0.0.1:0,code:404,reason:no_route`: 1,
		`evenkeel\.proxy\.request_duration:[\d.]+\|ms\|#.*route:up`:                           2,
		`evenkeel\.proxy\.zone_requests:(\d)\|c\|#.*from:a_b_c,to:a_b_c`:                      2,
		`evenkeel\.proxy\.upstream_pending:0\|g\|#.*upstream:up`:                              1,
		`evenkeel\.client\.requests:(\d)\|c\|#.*transport:up`:                                 2,
	}
	_ = socket.SetReadDeadline(time.Now().Add(30 * time.Second))
	for buffer := make([]byte, 64<<10); len(missing) > 0; {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			t.Fatalf("never got %v", missing)
		}
		for pattern := range missing {
			for _, m := range regexp.MustCompile(`(?m)^`+pattern+`$`).FindAllSubmatch(buffer[:n], -1) {
				count := 1
				if len(m) > 1 {
					count = int(m[1][0] - '0')
				}
				missing[pattern] -= count
			}
			if missing[pattern] == 0 {
				delete(missing, pattern)
			}
		}
	}
}
