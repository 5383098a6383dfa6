package diagnosis

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics/debug"
	"evenkeel.example/evenkeel/metrics/prom"
)

// The proxy refuses a tunnel, is down for a while, and forwards a request.
func TestOutputsOfALiveTransportHoldNoCredentials(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 403 <script>\r\n\r\n")
			conn.Close()
		}
	}))
	defer proxy.Close()
	via := &url.URL{Scheme: "http", User: url.UserPassword("me", "hunter2"), Host: proxy.Listener.Addr().String()}

	dir := t.TempDir()
	events, err := os.Create(filepath.Join(dir, "events"))
	if err != nil {
		t.Fatal(err)
	}
	defer events.Close()
	var down atomic.Bool
	transport := &evenkeel.Transport{
		Proxy: http.ProxyURL(via), Logger: slog.New(slog.NewTextHandler(events, nil)),
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if down.Load() {
				return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}
	defer transport.Close()
	var record evenkeel.Record
	get := func(scheme string) error {
		req, _ := http.NewRequestWithContext(evenkeel.WithRecord(t.Context(), &record), http.MethodGet, scheme+"://me:hunter2@127.0.0.1:1/hunter2?key=hunter2", nil)
		req.Header.Set("Authorization", "hunter2")
		resp, err := transport.RoundTrip(req)
		if err == nil {
			resp.Body.Close()
		}
		return err
	}
	refused := get("https")
	down.Store(true)
	for range 5 {
		_ = get("https")
	}
	down.Store(false)
	if err := get("http"); err != nil || refused == nil {
		t.Fatalf("forwarding gave %v, and the tunnel %v", err, refused)
	}

	registry, page := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	registry.MustRegister(prom.NewCollector(transport))
	if err := prometheus.WriteToTextfile(filepath.Join(dir, "metrics"), registry); err != nil {
		t.Fatal(err)
	}
	stats, _ := json.Marshal(transport.Stats())
	debug.Handler(transport).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	metrics, _ := os.ReadFile(filepath.Join(dir, "metrics"))
	logged, _ := os.ReadFile(events.Name())
	for name, text := range map[string]string{
		"stats": string(stats), "page": page.Body.String(), "metrics": string(metrics), "events": string(logged), "record": fmt.Sprint(record.Summary()),
	} {
		if !strings.Contains(text, "127.0.0.1:") || strings.Contains(text, "hunter2") || name == "page" && strings.Contains(text, "<script") {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}
