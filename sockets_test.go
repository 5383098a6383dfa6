package evenkeel_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

// This file is the harness for tests on real sockets, which alone reach the
// code that polls descriptors.

// A flavor is a way for a server to speak.
type flavor string

const (
	overCleartext flavor = "cleartext"
	overTLS       flavor = "tls"
	overHTTP2     flavor = "h2"
)

func inEveryFlavor(t *testing.T, test func(*testing.T, flavor)) {
	for _, f := range []flavor{overCleartext, overTLS, overHTTP2} {
		t.Run(string(f), func(t *testing.T) { test(t, f) })
	}
}

// localServer is Go's server on loopback.
type localServer struct {
	*httptest.Server
	conns, open atomic.Int64
}

func serveLocally(t *testing.T, f flavor, handler http.HandlerFunc) *localServer {
	s := &localServer{Server: httptest.NewUnstartedServer(handler)}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.conns.Add(1)
			s.open.Add(1)
		case http.StateClosed, http.StateHijacked:
			s.open.Add(-1)
		}
	}
	s.TLS, s.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{simtest.ServerCert}}, f == overHTTP2
	if f == overCleartext {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// named is the server's URL with another host in it.
func named(url, host string) string { return strings.Replace(url, "127.0.0.1", host, 1) }

// loopbackNames resolves every name to 127.0.0.1.
type loopbackNames struct{}

func (loopbackNames) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return simtest.ParseAddrs("127.0.0.1"), nil
}

// newLocalTransport can reach nothing but this machine.
func newLocalTransport() *evenkeel.Transport {
	roots := simtest.ServerRoots.Clone()
	roots.AppendCertsFromPEM([]byte(os.Getenv(trustVariable)))
	return &evenkeel.Transport{Proxy: http.ProxyURL(nil), Resolver: loopbackNames{}, TLSClientConfig: &tls.Config{RootCAs: roots}}
}

func localTransport(t *testing.T) *evenkeel.Transport {
	rt := newLocalTransport()
	t.Cleanup(func() { rt.Close() })
	return rt
}

func mustGet(t *testing.T, rt http.RoundTripper, url string) (*http.Response, string) {
	t.Helper()
	resp, body, err := simtest.Fetch(rt, simtest.NewRequest(t.Context(), "GET", url, nil))
	if err != nil {
		t.Fatalf("GET %s: %v", url, err)
	}
	return resp, body
}

// eventually waits for a state that nothing announces. Only a fault reaches its limit.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("still not so after a minute: %s", what)
		}
	}
}

const childVariable, trustVariable = "EVENKEEL_TEST_CHILD", "EVENKEEL_TEST_TRUST"

// childsURL is what runInChild was given, or empty in the parent.
func childsURL() string { return os.Getenv(childVariable) }

// runInChild runs the test again in a process of its own, for what is read once
// a process or counted over all of one. The servers stay in the parent.
func runInChild(t *testing.T, url string, env ...string) {
	t.Helper()
	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run="+pattern)
	trust := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: simtest.ServerCert.Leaf.Raw})
	// The race detector would otherwise wait a second before it exits.
	cmd.Env = append(append(os.Environ(), childVariable+"="+url, trustVariable+"="+string(trust), "GORACE=atexit_sleep_ms=0"), env...)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("the child failed (%v):\n%s", err, out)
	}
	t.Logf("%s", out)
}

// openDescriptors is zero where the system does not list them.
func openDescriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}
