package prom_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/metricstest"
	"evenkeel.example/evenkeel/metrics/prom"
)

// scrape returns what Prometheus would read from a registry that holds only c.
func scrape(t *testing.T, c prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	if reply.Code != http.StatusOK {
		t.Fatal(reply.Body)
	}
	return reply.Body.String()
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

// Dashboards depend on every name and label in the file.
func TestNamesAndValues(t *testing.T) {
	want, err := os.ReadFile("testdata/full.txt")
	if err != nil {
		t.Fatal(err)
	}
	got := scrape(t, prom.NewCollector(metricstest.Of(metricstest.Full())))
	if !slices.Equal(sortedLines(got), sortedLines(string(want))) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if problems, err := promlint.New(strings.NewReader(got)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestTwoTransportsToOneOrigin(t *testing.T) {
	var g metrics.Group
	c := prom.NewGroupCollector(&g)
	g.Set("auth", metricstest.Of(evenkeel.OriginStats{Origin: "http://a:80", Requests: 1}))
	g.Set("odd\"\xff\n", metricstest.Of(evenkeel.OriginStats{Origin: "http://a:80", Requests: 2}))
	g.Set("gone", metricstest.Of(evenkeel.OriginStats{Origin: "http://a:80", Requests: 3}))
	g.Delete("gone")
	const want = `# HELP evenkeel_client_requests_total Requests made.
# TYPE evenkeel_client_requests_total counter
evenkeel_client_requests_total{origin="http://a:80",proxy="",transport="auth"} 1
evenkeel_client_requests_total{origin="http://a:80",proxy="",transport="odd\"�\n"} 2
# HELP `
	if got := scrape(t, c); !strings.Contains(got, want) {
		t.Errorf("got\n%s\nwant in it\n%s", got, want)
	}
}

func TestOverflow(t *testing.T) {
	c := prom.NewCollector(metricstest.Of(metricstest.Many(0, 5000)...))
	if n := strings.Count(scrape(t, c), "\nevenkeel_client_requests_total{"); n != 101 {
		t.Errorf("%d series, want 100 and the overflow", n)
	}
}
