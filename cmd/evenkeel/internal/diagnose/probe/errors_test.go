package probe

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/testcert"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\r\n\x1b") || len(err.Error()) > 400 {
		t.Errorf("got %q, want one line with %q", err, want)
	}
}

// startRaw starts a server that answers the first bytes of each connection
// with text, and then says no more. If hangUp, it says so.
func startRaw(t *testing.T, text string, hangUp bool) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go func() {
				defer c.Close()
				_, _ = c.Read(make([]byte, 1))
				fmt.Fprint(c, text)
				if hangUp {
					_ = c.(*net.TCPConn).CloseWrite()
				}
				_, _ = io.Copy(io.Discard, c)
			}()
		}
	}()
	return l.Addr().String()
}

func TestFailuresGetOneLine(t *testing.T) {
	secure, plain := startGo(t, ok, nil), startGo(t, ok, cleartext)
	mutual := startGo(t, ok, func(s *httptest.Server) {
		s.TLS.ClientAuth = tls.RequireAnyClientCert
		s.TLS.MaxVersion = tls.VersionTLS12
	})
	aborting := startGo(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, nil)
	ssh := startRaw(t, "SSH-2.0-\x1b[2J", false)
	// The near end of a connection is a port that is taken but does not listen.
	taken, err := net.Dial("tcp", ssh)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	for _, c := range []struct {
		url      string
		insecure bool
		want     string
	}{
		{taken.LocalAddr().String(), false, "cannot connect to " + taken.LocalAddr().String()},
		{secure.URL, false, "unknown authority (--ca FILE"},
		{secure.Listener.Addr().String(), false, "unknown authority"},
		{strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), false, "not localhost"},
		{"http://" + secure.Listener.Addr().String(), false, "expects TLS: use https://"},
		{"https://" + plain.Listener.Addr().String(), false, "use http://"},
		{mutual.URL, true, "the TLS handshake with"},
		{aborting.URL, true, "reset the stream with INTERNAL_ERROR"},
		{ssh, false, "did not answer in HTTP"},
		{"https://" + ssh, false, "does not speak TLS"},
		{"http://" + startRaw(t, "", true), false, "hung up without a whole HTTP reply"},
		{"http://" + startRaw(t, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", true), false, "hung up without a whole"},
		{"http://" + startRaw(t, "HTTP/1.1 \x1b[2J\r\n\r\n", true), false, "malformed"},
		{"http://" + startRaw(t, "HTTP/1.1 200 OK\r\n"+strings.Repeat("A: b\r\n", 1<<18), true), false, "head is over 1 MiB"},
		{"http://" + startRaw(t, strings.Repeat("HTTP/1.1 102 Wait\r\n\r\n", 1<<16), true), false, "head is over 1 MiB"},
	} {
		_, err := run(t.Context(), Options{URL: c.url, Insecure: c.insecure, Timeout: hangTimeout}, resolveTo("127.0.0.1"))
		wantError(t, err, c.want)
	}

	_, err = run(t.Context(), Options{URL: "nowhere.invalid", Timeout: hangTimeout}, resolveTo(""))
	wantError(t, err, "cannot resolve nowhere.invalid: no such host")
	_, err = Run(t.Context(), Options{URL: "http://" + startRaw(t, "", false), Timeout: 200 * time.Millisecond})
	wantError(t, err, " in 200ms")
}

func TestHangingUpUnannouncedIsNoKeepAlive(t *testing.T) {
	addr := startRaw(t, "HTTP/1.1 204 No Content\r\n\r\n", true)
	wantFindings(t, mustProbe(t, Options{URL: "http://" + addr}), "no-keep-alive")
}

func TestNoScheme(t *testing.T) {
	for _, s := range []*httptest.Server{startGo(t, ok, nil), startGo(t, ok, cleartext)} {
		if r := mustProbe(t, Options{URL: s.Listener.Addr().String(), Headers: []string{"Key: value"}}); r.URL != s.URL {
			t.Errorf("probed %s, want %s", r.URL, s.URL)
		}
	}
}

func TestCredentialsDoNotFallBackToCleartextOffThisHost(t *testing.T) {
	for _, c := range []struct {
		url     string
		headers []string
		refused bool
	}{{"a.example", nil, false}, {"a.example", []string{"Key: value"}, true}, {"me:pw@a.example", nil, true}, {"a.example?sig=x", nil, true}} {
		target, err := parseTarget(c.url, c.headers)
		if err != nil {
			t.Fatal(err)
		}
		p := prober{target: target, addr: netip.MustParseAddrPort("192.0.2.1:443")}
		if err := target.fallBack(p.handshakeError(io.EOF)); c.refused {
			wantError(t, err, "type http://")
		} else if err != nil || target.secure() {
			t.Errorf("%s: %v", c.url, err)
		}
	}
}

func TestExpiredCertificate(t *testing.T) {
	pair, _ := testcert.New("127.0.0.1")
	leaf := *pair.Leaf
	leaf.NotAfter = time.Date(2020, 2, 3, 0, 0, 0, 0, time.UTC)
	der, err := x509.CreateCertificate(rand.Reader, &leaf, &leaf, leaf.PublicKey, pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	s := startGo(t, ok, func(s *httptest.Server) {
		s.TLS.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: pair.PrivateKey}}
	})
	_, err = Run(t.Context(), Options{URL: s.URL, Timeout: hangTimeout})
	wantError(t, err, "it expired on 2020-02-03")
	// Our side will not resume such a session, which is not the server's fault.
	wantFindings(t, mustProbe(t, Options{URL: s.URL}))
}
