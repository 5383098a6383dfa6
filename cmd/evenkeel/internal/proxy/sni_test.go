package proxy

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// certificateFor writes a certificate and its key into one file, and returns the keys that name it.
func certificateFor(t *testing.T, dir, file string, names ...string) string {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: names}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
	file = filepath.Join(dir, file)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("cert: %q, key: %[1]q", file)
}

func TestCertificateIsChosenByName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := start(t, gateway("http://unused.invalid", fmt.Sprintf("http3: true, tls: [{%s}, {%s}, {%s}]",
		certificateFor(t, dir, "1", "first.test"), certificateFor(t, dir, "2", "*.b.test"), certificateFor(t, dir, "3", "own.b.test")), "respond: {}"))
	expect := func(name, want string) {
		t.Helper()
		c := &tls.Config{ServerName: name, InsecureSkipVerify: true}
		overTCP := &http.Transport{TLSClientConfig: c.Clone(), ForceAttemptHTTP2: true, DisableKeepAlives: true}
		for major, client := range map[int]*http.Client{2: {Transport: overTCP}, 3: r.overQUIC(c)} {
			res := r.read(client.Get("https://" + r.addr))
			if got := res.TLS.PeerCertificates[0].DNSNames[0]; got != want || res.ProtoMajor != major {
				t.Errorf("%q: got %s over %s", name, got, res.Proto)
			}
		}
	}
	for name, want := range map[string]string{"": "first.test", "new.test": "first.test", "x.b.test": "*.b.test", "OWN.b.test": "own.b.test"} {
		expect(name, want)
	}
	certificateFor(t, dir, "3", "new.test")
	if changed, err := r.refreshCertificates(); !changed || err != nil {
		t.Fatalf("got %t, %v", changed, err)
	}
	expect("new.test", "new.test")
}

// anyTicket offers the last session under whatever name is asked for.
type anyTicket struct{ last *tls.ClientSessionState }

func (a *anyTicket) Get(string) (*tls.ClientSessionState, bool) { return a.last, a.last != nil }
func (a *anyTicket) Put(_ string, s *tls.ClientSessionState)    { a.last = s }

func TestClientCACannotBeAvoidedByAnotherName(t *testing.T) {
	t.Parallel()
	dir, ann, bob := t.TempDir(), newIdentity(t), newIdentity(t)
	r := start(t, gateway("http://unused.invalid", fmt.Sprintf("tls: [{%s}, {%s, client_ca: %q}, {%s, client_ca: %q}]",
		certificateFor(t, dir, "1", "open.test"), certificateFor(t, dir, "2", "*.ann.test"), ann.cert, certificateFor(t, dir, "3", "bob.test"), bob.cert), "respond: {}"))
	tickets := new(anyTicket)
	for _, c := range []struct {
		name, host string
		as         []tls.Certificate
		want       int // Zero stands for a failed handshake.
	}{
		{"open.test", "open.test", nil, 200},
		{"a.ann.test", "a.ann.test", nil, 0},
		{"open.test", "A.ann.test.:443", nil, 421},
		{"", "deep.a.ann.test", nil, 421},
		{"a.ann.test", "b.ann.test", []tls.Certificate{ann.pair}, 200},
		{"bob.test", "bob.test", []tls.Certificate{ann.pair}, 0},
		{"a.ann.test", "bob.test", []tls.Certificate{ann.pair}, 421},
		{"a.ann.test", "open.test", []tls.Certificate{ann.pair}, 200},
	} {
		conn := tls.Client(must(r.connect()), &tls.Config{ServerName: c.name, InsecureSkipVerify: true, Certificates: c.as, ClientSessionCache: tickets})
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", c.host)
		got := 0
		if res, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
			got = res.StatusCode
		}
		conn.Close()
		if got != c.want {
			t.Errorf("%s on a connection to %q: got %d, want %d", c.host, c.name, got, c.want)
		}
	}
}

func TestHTTP10IsAProtocolOfTheHandshake(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	r := start(t, fmt.Sprintf("listeners: [{address: 0, tls: {cert: %q, key: %q}, routes: [{respond: {status: 200}}]}]", id.cert, id.key))
	trust := id.trust()
	trust.NextProtos = []string{"http/1.0"}
	r.connect = func() (net.Conn, error) { return tls.Dial("tcp", r.addr, trust) }
	r.raw("GET / HTTP/1.0\n\n").want(t, 200, "")
}
