package evenkeel_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/memnet"
	"evenkeel.example/evenkeel/internal/testcert"
)

var serverCert, serverRoots = testcert.New("svc.test", "proxy.test", "127.0.0.1")

const (
	secureURL = "https://svc.test/"
	plainURL  = "http://svc.test/"
)

// world is an in-memory network with a name server, inside a synctest bubble.
// Its transport resolves every name to the addresses given to answer.
type world struct {
	*testing.T
	*evenkeel.Transport
	over chan struct{} // closed at the end of the test

	mu      sync.Mutex
	hosts   map[string]*host
	resolve func(context.Context) ([]netip.Addr, error)
	dials   int
}

// host is one address of the world.
type host struct {
	listener       *memnet.Listener
	conns, open    atomic.Int64
	requests       atomic.Int64
	refuse, silent atomic.Bool  // silent swallows what old and new conns are sent
	deafUpTo       atomic.Int64 // so many of the first conns are silent
	stop           func()
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, hosts: map[string]*host{}, over: make(chan struct{})}
		w.Transport = &evenkeel.Transport{
			Proxy: http.ProxyURL(nil), DialContext: w.dial, Resolver: w, TLSClientConfig: &tls.Config{RootCAs: serverRoots},
		}
		w.answer("10.0.0.1")
		defer func() {
			close(w.over)
			w.Close()
			for _, h := range w.hosts {
				h.stop()
			}
			time.Sleep(time.Hour) // for handlers that are still asleep
		}()
		test(w)
	})
}

// inBothProtocols runs a test against HTTP/1.1 servers, and then HTTP/2 ones.
func inBothProtocols(t *testing.T, test func(w *world, http2 bool)) {
	t.Helper()
	t.Run("h1", func(t *testing.T) { inWorld(t, func(w *world) { test(w, false) }) })
	t.Run("h2", func(t *testing.T) { inWorld(t, func(w *world) { test(w, true) }) })
}

func (w *world) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	w.mu.Lock()
	resolve := w.resolve
	w.mu.Unlock()
	return resolve(ctx)
}

func (w *world) resolveWith(resolve func(context.Context) ([]netip.Addr, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resolve = resolve
}

func parseAddrs(ips ...string) (addrs []netip.Addr) {
	for _, ip := range ips {
		addrs = append(addrs, netip.MustParseAddr(ip))
	}
	return addrs
}

func (w *world) answer(ips ...string) {
	w.resolveWith(func(context.Context) ([]netip.Addr, error) { return parseAddrs(ips...), nil })
}

func (w *world) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	ip, _, _ := net.SplitHostPort(addr)
	w.mu.Lock()
	h := w.hosts[ip]
	w.dials++
	w.mu.Unlock()
	if h == nil || h.refuse.Load() {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return h.listener.DialContext(ctx, network, addr)
}

func (w *world) dialCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dials
}

func (w *world) newHost(ip string) *host {
	h := &host{listener: memnet.Listen()}
	h.stop = func() { h.listener.Close() }
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts[ip] = h
	return h
}

func (h *host) Addr() net.Addr { return h.listener.Addr() }
func (h *host) Close() error   { return h.listener.Close() }

func (h *host) Accept() (net.Conn, error) {
	c, err := h.listener.Accept()
	if err != nil {
		return nil, err
	}
	h.open.Add(1)
	return &hostConn{Conn: c, host: h, number: h.conns.Add(1)}, nil
}

type hostConn struct {
	net.Conn
	host   *host
	number int64
	deaf   bool
	closed sync.Once
}

func (c *hostConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if c.deaf = c.deaf || c.host.silent.Load() || c.number <= c.host.deafUpTo.Load(); !c.deaf || err != nil {
			return n, err
		}
	}
}

func (c *hostConn) Close() error {
	c.closed.Do(func() { c.host.open.Add(-1) })
	return c.Conn.Close()
}

