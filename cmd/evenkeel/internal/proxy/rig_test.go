package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/memnet"
)

// rig is a running proxy, and clients for its first listener.
type rig struct {
	*Server
	t              *testing.T
	addr, url      string
	h1, h2         *http.Client
	connect        func() (net.Conn, error)
	stdout, stderr output
	stop           func()
	inBubble       bool
}

// settle waits until the proxy has done what it does after a reply is sent, such
// as counting and logging it. On real sockets a test must stop the proxy instead.
func (r *rig) settle() {
	if r.inBubble {
		synctest.Wait()
	}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// parse turns admission control off, which a busy test machine would trip.
func parse(format string, args ...any) (*config.Config, error) {
	c, err := config.Parse("test.yaml", fmt.Appendf(nil, format, args...))
	if err != nil {
		return nil, err
	}
	for _, l := range c.Listeners {
		for i := range l.Routes {
			l.Routes[i].Admission = false
		}
	}
	return c, nil
}

// simple is a config with one route and one upstream, and more keys for each.
func simple(url, route, upstream string) string {
	return fmt.Sprintf("listeners: [{address: 0, routes: [{upstream: up, %s}]}]\nupstreams: {up: {url: %q, %s}}\n", route, url, upstream)
}

func start(t *testing.T, yaml string) *rig { return startWith(t, yaml, nil) }

func startWith(t *testing.T, yaml string, socket *memnet.Listener) *rig {
	t.Helper()
	return startOptions(t, yaml, Options{}, socket)
}

func startOptions(t *testing.T, yaml string, options Options, socket *memnet.Listener) *rig {
	t.Helper()
	c, err := parse("%s", yaml)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, inBubble: socket != nil}
	options.Stdout, options.Stderr = &r.stdout, &r.stderr
	if socket != nil {
		options.bind = func(a config.Address) (net.Listener, error) {
			if a == c.Admin {
				return memnet.Listen(), nil
			}
			return socket, nil
		}
	}
	r.Server, err = Start(c, options)
	if err != nil {
		t.Fatal(err)
	}
	bound := r.Addr(c.Listeners[0].Address)
	r.addr, r.url = bound.String(), "http://"+bound.String()
	r.connect = func() (net.Conn, error) { return net.Dial(bound.Network(), r.addr) }
	h1, h2 := &http.Transport{DisableCompression: true}, &http.Transport{DisableCompression: true, Protocols: cleartextH2()}
	if socket != nil {
		h1.DialContext, h2.DialContext = socket.DialContext, socket.DialContext
		r.connect = func() (net.Conn, error) { return socket.DialContext(t.Context(), "tcp", r.addr) }
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	r.h1, r.h2 = &http.Client{Transport: h1, CheckRedirect: stay}, &http.Client{Transport: h2, CheckRedirect: stay}
	r.stop = sync.OnceFunc(r.Shutdown)
	t.Cleanup(func() {
		h1.CloseIdleConnections()
		h2.CloseIdleConnections()
		r.stop()
		if log := r.stderr.String(); t.Failed() {
			t.Log(log)
		} else if strings.Contains(log, "panic") || strings.Contains(log, "superfluous") {
			t.Error(log)
		}
	})
	return r
}

// startInMemory is start for a synctest bubble. Every upstream is the handler.
func startInMemory(t *testing.T, yaml string, handler http.HandlerFunc) *rig {
	t.Helper()
	socket := memnet.Listen()
	server := &http.Server{Handler: handler, Protocols: cleartextH2()}
	server.Protocols.SetHTTP1(true)
	go server.Serve(socket) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() {
		server.Close()
		time.Sleep(time.Hour) // This lets sleeping handlers return.
	})
	r := startWith(t, yaml, memnet.Listen())
	for _, u := range r.plan.Load().upstreams {
		for _, transport := range u.Client.Transports {
			transport.DialContext, transport.Proxy = socket.DialContext, http.ProxyURL(nil)
		}
	}
	return r
}

func cleartextH2() *http.Protocols {
	p := new(http.Protocols)
	p.SetUnencryptedHTTP2(true)
	return p
}

