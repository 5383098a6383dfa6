// Package clients runs real client libraries over Evenkeel, against servers on
// loopback. On TCP each test also runs over net/http, to show that what it expects
// is what those libraries were written for.
package clients

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/h3"
	"evenkeel.example/evenkeel/internal/testcert"
)

var certificate, roots = testcert.New("127.0.0.1")

// world is one transport and one protocol.
type world struct {
	major int // Its servers speak this version of HTTP.
	ours  bool
}

// inEach runs a test in the worlds of the given versions of HTTP, or of all.
func inEach(t *testing.T, test func(*testing.T, world), majors ...int) {
	t.Parallel()
	if len(majors) == 0 {
		majors = []int{1, 2, 3}
	}
	for _, major := range majors {
		for name, ours := range map[string]bool{"evenkeel": true, "std": false} {
			if !ours && major == 3 {
				continue
			}
			t.Run(fmt.Sprint(name, "/h", major), func(t *testing.T) {
				t.Parallel()
				test(t, world{major, ours})
			})
		}
	}
}

// transport makes the world's transport from settings, as a user who migrates would.
func (w world) transport(t *testing.T, changes ...func(*http.Transport)) http.RoundTripper {
	std := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	for _, change := range changes {
		change(std)
	}
	if !w.ours {
		t.Cleanup(std.CloseIdleConnections)
		return std
	}
	transport := evenkeel.From(std)
	t.Cleanup(func() { transport.Close() })
	if w.major == 3 {
		transport.HTTP3 = h3.New(h3.Always())
		return &onQUIC{Transport: transport, ready: map[string]bool{}}
	}
	return transport
}

func (w world) client(t *testing.T, changes ...func(*http.Transport)) *http.Client {
	return &http.Client{Transport: w.transport(t, changes...)}
}

// trustNobody is a change that makes every certificate unknown.
func trustNobody(std *http.Transport) {
	_, others := testcert.New("127.0.0.1")
	std.TLSClientConfig.RootCAs = others
}

type server struct {
	*httptest.Server
	conns atomic.Int64 // It counts the connections accepted so far.
}

func (w world) serve(t *testing.T, handler http.HandlerFunc) *server {
	var spoken, others atomic.Bool
	s := &server{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		// Large bodies, upgrades and second attempts leave HTTP/3 by design.
		if r.ProtoMajor == w.major {
			spoken.Store(true)
		} else if w.major != 3 && r.Header.Get("Upgrade") == "" {
			t.Errorf("%s %s came by %s", r.Method, r.URL, r.Proto)
		} else if r.Header.Get("Upgrade") == "" {
			others.Store(true)
		}
		handler(rw, r)
	}))}
	if w.major == 3 {
		s.Config.Handler = alsoOverQUIC(t, s.Config.Handler)
	}
	s.EnableHTTP2, s.TLS = w.major > 1, &tls.Config{Certificates: []tls.Certificate{certificate}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.conns.Add(1)
		}
	}
	s.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	s.StartTLS()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
		if others.Load() && !spoken.Load() {
			t.Errorf("no request came by HTTP/%d", w.major)
		}
	})
	return s
}

// refusing returns an address that refuses connections. It is the local end of
// a connection, so no other test can come to listen on it.
func refusing(t *testing.T) string {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn := must(dialer.Dial("tcp", mute(t)))
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

// mute returns an address that connects and then says nothing.
func mute(t *testing.T) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// abort ends the exchange as a crashed handler would: HTTP/1.1 hangs up, and
// HTTP/2 resets the stream.
func abort() { panic(http.ErrAbortHandler) }

type connKey struct{}

// hangUp closes the request's connection, as a server that dies would.
func hangUp(r *http.Request) {
	r.Context().Value(connKey{}).(io.Closer).Close()
	abort()
}

// must is for steps that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns a whole body, and closes it.
func read(t *testing.T, body io.ReadCloser) string {
	t.Helper()
	defer body.Close()
	text, err := io.ReadAll(body)
	check(t, err)
	return string(text)
}
