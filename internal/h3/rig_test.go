package h3

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quic-go/qpack"
	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/testutils/simnet"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/testcert"
)

const rtt = 20 * time.Millisecond

var certificate, roots = testcert.New("origin.test")

// A wire is a simulated network that can be cut.
type wire struct {
	simnet.PerfectRouter
	cut atomic.Bool
}

func (w *wire) SendPacket(p simnet.Packet) error {
	if w.cut.Load() {
		return nil
	}
	return w.PerfectRouter.SendPacket(p)
}

// A keeper records what the pool would be told.
type keeper struct {
	exchange.Keeper
	mu                        sync.Mutex
	released, changed, pinged int
	closed                    []exchange.Reason
}

func (k *keeper) note(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

func (k *keeper) Release(time.Duration) error { k.note(func() { k.released++ }); return nil }
func (k *keeper) Closed(r exchange.Reason)    { k.note(func() { k.closed = append(k.closed, r) }) }
func (k *keeper) Changed()                    { k.note(func() { k.changed++ }) }
func (k *keeper) Pinged(time.Duration)        { k.note(func() { k.pinged++ }) }

// A rig is a conn and its server in a synctest bubble. At the end it checks that
// each exchange was released once, and the bubble that nothing is left running.
type rig struct {
	*testing.T
	settings  exchange.Settings
	config    quic.Config // the server's
	serverTLS *tls.Config
	wire      wire
	socket    net.PacketConn
	listener  *quic.Listener
	conn      *conn
	keeper    keeper
	attempts  atomic.Int64

	// Of a server that the test plays.
	peer    *quic.Conn
	control *quic.SendStream
}

func run(t *testing.T, name string, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			test(&rig{T: t, serverTLS: &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h3"}}})
		})
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) listen() {
	network := &simnet.Simnet{Router: &r.wire}
	link := simnet.NodeBiDiLinkSettings{Latency: rtt / 2}
	r.socket = network.NewEndpoint(&net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}, link)
	server := &quic.Transport{Conn: network.NewEndpoint(&net.UDPAddr{IP: net.IPv4(127, 0, 0, 2), Port: 443}, link)}
	// The oldest quic-go that go.mod allows needs this call, and the newest lacks it.
	if older, ok := any(network).(interface{ Start() error }); ok {
		r.must(older.Start())
	}
	var err error
	r.listener, err = server.Listen(r.serverTLS, &r.config)
	r.must(err)
	r.Cleanup(func() {
		server.Close()
		time.Sleep(time.Minute) // for handlers that sleep
		network.Close()
	})
}

func (r *rig) dial() (*conn, error) {
	config := &tls.Config{RootCAs: roots, ServerName: "origin.test", NextProtos: []string{"h3"}}
	return dialOn(r.Context(), r.socket, r.listener.Addr(), config, &r.settings)
}

func (r *rig) connect() {
	var err error
	r.conn, err = r.dial()
	r.must(err)
	r.conn.Start(&r.keeper)
	r.Cleanup(func() {
		time.Sleep(5 * rtt)
		r.wantReleased(int(r.attempts.Load()))
		r.conn.Close(exchange.Shutdown)
		synctest.Wait()
		if len(r.keeper.closed) != 1 {
			r.Errorf("closed for %v", r.keeper.closed)
		}
	})
}

// serve connects to quic-go's own server.
func (r *rig) serve(handler http.HandlerFunc) {
	r.listen()
	go func() {
		if peer, err := r.listener.Accept(r.Context()); err == nil {
			_ = (&http3.Server{Handler: handler}).ServeQUICConn(peer) // it ends with the conn
		}
	}()
	r.connect()
}

// greet accepts a conn, and opens its control stream with these bytes.
func (r *rig) greet(opening ...byte) {
	if peer, err := r.listener.Accept(r.Context()); err == nil {
		control, _ := peer.OpenUniStream()
		r.keeper.note(func() { r.peer, r.control = peer, control })
		_, _ = control.Write(opening)
	}
}

// play connects to a server that the test plays.
func (r *rig) play(settings ...byte) {
	r.listen()
	go r.greet(append([]byte{streamControl}, frame(frameSettings, string(settings))...)...)
	r.connect()
	synctest.Wait()
}

func (r *rig) accept() *quic.Stream {
	s, err := r.peer.AcceptStream(r.Context())
	r.must(err)
	return s
}

func (r *rig) write(to io.Writer, frames ...string) {
	for _, f := range frames {
		_, err := io.WriteString(to, f)
		r.must(err)
	}
}

func frame(kind byte, payload string) string {
	return string(appendFrameHeader(nil, kind, len(payload))) + payload
}

func headers(pairs ...string) string {
	var list []hpack.HeaderField
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, hpack.HeaderField{Name: pairs[i], Value: pairs[i+1]})
	}
	d := new(draft)
	d.encoder = qpack.NewEncoder(&d.section)
	_ = d.addFields(list, 1<<30, message.Tracer{})
	return string(d.frames)
}

type result struct {
	*http.Response
	outcome exchange.Outcome
	err     error
}

func request(ctx context.Context, method string, body io.Reader) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, method, "https://origin.test/path?q", body)
	return req
}

func (r *rig) get() *http.Request { return request(r.Context(), http.MethodGet, nil) }

func (r *rig) post(body io.Reader) *http.Request { return request(r.Context(), http.MethodPost, body) }

func (r *rig) do(req *http.Request) result {
	r.attempts.Add(1)
	body := message.NewBody(req)
	a := exchange.Attempt{Request: req, Context: req.Context(), Body: body.Open(message.KeepNone), Trace: httptrace.ContextClientTrace(req.Context())}
	body.Settle()
	res, outcome, err := r.conn.RoundTrip(a)
	return result{res, outcome, err}
}

func (r *rig) begin(req *http.Request) <-chan result {
	done := make(chan result, 1)
	go func() { done <- r.do(req) }()
	synctest.Wait()
	return done
}

func (r *rig) wantBody(got result, want string) {
	r.Helper()
	r.must(got.err)
	defer got.Body.Close()
	if body, err := io.ReadAll(got.Body); err != nil || string(body) != want {
		r.Fatalf("got %.40q (%d bytes), %v; want %.40q", body, len(body), err, want)
	}
}

func (r *rig) wantFailure(got result, outcome exchange.Outcome, phrase string) {
	r.Helper()
	if got.outcome != outcome || got.err == nil || !strings.Contains(got.err.Error(), phrase) {
		r.Fatalf("got outcome %d, %v; want %d, %q", got.outcome, got.err, outcome, phrase)
	}
}

func (r *rig) wantCause(err error, want exchange.Cause) {
	r.Helper()
	if got := r.conn.Cause(err); got != want {
		r.Errorf("the cause of %q is %v, want %v", err, got, want)
	}
}

func (r *rig) wantReleased(n int) {
	r.Helper()
	r.keeper.mu.Lock()
	defer r.keeper.mu.Unlock()
	if r.keeper.released != n {
		r.Errorf("%d releases, want %d", r.keeper.released, n)
	}
}

func (r *rig) wantClosed(reasons ...exchange.Reason) {
	r.Helper()
	synctest.Wait()
	if !slices.Equal(r.keeper.closed, reasons) {
		r.Errorf("closed for %v, want %v", r.keeper.closed, reasons)
	}
}