// backend serves HTTP/1.1 and cleartext HTTP/2.
func backend(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	s := httptest.NewUnstartedServer(handler)
	s.Config.Protocols, s.Config.DisableGeneralOptionsHandler = cleartextH2(), true
	s.Config.Protocols.SetHTTP1(true)
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// recorder is a backend that hands over each request once it has read it.
func recorder(t *testing.T) (url string, seen chan *http.Request) {
	seen = make(chan *http.Request, 100)
	return backend(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		seen <- r.Clone(r.Context())
	}).URL, seen
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

// deadAddr is a loopback address at which nothing listens.
func deadAddr(t *testing.T) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	// A connection from the port's own listener keeps others from binding it.
	c := must(net.Dial("tcp", l.Addr().String()))
	held := must(l.Accept())
	t.Cleanup(func() { c.Close(); held.Close() })
	l.Close()
	return l.Addr().String()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type reply struct {
	*http.Response
	body string
}

// reason is the one that the proxy gave, if it answered by itself.
func (r reply) reason() string {
	_, details, _ := strings.Cut(r.Header.Get("Proxy-Status"), "details=")
	return strings.Trim(details, `"`)
}

func (r reply) want(t *testing.T, status int, reason string) reply {
	t.Helper()
	if r.StatusCode != status || r.reason() != reason {
		t.Fatalf("got %d %q with body %q, want %d %q", r.StatusCode, r.reason(), r.body, status, reason)
	}
	return r
}

func (r *rig) request(method, path string, body io.Reader, header ...string) *http.Request {
	req := must(http.NewRequest(method, r.url+path, body))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	return req
}

func (r *rig) do(c *http.Client, req *http.Request) reply {
	r.t.Helper()
	res, err := c.Do(req)
	return r.read(res, err)
}

func (r *rig) read(res *http.Response, err error) reply {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return reply{res, string(body)}
}

func (r *rig) get(path string, header ...string) reply {
	r.t.Helper()
	return r.do(r.h1, r.request(http.MethodGet, path, nil, header...))
}

// wire is a connection on which a test writes the bytes itself.
type wire struct {
	net.Conn
	in *bufio.Reader
	r  *rig
}

// dial connects and sends text, in which each newline stands for CRLF.
func (r *rig) dial(text string) *wire {
	conn := must(r.connect())
	r.t.Cleanup(func() { conn.Close() })
	w := &wire{conn, bufio.NewReader(conn), r}
	w.send(text)
	return w
}

func (w *wire) send(text string) {
	_, _ = io.WriteString(w, strings.ReplaceAll(text, "\n", "\r\n")) // A refusal may cut it short.
}

func (w *wire) reply() reply {
	w.r.t.Helper()
	return w.r.read(http.ReadResponse(w.in, nil))
}

func (r *rig) raw(text string) reply {
	r.t.Helper()
	w := r.dial(text)
	defer w.Close()
	return w.reply()
}

// eachPair runs test with a client for each protocol in, and each protocol out.
func eachPair(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *rig, *http.Client)) {
	t.Parallel()
	url, id := backend(t, handler).URL, newIdentity(t)
	for _, out := range []string{"http1", "http2"} {
		r := start(t, secured(id, "", "http3: true", url, "protocol: "+out))
		for in, client := range map[string]*http.Client{"http1": r.h1, "http2": r.h2, "http3": r.overQUIC(id.trust())} {
			t.Run(in+" to "+out, func(t *testing.T) {
				r.t = t
				test(t, r, client)
			})
		}
	}
	t.Run("http1 to http3", func(t *testing.T) {
		ready := "/" + rand.Text()
		near, _, _, _ := quicPair(t, backend(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == ready {
				tellsVia(w, r)
			} else {
				handler(w, r)
			}
		}).URL)
		eventually(t, "QUIC is used", func() bool { return near.get(ready).body == viaQUIC })
		test(t, near, near.h1)
	})
}

// identity is a self-signed certificate for both ends of a connection.
type identity struct {
	cert, key string
	pair      tls.Certificate
}

func newIdentity(t *testing.T) identity {
	return writeIdentity(t, t.TempDir())
}

func writeIdentity(t *testing.T, dir string) identity {
	return writeIdentityFor(t, dir, time.Time{}, time.Now().Add(time.Hour))
}

func writeIdentityFor(t *testing.T, dir string, from, until time.Time) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{"service.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = rand.Text()
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	id := identity{cert: filepath.Join(dir, "cert.pem"), key: filepath.Join(dir, "key.pem")}
	for name, block := range map[string]*pem.Block{
		id.cert: {Type: "CERTIFICATE", Bytes: der},
		id.key:  {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		if err := os.WriteFile(name, pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	id.pair = must(tls.LoadX509KeyPair(id.cert, id.key))
	return id
}

func (id identity) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(id.pair.Leaf)
	return &tls.Config{RootCAs: roots}
}

// eventually waits for a state that no event announces.
func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw that " + what)
		}
	}
}

var discardLog = log.New(io.Discard, "", 0)

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// silentDialer connects to a peer that never says anything.
func silentDialer(context.Context, string, string) (net.Conn, error) {
	conn, _ := memnet.Pipe()
	return conn, nil
}

func refusingUntil(then time.Time, dial dialer) dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if time.Now().Before(then) {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return dial(ctx, network, addr)
	}
}

func (r *rig) mustReload(yaml string) {
	r.t.Helper()
	if err := r.Reload(func() (*config.Config, error) { return parse("%s", yaml) }); err != nil {
		r.t.Fatal(err)
	}
}