// serve runs Go's server over TLS at an address. tweaks may change it first.
func (w *world) serve(ip string, http2 bool, handler http.HandlerFunc, tweaks ...func(*http.Server)) *host {
	h := w.newHost(ip)
	server := &http.Server{
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			h.requests.Add(1)
			handler(rw, r)
		}),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{serverCert}},
		Protocols: new(http.Protocols),
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(http2)
	for _, tweak := range tweaks {
		tweak(server)
	}
	h.stop = func() { server.Close(); h.Close() }
	go server.ServeTLS(h, "", "") //nolint:errcheck // it ends with the test
	return h
}

// peer is the server's end of a cleartext conn, for a script to play.
type peer struct {
	net.Conn
	host *host
	in   *bufio.Reader
}

// script plays each conn to 10.0.0.1, and closes it afterwards.
func (w *world) script(play func(p *peer)) *host {
	h := w.newHost("10.0.0.1")
	go func() {
		for {
			c, err := h.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				play(&peer{c, h, bufio.NewReader(c)})
			}()
		}
	}()
	return h
}

// head reads a request's head, or gives nil at the end of the conn.
func (p *peer) head() *http.Request {
	req, err := http.ReadRequest(p.in)
	if err != nil {
		return nil
	}
	p.host.requests.Add(1)
	return req
}

// next reads a whole request.
func (p *peer) next() *http.Request {
	req := p.head()
	if req != nil {
		_, _ = io.Copy(io.Discard, req.Body)
	}
	return req
}

func (p *peer) say(s string) { _, _ = io.WriteString(p, s) }

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func sayOK(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "ok") }

func after(d time.Duration) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		sayOK(rw, r)
	}
}

func newRequest(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	return req
}

// fetch makes a request and reads its whole reply.
func fetch(rt http.RoundTripper, req *http.Request) (*http.Response, string, error) {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, string(body), err
}

// try makes a request with a timeout. A POST has a small body.
func (w *world) try(method, url string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(w.Context(), timeout)
	defer cancel()
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("data")
	}
	_, _, err := fetch(w.Transport, newRequest(ctx, method, url, body))
	return err
}

// get fails the test unless a GET succeeds.
func (w *world) get(url string) {
	w.Helper()
	if err := w.try(http.MethodGet, url, time.Minute); err != nil {
		w.Errorf("GET %s: %v", url, err)
	}
}

func together(n int, f func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(f)
	}
	all.Wait()
}

// load offers POSTs at a steady rate, and returns how many failed.
func (w *world) load(perSecond int, length, timeout time.Duration) int {
	var all sync.WaitGroup
	var failed atomic.Int64
	for start := time.Now(); time.Since(start) < length; time.Sleep(time.Second / time.Duration(perSecond)) {
		all.Go(func() {
			if w.try(http.MethodPost, secureURL, timeout) != nil {
				failed.Add(1)
			}
		})
	}
	all.Wait()
	return int(failed.Load())
}

// origin is the stats of the test's one origin.
func (w *world) origin() evenkeel.OriginStats {
	w.Helper()
	synctest.Wait()
	origins := w.Stats().Origins
	if len(origins) != 1 {
		w.Fatalf("%d origins, want 1", len(origins))
	}
	return origins[0]
}

func decision(o evenkeel.OriginStats, topic string) evenkeel.Decision {
	for _, d := range o.Decisions {
		if d.Topic == topic {
			return d
		}
	}
	return evenkeel.Decision{}
}

func within[N int | int64 | uint64 | time.Duration](t testing.TB, what string, got, least, most N) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %v, want %v to %v", what, got, least, most)
	}
}

// spyBody counts its Closes, and hides what it wraps from the transport.
type spyBody struct {
	io.Reader
	closes atomic.Int64
}

func (b *spyBody) Close() error {
	b.closes.Add(1)
	return nil
}

// endless reads as zeros for ever.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func post(ctx context.Context) *http.Request {
	return newRequest(ctx, http.MethodPost, secureURL, strings.NewReader("data"))
}
