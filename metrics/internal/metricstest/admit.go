package metricstest

import (
	"net/http"
	"net/http/httptest"

	"evenkeel.example/evenkeel/admit"
)

// RefuseExpired has package admit refuse one request for its deadline, and
// returns how many it has refused so in this process.
func RefuseExpired() uint64 {
	before := admit.ReadStats().Deadline
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Grpc-Timeout", "0n")
	admit.Handler(http.NotFoundHandler(), admit.Deadlines()).ServeHTTP(httptest.NewRecorder(), r)
	return before + 1
}
