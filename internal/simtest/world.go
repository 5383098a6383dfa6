package simtest

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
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

var ServerCert, ServerRoots = testcert.New("svc.test", "proxy.test", "127.0.0.1")

const (
	SecureURL = "https://svc.test/"
	PlainURL  = "http://svc.test/"
)

// World is an in-memory network with a name server, inside a synctest bubble.
// Its transport resolves every name to the addresses given to answer.
type World struct {
	*testing.T
	*evenkeel.Transport
	Over chan struct{} // closed at the end of the test

	mu      sync.Mutex
	hosts   map[string]*Host
	resolve func(context.Context) ([]netip.Addr, error)
	dials   int
}

// Host is one address of the world.
type Host struct {
	listener       *memnet.Listener
	Conns, Open    atomic.Int64
	Requests       atomic.Int64
	Refuse, Silent atomic.Bool  // silent swallows what old and new conns are sent
	DeafUpTo       atomic.Int64 // so many of the first conns are silent
	Stop           func()
}

func InWorld(t *testing.T, test func(w *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &World{T: t, hosts: map[string]*Host{}, Over: make(chan struct{})}
		w.Transport = &evenkeel.Transport{
			Proxy: http.ProxyURL(nil), DialContext: w.Dial, Resolver: w, TLSClientConfig: &tls.Config{RootCAs: ServerRoots},
		}
		w.Answer("10.0.0.1")
		defer func() {
			close(w.Over)
			w.Close()
			for _, h := range w.hosts {
				h.Stop()
			}
			time.Sleep(time.Hour) // for handlers that are still asleep
		}()
		test(w)
	})
}

// InBothProtocols runs a test against HTTP/1.1 servers, and then HTTP/2 ones.
func InBothProtocols(t *testing.T, test func(w *World, http2 bool)) {
	t.Helper()
	t.Run("h1", func(t *testing.T) { InWorld(t, func(w *World) { test(w, false) }) })
	t.Run("h2", func(t *testing.T) { InWorld(t, func(w *World) { test(w, true) }) })
}

func (w *World) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	w.mu.Lock()
	resolve := w.resolve
	w.mu.Unlock()
	return resolve(ctx)
}

func (w *World) ResolveWith(resolve func(context.Context) ([]netip.Addr, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resolve = resolve
}

func ParseAddrs(ips ...string) (addrs []netip.Addr) {
	for _, ip := range ips {
		addrs = append(addrs, netip.MustParseAddr(ip))
	}
	return addrs
}

func (w *World) Answer(ips ...string) {
	w.ResolveWith(func(context.Context) ([]netip.Addr, error) { return ParseAddrs(ips...), nil })
}

func (w *World) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	ip, _, _ := net.SplitHostPort(addr)
	w.mu.Lock()
	h := w.hosts[ip]
	w.dials++
	w.mu.Unlock()
	if h == nil || h.Refuse.Load() {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return h.listener.DialContext(ctx, network, addr)
}

func (w *World) DialCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dials
}

func (w *World) NewHost(ip string) *Host {
	h := &Host{listener: memnet.Listen()}
	h.Stop = func() { h.listener.Close() }
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts[ip] = h
	return h
}

func (h *Host) Addr() net.Addr { return h.listener.Addr() }
func (h *Host) Close() error   { return h.listener.Close() }

func (h *Host) Accept() (net.Conn, error) {
	c, err := h.listener.Accept()
	if err != nil {
		return nil, err
	}
	h.Open.Add(1)
	return &hostConn{Conn: c, host: h, number: h.Conns.Add(1)}, nil
}

type hostConn struct {
	net.Conn
	host   *Host
	number int64
	deaf   bool
	closed sync.Once
}

func (c *hostConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if c.deaf = c.deaf || c.host.Silent.Load() || c.number <= c.host.DeafUpTo.Load(); !c.deaf || err != nil {
			return n, err
		}
	}
}

func (c *hostConn) Close() error {
	c.closed.Do(func() { c.host.Open.Add(-1) })
	return c.Conn.Close()
}

// Serve runs Go's server over TLS at an address. tweaks may change it first.
func (w *World) Serve(ip string, http2 bool, handler http.HandlerFunc, tweaks ...func(*http.Server)) *Host {
	h := w.NewHost(ip)
	server := &http.Server{
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			h.Requests.Add(1)
			handler(rw, r)
		}),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{ServerCert}},
		Protocols: new(http.Protocols),
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(http2)
	for _, tweak := range tweaks {
		tweak(server)
	}
	h.Stop = func() { server.Close(); h.Close() }
	go server.ServeTLS(h, "", "") //nolint:errcheck // it ends with the test
	return h
}

