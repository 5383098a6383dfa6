package prom_test

import (
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/metricstest"
	"evenkeel.example/evenkeel/metrics/prom"
)

// Dashboards depend on every name and label in the file.
func TestNamesAndValues(t *testing.T) {
	want, err := os.Open("testdata/full.txt")
	if err != nil {
		t.Fatal(err)
	}
	defer want.Close()
	c := prom.NewCollector(metricstest.Of(metricstest.Full()))
	if err := testutil.CollectAndCompare(c, want); err != nil {
		t.Error(err)
	}
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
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
`
	if err := testutil.CollectAndCompare(c, strings.NewReader(want), "evenkeel_client_requests_total"); err != nil {
		t.Error(err)
	}
}

func TestOverflow(t *testing.T) {
	c := prom.NewCollector(metricstest.Of(metricstest.Many(0, 5000)...))
	if n := testutil.CollectAndCount(c, "evenkeel_client_requests_total"); n != 101 {
		t.Errorf("%d series, want 100 and the overflow", n)
	}
}
