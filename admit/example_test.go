package admit_test

import (
	"crypto/tls"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"evenkeel.example/evenkeel/admit"
)

func ExampleHandler() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

	var refused atomic.Int64
	server := httptest.NewServer(admit.Handler(mux,
		admit.Exempt(func(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/metrics" }),
		admit.Deadlines(),
		admit.OnRefuse(func(*http.Request) { refused.Add(1) }),
	))
	defer server.Close()

	resp, err := server.Client().Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "refused:", refused.Load())
	// Output: 200 OK refused: 0
}

func ExamplePaceHandshakes() {
	// With an http.Server, set its TLSConfig field in the same way.
	server := httptest.NewUnstartedServer(admit.Handler(http.NotFoundHandler()))
	server.TLS = admit.PaceHandshakes(&tls.Config{MinVersion: tls.VersionTLS13})
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	resp, err := server.Client().Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Proto, tls.VersionName(resp.TLS.Version))
	// Output: HTTP/2.0 TLS 1.3
}