// Peer is the server's end of a cleartext conn, for a script to play.
type Peer struct {
	net.Conn
	host *Host
	in   *bufio.Reader
}

// Script plays each conn to 10.0.0.1, and closes it afterwards.
func (w *World) Script(play func(p *Peer)) *Host {
	h := w.NewHost("10.0.0.1")
	go func() {
		for {
			c, err := h.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				play(&Peer{c, h, bufio.NewReader(c)})
			}()
		}
	}()
	return h
}

// Head reads a request's head, or gives nil at the end of the conn.
func (p *Peer) Head() *http.Request {
	req, err := http.ReadRequest(p.in)
	if err != nil {
		return nil
	}
	p.host.Requests.Add(1)
	return req
}

// Next reads a whole request.
func (p *Peer) Next() *http.Request {
	req := p.Head()
	if req != nil {
		_, _ = io.Copy(io.Discard, req.Body)
	}
	return req
}

func (p *Peer) Say(s string) { _, _ = io.WriteString(p, s) }

const OKReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func SayOK(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "ok") }

func After(d time.Duration) http.HandlerFunc {
	return func(rw http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		SayOK(rw, r)
	}
}

func NewRequest(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	return req
}

// Fetch makes a request and reads its whole reply.
func Fetch(rt http.RoundTripper, req *http.Request) (*http.Response, string, error) {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, string(body), err
}

// Try makes a request with a timeout. A POST has a small body.
func (w *World) Try(method, url string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(w.Context(), timeout)
	defer cancel()
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("data")
	}
	_, _, err := Fetch(w.Transport, NewRequest(ctx, method, url, body))
	return err
}

// Get fails the test unless a GET succeeds.
func (w *World) Get(url string) {
	w.Helper()
	if err := w.Try(http.MethodGet, url, time.Minute); err != nil {
		w.Errorf("GET %s: %v", url, err)
	}
}

func Together(n int, f func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(f)
	}
	all.Wait()
}

// Load offers POSTs at a steady rate, and returns how many failed.
func (w *World) Load(perSecond int, length, timeout time.Duration) int {
	var all sync.WaitGroup
	var failed atomic.Int64
	for start := time.Now(); time.Since(start) < length; time.Sleep(time.Second / time.Duration(perSecond)) {
		all.Go(func() {
			if w.Try(http.MethodPost, SecureURL, timeout) != nil {
				failed.Add(1)
			}
		})
	}
	all.Wait()
	return int(failed.Load())
}

// Origin is the stats of the test's one origin.
func (w *World) Origin() evenkeel.OriginStats {
	w.Helper()
	synctest.Wait()
	origins := w.Stats().Origins
	if len(origins) != 1 {
		w.Fatalf("%d origins, want 1", len(origins))
	}
	return origins[0]
}

func Decision(o evenkeel.OriginStats, topic string) evenkeel.Decision {
	for _, d := range o.Decisions {
		if d.Topic == topic {
			return d
		}
	}
	return evenkeel.Decision{}
}

func Within[N int | int64 | uint64 | time.Duration](t testing.TB, what string, got, least, most N) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: %v, want %v to %v", what, got, least, most)
	}
}

// SpyBody counts its Closes, and hides what it wraps from the transport.
type SpyBody struct {
	io.Reader
	Closes atomic.Int64
}

func (b *SpyBody) Close() error {
	b.Closes.Add(1)
	return nil
}

// Endless reads as zeros for ever.
type Endless struct{}

func (Endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func Post(ctx context.Context) *http.Request {
	return NewRequest(ctx, http.MethodPost, SecureURL, strings.NewReader("data"))
}

// Fleet serves at 10.0.0.1 and so on.
func (w *World) Fleet(n int, http2 bool, handler http.HandlerFunc) (hosts []*Host, ips []string) {
	for i := range n {
		ips = append(ips, fmt.Sprint("10.0.0.", i+1))
		hosts = append(hosts, w.Serve(ips[i], http2, handler))
	}
	w.Answer(ips...)
	return hosts, ips
}

// Steady offers 100 requests a second, of which none may fail, and returns how
// many each host got.
func (w *World) Steady(length time.Duration, hosts ...*Host) (got []int64) {
	w.Helper()
	for _, h := range hosts {
		got = append(got, -h.Requests.Load())
	}
	Within(w, "failed requests", w.Load(100, length, time.Second), 0, 0)
	for i, h := range hosts {
		got[i] += h.Requests.Load()
	}
	return got
}
