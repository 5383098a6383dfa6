package shim_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
	"evenkeel.example/evenkeel/shim"
)

// server is Go's server on loopback. It offers HTTP/2 over TLS, and by default
// answers with what it saw.
type server struct {
	*httptest.Server
	conns atomic.Int64
}

func serve(t testing.TB, secure bool, handler http.HandlerFunc) *server {
	if handler == nil {
		handler = describe
	}
	s := &server{Server: httptest.NewUnstartedServer(handler)}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.conns.Add(1)
		}
	}
	if secure {
		s.TLS = &tls.Config{Certificates: []tls.Certificate{simtest.ServerCert}, ClientAuth: tls.RequestClientCert, NextProtos: []string{"h2", "http/1.1"}}
		s.EnableHTTP2 = true
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func describe(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s %s close=%t encoding=%s;", r.Proto, r.RequestURI, r.Close, r.Header.Get("Accept-Encoding"))
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		fmt.Fprint(w, " caller=", r.TLS.PeerCertificates[0].Subject.CommonName)
	}
}

func (s *server) addr() string { return s.Listener.Addr().String() }

// named is the server's URL with a name that only a test's resolver knows.
func (s *server) named() string { return strings.Replace(s.URL, "127.0.0.1", "svc.test", 1) }

func (s *server) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.addr())
}

func trusting() *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: simtest.ServerRoots.Clone()}, ForceAttemptHTTP2: true}
}

func from(t testing.TB, old *http.Transport, configure ...func(*evenkeel.Transport)) (*http.Transport, *shim.Handle) {
	std, handle := shim.From(old, configure...)
	t.Cleanup(std.CloseIdleConnections)
	return std, handle
}

// outcome is a GET's reply, or its error.
func outcome(t testing.TB, rt http.RoundTripper, url string, header ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	req := simtest.NewRequest(ctx, "GET", url, nil)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	_, body, err := simtest.Fetch(rt, req)
	if err != nil {
		return "error: " + err.Error()
	}
	return body
}

func want(t testing.TB, rt http.RoundTripper, url, phrase string, header ...string) {
	t.Helper()
	if got := outcome(t, rt, url, header...); !strings.Contains(got, phrase) {
		t.Errorf("GET %s gave %q, want %q", url, got, phrase)
	}
}

func wantRequests(t testing.TB, handle *shim.Handle, n uint64) {
	t.Helper()
	var requests uint64
	for _, o := range handle.Stats().Origins {
		requests += o.Requests
	}
	if requests != n {
		t.Errorf("%d requests went through Evenkeel, want %d", requests, n)
	}
}

func decision(handle *shim.Handle, topic string) evenkeel.Decision {
	return simtest.Decision(handle.Stats().Origins[0], topic)
}

const distrusted = "unknown authority"

func nobody() *x509.CertPool { return x509.NewCertPool() }

type resolverFunc func(ctx context.Context, host string) error

// LookupNetIP gives loopback, unless the function fails.
func (f resolverFunc) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	return simtest.ParseAddrs("127.0.0.1"), f(ctx, host)
}

var loopback = resolverFunc(func(context.Context, string) error { return nil })
