package h1

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/leaktest"
	"evenkeel.example/evenkeel/internal/memnet"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/sock"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

// medium is a kind of link.
type medium struct {
	name                  string
	real, secure, wrapped bool
	theirs                bool // the socket is from the user's dialer, as a wrapped one is too
}

var media = []medium{
	{name: "memory"},
	{name: "memory wrapped", wrapped: true},
	{name: "memory theirs", theirs: true},
	{name: "tcp", real: true},
	{name: "tcp theirs", real: true, theirs: true},
	{name: "tls", real: true, secure: true},
	{name: "tls theirs", real: true, secure: true, theirs: true},
	{name: "tls wrapped", real: true, secure: true, wrapped: true},
}

var tlsConfigs = sync.OnceValues(func() (client, server *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	client = s.Client().Transport.(*http.Transport).TLSClientConfig
	client.ServerName, client.ClientSessionCache = "example.com", tls.NewLRUClientSessionCache(1)
	return client, s.TLS
})

func tcpPair(t testing.TB) (near, far net.Conn) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	near = must(net.Dial("tcp", l.Addr().String()))
	far = must(l.Accept())
	t.Cleanup(func() { far.Close() })
	return near, far
}

func (m medium) connect(t testing.TB) (link exchange.Link, peer net.Conn) {
	near, peer := memnet.Pipe()
	if m.real {
		near, peer = tcpPair(t)
	}
	if m.wrapped {
		near = struct{ net.Conn }{near}
	}
	near = sock.Wrap(near)
	ours := !m.theirs && !m.wrapped
	if !m.secure {
		return exchange.Link{Conn: near, Raw: near, Ours: ours}, peer
	}
	clientConfig, serverConfig := tlsConfigs()
	client, server := tls.Client(near, clientConfig), tls.Server(peer, serverConfig)
	done := make(chan error)
	go func() { done <- server.Handshake() }()
	if err, err2 := client.Handshake(), <-done; err != nil || err2 != nil {
		panic([]error{err, err2})
	}
	return exchange.Link{Conn: client, Raw: near, Ours: ours, TLS: new(client.ConnectionState())}, server
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// keeper is a pool of one conn, which holds it to the seam's promises.
type keeper struct {
	t        testing.TB
	released chan time.Duration // the hint of each Release
	closed   chan struct{}

	mu        sync.Mutex // guards the rest
	conn      exchange.Conn
	grace     time.Duration
	fillError error
	slots     int
	reason    exchange.Reason
	asked     []exchange.Abandoned
}

func newKeeper(t testing.TB, link exchange.Link, settings *exchange.Settings) *keeper {
	k := &keeper{t: t, grace: time.Minute, released: make(chan time.Duration, 100), closed: make(chan struct{})}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.conn = New(link, k, settings)
	return k
}

func (k *keeper) Release(hint time.Duration) error {
	k.mu.Lock()
	if k.slots--; k.slots != 0 {
		k.t.Errorf("%d slots are in use after a Release", k.slots)
	}
	fillError := k.fillError
	k.mu.Unlock()
	if fillError != nil {
		k.conn.Close(exchange.Surplus)
	}
	k.released <- hint
	return fillError
}

func (k *keeper) Closed(reason exchange.Reason) {
	k.conn.Close(exchange.Shutdown) // as a pool may, which hangs if the conn holds its lock
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.reason != 0 || reason == 0 {
		k.t.Errorf("Closed(%q) after Closed(%q)", reason, k.reason)
		return
	}
	k.reason = reason
	close(k.closed)
}

func (k *keeper) Salvage(point exchange.Abandoned) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.asked = append(k.asked, point)
	return k.grace
}

func (k *keeper) Changed()                       {}
func (k *keeper) MayGiveUp(context.Context) bool { return false }
func (k *keeper) MayPing(exchange.Ping) bool     { return false }
func (k *keeper) Pinged(time.Duration)           {}
func (k *keeper) GotEnhanceYourCalm(int, int)    {}
func (k *keeper) WindowStalled()                 {}

func (k *keeper) closedFor() exchange.Reason {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.reason
}

func attempt(req *http.Request) exchange.Attempt {
	a := exchange.Attempt{Request: req, Context: req.Context(), Trace: httptrace.ContextClientTrace(req.Context())}
	if body := message.NewBody(req); body != nil {
		a.Body = body.Open(message.KeepNone)
		body.Settle()
	}
	return a
}

type result struct {
	resp    *http.Response
	outcome exchange.Outcome
	err     error
}

func (k *keeper) roundTrip(a exchange.Attempt) (r result) {
	k.mu.Lock()
	k.slots++
	k.mu.Unlock()
	r.resp, r.outcome, r.err = k.conn.RoundTrip(a)
	if (r.resp == nil) == (r.err == nil) || (r.err == nil) != (r.outcome == exchange.Answered) {
		k.t.Errorf("RoundTrip gave %v, outcome %d and %v", r.resp, r.outcome, r.err)
	}
	return r
}

