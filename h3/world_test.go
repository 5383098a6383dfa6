package h3_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/h3"
	"evenkeel.example/evenkeel/internal/leaktest"
	"evenkeel.example/evenkeel/internal/testcert"
)

// Every test closes its transport, after which nothing of it may run.
func TestMain(m *testing.M) { leaktest.Main(m) }

// patience bounds the wait for a state. Only a failure reaches it.
const patience = time.Minute

var certificate, roots = testcert.New("127.0.0.1")

// A gate is a server's UDP socket, which can discard everything.
type gate struct {
	net.PacketConn
	shut    atomic.Bool
	packets atomic.Int64 // that came, discarded or not
}

func (g *gate) ReadFrom(p []byte) (int, net.Addr, error) {
	for {
		n, from, err := g.PacketConn.ReadFrom(p)
		if err != nil {
			return 0, nil, err
		}
		if g.packets.Add(1); !g.shut.Load() {
			return n, from, nil
		}
	}
}

func (g *gate) WriteTo(p []byte, to net.Addr) (int, error) {
	if g.shut.Load() {
		return len(p), nil
	}
	return g.PacketConn.WriteTo(p, to)
}

func (*gate) SetReadBuffer(int) error  { return nil }
func (*gate) SetWriteBuffer(int) error { return nil }

// A world is a transport, and an origin on one port number of TCP and UDP. Set
// its fields before start.
type world struct {
	*testing.T
	transport *evenkeel.Transport
	handler   http.HandlerFunc
	quicTLS   *tls.Config
	resetKey  *quic.StatelessResetKey

	url    string
	offer  string                 // that names the UDP port
	altSvc atomic.Pointer[string] // what replies carry
	tcp    net.Listener
	udp    *gate
	quic   *quic.Transport
}

func newWorld(t *testing.T) *world {
	w := &world{
		T:         t,
		transport: &evenkeel.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, HTTP3: h3.New(h3.Always()), Proxy: http.ProxyURL(nil)},
		handler:   func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) },
		quicTLS:   &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h3"}},
	}
	for tries := 0; w.udp == nil; tries++ {
		var err error
		w.tcp, err = net.Listen("tcp", "127.0.0.1:0")
		w.must(err)
		if socket, err := net.ListenPacket("udp", w.tcp.Addr().String()); err == nil {
			w.udp = &gate{PacketConn: socket}
		} else if w.tcp.Close(); tries == 100 {
			t.Fatal(err)
		}
	}
	w.url, w.offer = "https://"+w.tcp.Addr().String(), fmt.Sprintf(`h3=":%d"`, w.tcp.Addr().(*net.TCPAddr).Port)
	w.advertise(w.offer)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) advertise(value string) { w.altSvc.Store(&value) }

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	if value := *w.altSvc.Load(); value != "" {
		rw.Header().Set("Alt-Svc", value)
	}
	w.handler(rw, r)
}

func (w *world) start() *world {
	server := &http.Server{
		Handler: w, ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: w.quicTLS.ClientAuth},
	}
	go func() { _ = server.ServeTLS(w.tcp, "", "") }() // ends with the test
	w.startQUIC()
	w.Cleanup(func() {
		w.transport.Close()
		server.Close()
		w.quic.Close()
		w.udp.Close()
	})
	return w
}

func (w *world) startQUIC() {
	w.quic = &quic.Transport{Conn: w.udp, StatelessResetKey: w.resetKey}
	listener, err := w.quic.Listen(w.quicTLS, nil)
	w.must(err)
	go func() { _ = (&http3.Server{Handler: w}).ServeListener(listener) }() // ends with w.quic
}

type reply struct {
	*http.Response
	text string
	err  error
}

func (w *world) send(ctx context.Context, method, path string, body io.Reader) reply {
	req, err := http.NewRequestWithContext(ctx, method, w.url+path, body)
	if err != nil {
		return reply{err: err}
	}
	return w.do(req)
}

func (w *world) do(req *http.Request) reply {
	res, err := w.transport.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return reply{res, string(text), err}
}

// post must succeed, and gives the major version that it went on.
func (w *world) post() int {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	r := w.send(ctx, http.MethodPost, "/", strings.NewReader("text"))
	if w.must(r.err); r.StatusCode != http.StatusOK {
		w.Fatal(r.Status)
	}
	return r.ProtoMajor
}

func (w *world) until(what string, reached func() bool) {
	w.Helper()
	for began := time.Now(); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			w.Fatalf("never %s: %+v", what, w.transport.Stats())
		}
	}
}

// reach sends requests until one goes on that version.
func (w *world) reach(major int) {
	w.Helper()
	w.until(fmt.Sprint("on HTTP/", major), func() bool { return w.post() == major })
}

// stayOnTCP sends requests until the decision on HTTP/3 has the phrase.
func (w *world) stayOnTCP(phrase string) {
	w.Helper()
	sent := 0
	w.until("told "+phrase, func() bool {
		if w.post() == 3 {
			w.Fatal("a request went on HTTP/3")
		}
		sent++
		return sent >= 20 && strings.Contains(w.decision(), phrase)
	})
}

func (w *world) stats() evenkeel.OriginStats { return w.transport.Stats().Origins[0] }

func (w *world) decision() string {
	for _, d := range w.stats().Decisions {
		if d.Topic == "http3" {
			return d.Choice + ": " + d.Reason
		}
	}
	return ""
}
