package fleet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
)

func inBothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("h1", func(t *testing.T) { t.Parallel(); test(t, false) })
	t.Run("h2", func(t *testing.T) { t.Parallel(); test(t, true) })
}

func trusting(t *testing.T, roots *x509.CertPool) *evenkeel.Transport {
	rt := &evenkeel.Transport{Proxy: http.ProxyURL(nil), TLSClientConfig: &tls.Config{RootCAs: roots}}
	t.Cleanup(func() { rt.Close() })
	return rt
}

func serve(t *testing.T, l net.Listener, cert tls.Certificate, http2 bool, handler http.HandlerFunc) *http.Server {
	s := &http.Server{
		Handler: handler, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}},
	}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetHTTP2(http2)
	go s.ServeTLS(l, "", "") //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { s.Close() })
	return s
}

// post makes a request that is never replayed, so that no retry hides a failure.
func post(ctx context.Context, rt http.RoundTripper, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("data"))
	if err != nil {
		return "", err
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// offer calls request 100 times a second, each on its own goroutine, until the
// result is called. That waits for them.
func offer(request func()) (stop func()) {
	var all sync.WaitGroup
	over := make(chan struct{})
	all.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-tick:
				all.Go(request)
			case <-over:
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(over); all.Wait() })
}

// hangTimeout is a limit that only a fault reaches.
const hangTimeout = 90 * time.Second

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > hangTimeout {
			t.Fatalf("still not so after %v: %s", hangTimeout, what)
		}
	}
}
