package probe

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel/internal/testcert"
)

var originCert, _ = testcert.New("origin.invalid")

// deafUDP returns a socket that takes packets and answers none.
func deafUDP(t *testing.T) net.PacketConn {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return socket
}

func portOf(addr net.Addr) int { return addr.(*net.UDPAddr).Port }

// startHTTP3 returns the port of a new server.
func startHTTP3(t *testing.T, cert tls.Certificate, h http.HandlerFunc) int {
	socket := deafUDP(t)
	s := &http3.Server{Handler: h, TLSConfig: &tls.Config{Certificates: []tls.Certificate{cert}}}
	go s.Serve(socket) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { s.Close() })
	return portOf(socket.LocalAddr())
}

// advertising returns options for an origin that sends an Alt-Svc header, and
// whose certificate is checked.
func advertising(t *testing.T, altSvc string) Options {
	s := startGo(t, withHeader("Alt-Svc", altSvc), func(s *httptest.Server) { s.TLS.Certificates = []tls.Certificate{originCert} })
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: originCert.Certificate[0]}), 0o600); err != nil {
		t.Fatal(err)
	}
	return Options{URL: strings.Replace(s.URL, "127.0.0.1", "origin.invalid", 1), Headers: []string{"Token: hunter2"}, CAFile: ca, Timeout: hangTimeout}
}

func TestHTTP3(t *testing.T) {
	status := func(code int) int {
		return startHTTP3(t, originCert, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Token") != "hunter2" || !strings.HasPrefix(r.Host, "origin.invalid:") {
				t.Errorf("the request was for %s, with %v", r.Host, r.Header)
			}
			w.WriteHeader(code)
		})
	}
	at := func(host string, port int) string { return fmt.Sprintf(`h3="%s:%d"`, host, port) }
	otherCert, _ := testcert.New("other.invalid")
	impostor := startHTTP3(t, otherCert, func(http.ResponseWriter, *http.Request) { t.Error("an impostor got the request") })
	crashing := startHTTP3(t, originCert, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	// A connected socket holds its port, and refuses all but its peer.
	closed, err := net.Dial("udp", deafUDP(t).LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { closed.Close() })

	const broken = "broken-http3"
	for name, c := range map[string]struct{ altSvc, finding, text string }{
		"working":       {at("", status(200)), "", "works at origin.invalid:"},
		"elsewhere":     {`h2=":1", ` + at("other.invalid", status(200)), "", "works at other.invalid:"},
		"another reply": {at("", status(404)), "", "HTTP/3 was 404, and 200 over TCP"},
		"not offered":   {`h2=":1"`, "", "Alt-Svc"},
		"malformed":     {`h3=:1`, "", "malformed"},
		"misdirected":   {at("", status(421)), broken, "status was 421"},
		"failing":       {at("", status(502)), broken, "status was 502"},
		"crashing":      {at("", crashing), broken, "handshake worked, but no reply"},
		"impostor":      {at("other.invalid", impostor), broken, "not good for origin.invalid"},
		"closed":        {at("", portOf(closed.LocalAddr())), broken, "cannot be reached"},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "closed" && runtime.GOOS == "windows" {
				t.Skip("package net hides ICMP errors on Windows")
			}
			t.Parallel()
			r, err := run(t.Context(), advertising(t, c.altSvc), resolveTo("127.0.0.1"))
			if err != nil {
				t.Fatal(err)
			}
			wantFindings(t, r, strings.Fields(c.finding)...)
			if text := strings.Join(strings.Fields(render(t, r, false)), " "); !strings.Contains(text, c.text) {
				t.Errorf("no %q in: %s", c.text, text)
			}
			if tried := strings.Contains(c.altSvc, `h3="`); (r.HTTP3 != nil) != tried || tried && r.HTTP3.Works != (c.finding == "") {
				t.Errorf("got %+v", r.HTTP3)
			}
		})
	}
}

func TestHTTP3ThatIsDropped(t *testing.T) {
	target, err := parseTarget("127.0.0.1", nil)
	if err != nil {
		t.Fatal(err)
	}
	deaf := deafUDP(t).LocalAddr()
	p := &prober{
		Options: Options{Timeout: 20 * time.Millisecond}, target: target, tls: &tls.Config{ServerName: "127.0.0.1"},
		addr: deaf.(*net.UDPAddr).AddrPort(), altSvc: []string{fmt.Sprintf(`h3=":%d"`, portOf(deaf))},
	}
	p.checkHTTP3(t.Context())
	if h := p.report.HTTP3; h.Works || h.Error != "no QUIC handshake was completed in 20ms" {
		t.Errorf("got %+v", h)
	}
}

func TestCheckLeavesHTTP3Alone(t *testing.T) {
	var requests atomic.Int64
	port := startHTTP3(t, originCert, func(http.ResponseWriter, *http.Request) { requests.Add(1) })
	s := startGo(t, withHeader("Alt-Svc", fmt.Sprintf(`h3=":%d"`, port)), nil)
	if _, err := Check(t.Context(), Options{URL: s.URL, Insecure: true, Timeout: hangTimeout}); err != nil || requests.Load() != 0 {
		t.Errorf("%v, after %d requests over HTTP/3", err, requests.Load())
	}
}
