package proxy

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerSpan  = "00f067aa0ba902b7"
	traceparent = "00-" + traceID + "-" + callerSpan + "-01"
)

func TestAccessLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "name: orders, auth: {url: 'http://up.test/auth'}", "")+"access_log: stdout",
			func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(20 * time.Millisecond)
				if r.URL.Path != "/auth" {
					time.Sleep(50 * time.Millisecond)
					fmt.Fprint(w, "reply")
				}
			})
		r.raw("POST http://me:secret@front.test/a\"b?token=secret HTTP/1.1\nHost: a\nAuthorization: secret\nCookie: secret\nTraceparent: " + traceparent + "\nContent-Length: 2\n\nab")
		r.stop()
		var line map[string]any
		if err := json.Unmarshal([]byte(r.stdout.String()), &line); err != nil || strings.Contains(r.stdout.String(), "secret") {
			t.Fatalf("%v: %s", err, r.stdout.String())
		}
		for key, want := range map[string]any{
			"route": "orders", "upstream": "up", "method": "POST", "host": "front.test", "path": `/a"b`, "status": 200.0,
			"bytes_in": 2.0, "bytes_out": 5.0, "trace_id": traceID, "attempts": 1.0, "upstream_protocol": "HTTP/1.1",
			"duration_ms": 90.0, "auth_ms": 20.0, "upstream_ms": 70.0, "queue_ms": 0.0, "connect_ms": 0.0,
		} {
			if line[key] != want {
				t.Errorf("%s is %v, want %v", key, line[key], want)
			}
		}
	})
}

func TestReloadReopensTheAccessLog(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be renamed")
	}
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "access.log")
		yaml := simple("http://up.test", "", "") + "access_log: " + file
		r := startInMemory(t, yaml, says(""))
		r.get("/before")
		time.Sleep(time.Second)
		if err := os.Rename(file, file+".1"); err != nil {
			t.Fatal(err)
		}
		r.mustReload(yaml)
		r.get("/after")
		r.stop()
		for name, want := range map[string]string{file + ".1": "/before", file: "/after"} {
			if text := string(must(os.ReadFile(name))); strings.Count(text, "\n") != 1 || !strings.Contains(text, want) {
				t.Errorf("%s has %q", name, text)
			}
		}
	})
}

func TestAdminPort(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan bool), make(chan bool)
	up := backend(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/a/held" {
			arrived <- true
			<-release
		}
	})
	bare := start(t, simple(up.URL, "", ""))
	bare.get("/")
	if bare.admin != nil {
		t.Error("the admin port is on by default")
	}
	if bare.stdout.String() != "" {
		t.Error("the access log is on by default")
	}

	r := start(t, simple(up.URL, "path: /a, breaker: {}", "")+"admin: localhost:0")
	admin := func(path string) reply { return r.read(r.h1.Get("http://" + r.admin.Addr().String() + path)) }
	r.get("/a")
	r.get("/b")
	admin("/healthz").want(t, 200, "")
	admin("/readyz").want(t, 200, "")
	var metrics string
	eventually(t, "the last request is counted, which follows its reply", func() bool {
		metrics = admin("/metrics").want(t, 200, "").body
		return strings.Contains(metrics, "no_route")
	})
	for _, want := range []string{
		`evenkeel_proxy_requests_total{code="200",listener="127.0.0.1:0",reason="",route="up"} 1`,
		`evenkeel_proxy_requests_total{code="404",listener="127.0.0.1:0",reason="no_route",route=""} 1`,
		`evenkeel_proxy_route_breaker_open{listener="127.0.0.1:0",route="up"} 0`,
		`evenkeel_client_requests_total{origin="` + up.URL + `",proxy="",transport="up"} 1`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s in:\n%s", want, metrics)
		}
	}
	for _, path := range []string{"/debug", "/debug/pools"} {
		if page := admin(path).want(t, 200, "").body; !strings.Contains(page, up.Listener.Addr().String()) {
			t.Errorf("%s lacks the upstream:\n%s", path, page)
		}
	}

	w := r.dial("GET /a/held HTTP/1.1\nHost: a\n\n")
	<-arrived
	go r.stop()
	<-r.stopping
	admin("/readyz").want(t, 503, "")
	admin("/healthz").want(t, 200, "")
	close(release)
	w.reply().want(t, 200, "")
}

func TestOTLP(t *testing.T) {
	t.Parallel()
	// On the wire these are the same as the export requests.
	var traces tracepb.TracesData
	var metrics metricspb.MetricsData
	collector := backend(t, func(_ http.ResponseWriter, r *http.Request) {
		into := map[string]proto.Message{"/otlp/v1/traces": &traces, "/otlp/v1/metrics": &metrics}[r.URL.Path]
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(must(io.ReadAll(r.Body)), into); err != nil {
			t.Error(err)
		}
	})
	url, seen := recorder(t)
	r := start(t, simple(url, "name: orders", "")+"otlp: {url: '"+collector.URL+"/otlp/', sample: 0}")
	r.get("/sampled?token=secret", "Traceparent", traceparent, "Tracestate", "a=b")
	r.get("/not-sampled", "Tracestate", "of=another")
	r.stop()
	collector.Close()

	if len(traces.ResourceSpans) != 1 || len(traces.ResourceSpans[0].ScopeSpans[0].Spans) != 2 {
		t.Fatalf("got %v", &traces)
	}
	attempt, span := traces.ResourceSpans[0].ScopeSpans[0].Spans[0], traces.ResourceSpans[0].ScopeSpans[0].Spans[1]
	if text := span.String(); span.Name != "GET orders" || hex.EncodeToString(span.ParentSpanId) != callerSpan || !strings.Contains(text, "/sampled") || strings.Contains(text, "secret") {
		t.Errorf("got %s", text)
	}
	if h := (<-seen).Header; h.Get("Traceparent") != fmt.Sprintf("00-%s-%x-01", traceID, attempt.SpanId) || h.Get("Tracestate") != "a=b" {
		t.Errorf("upstream got %v", h)
	}
	if h := (<-seen).Header; h["Traceparent"] == nil || h["Tracestate"] != nil {
		t.Errorf("with a new trace, upstream got %v", h)
	}
	for _, name := range []string{"evenkeel_proxy_requests_total", "http.client.open_connections"} {
		if !strings.Contains(metrics.String(), name) {
			t.Errorf("%s was not exported", name)
		}
	}
}

func TestFlawedResourceAttributesArePassedOver(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team=pay,")
	var exported output
	collector := backend(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&exported, r.Body) })
	r := start(t, simple(backend(t, says("")).URL, "", "")+"otlp: {url: '"+collector.URL+"'}")
	r.get("/").want(t, 200, "")
	r.stop()
	if !strings.Contains(exported.String(), "team") {
		t.Error("the sound attribute was lost")
	}
}