// rig is a conn and its peer, whom the test plays.
type rig struct {
	*keeper
	*testing.T
	medium   medium
	settings exchange.Settings
	link     exchange.Link
	peer     net.Conn
	heard    *bufio.Reader
	reused   bool
}

func newRig(t *testing.T, m medium) *rig {
	link, peer := m.connect(t)
	return rigOn(t, m, link, peer)
}

func rigOn(t *testing.T, m medium, link exchange.Link, peer net.Conn) *rig {
	r := &rig{T: t, medium: m, link: link, peer: peer, heard: bufio.NewReader(peer)}
	r.keeper = newKeeper(t, link, &r.settings)
	t.Cleanup(func() {
		r.conn.Close(exchange.Shutdown)
		peer.Close()
		<-r.closed
		if !m.real {
			synctest.Wait()
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.slots != 0 {
				t.Errorf("%d slots were never released", r.slots)
			}
		}
	})
	return r
}

// everywhere runs a script on each medium. Those in memory have a fake clock.
func everywhere(t *testing.T, script func(*rig)) { on(t, media, script) }

// inMemory runs a script that needs the fake clock, or synctest.Wait.
func inMemory(t *testing.T, script func(*rig)) { on(t, media[:3], script) }

func on(t *testing.T, media []medium, script func(*rig)) {
	for _, m := range media {
		t.Run(m.name, func(t *testing.T) {
			if m.real {
				script(newRig(t, m))
			} else {
				synctest.Test(t, func(t *testing.T) { script(newRig(t, m)) })
			}
		})
	}
}

func request(ctx context.Context, method string, body io.Reader) *http.Request {
	return must(http.NewRequestWithContext(ctx, method, "http://origin.test/path", body))
}

func (r *rig) get() *http.Request { return request(r.Context(), http.MethodGet, nil) }

func (r *rig) start(req *http.Request) <-chan result { return r.startAttempt(attempt(req)) }

func (r *rig) startAttempt(a exchange.Attempt) <-chan result {
	a.Reused, r.reused = r.reused, true
	done := make(chan result, 1)
	go func() { done <- r.roundTrip(a) }()
	return done
}

// hearHead reads the head of the next request.
func (r *rig) hearHead() *http.Request {
	r.Helper()
	req, err := http.ReadRequest(r.heard)
	if err != nil {
		r.Fatalf("the peer read: %v", err)
	}
	return req
}

// hear reads a whole request and returns its body.
func (r *rig) hear() string { return r.readAll(r.hearHead().Body) }

func (r *rig) readAll(body io.Reader) string {
	r.Helper()
	b, err := io.ReadAll(body)
	if err != nil {
		r.Fatalf("after %d bytes: %v", len(b), err)
	}
	return string(b)
}

func (r *rig) say(text string) { _, _ = io.WriteString(r.peer, text) }

// ask plays one exchange up to the end of RoundTrip.
func (r *rig) ask(req *http.Request, reply string) result {
	done := r.start(req)
	r.hear()
	r.say(reply)
	return <-done
}

func (r *rig) answered(got result) *http.Response {
	r.Helper()
	if got.err != nil {
		r.Fatalf("outcome %d: %v", got.outcome, got.err)
	}
	return got.resp
}

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// warm makes the conn a used one.
func (r *rig) warm() {
	r.Helper()
	resp := r.answered(r.ask(r.get(), okReply))
	resp.Body.(*body).upload.await(time.Minute) // on a busy machine, writeGrace may not do
	equal(r, r.readAll(resp.Body), "ok")
	if len(r.released) == 0 {
		r.Fatal("the caller saw the end before the Release")
	}
	<-r.released
}

// kept waits for the Release, and proves the conn fit for another exchange.
func (r *rig) kept() {
	r.Helper()
	<-r.released
	if reason := r.closedFor(); reason != 0 {
		r.Fatalf("the conn was closed: %v", reason)
	}
	r.warm()
}

// lost waits for the Release, which must have come after a Closed.
func (r *rig) lost(want exchange.Reason) {
	r.Helper()
	<-r.released
	equal(r, r.closedFor(), want)
}

func (r *rig) wasAsked(want ...exchange.Abandoned) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.asked, want) {
		r.Errorf("salvages asked for: %v, want %v", r.asked, want)
	}
}

// settle lets every goroutine run until it blocks, where there is a way to.
func (r *rig) settle() {
	if !r.medium.real {
		synctest.Wait()
	}
}

func equal[T comparable](t interface {
	Helper()
	Errorf(string, ...any)
}, got, want T,
) {
	t.Helper()
	if got != want {
		t.Errorf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// source is a request body that is not known to be in memory.
type source struct {
	io.Reader
	closed chan struct{} // a second Close panics
}

func stream(r io.Reader) *source { return &source{r, make(chan struct{})} }

func (s *source) Close() error {
	close(s.closed)
	if c, ok := s.Reader.(io.Closer); ok {
		return c.Close()
	}
	return nil
}
