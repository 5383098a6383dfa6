package prom_test

import (
	"fmt"
	"testing"

	"evenkeel.example/evenkeel/metrics/internal/metricstest"
	"evenkeel.example/evenkeel/metrics/prom"
)

func TestAdmitRefusals(t *testing.T) {
	c := prom.NewAdmitCollector()
	want := fmt.Sprintf(`# HELP evenkeel_admit_refusals_total Requests that admission control refused.
# TYPE evenkeel_admit_refusals_total counter
evenkeel_admit_refusals_total{reason="deadline"} %d
evenkeel_admit_refusals_total{reason="overload"} 0
`, metricstest.RefuseExpired())
	if got := scrape(t, c); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
