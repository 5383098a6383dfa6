package evenkeel

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
)

// Transport is an [http.RoundTripper] for HTTP/1.1 and HTTP/2. The zero value is
// ready, and is the recommended setting. It is safe for concurrent use. Its
// fields are read at its first request or [Transport.Warm], and later changes to
// them have no effect. It must not be copied once a method has been called.
//
// A field that [http.Transport] also has means the same, except as noted. A
// limit that is set is hard: tuning stays inside it.
type Transport struct {
	// Proxy chooses each request's proxy. Nil means
	// [http.ProxyFromEnvironment], as in the default client, unless DialContext,
	// DialTLSContext or a Control hook of Dialer is set: then it means none, as in
	// [http.Transport]. For none in any case, use http.ProxyURL(nil).
	Proxy                  func(*http.Request) (*url.URL, error)
	OnProxyConnectResponse func(ctx context.Context, proxyURL *url.URL, connectReq *http.Request, connectRes *http.Response) error
	ProxyConnectHeader     http.Header
	GetProxyConnectHeader  func(ctx context.Context, proxyURL *url.URL, target string) (http.Header, error)

	// Dialer opens TCP connections and QUIC's sockets, and leaves balancing and
	// HTTP/3 on. Its Control hook sees each IP address and port that is dialled,
	// which through a proxy is the proxy's. An address that the hook refuses is
	// passed over for the next. Its Timeout is for each address, and its Resolver
	// is used if Resolver is nil. It is an error to set DialContext too.
	Dialer *net.Dialer
	// DialContext opens TCP connections. It is given the unresolved name,
	// which turns balancing over addresses off, unless Resolver is set too.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// DialTLSContext opens TLS connections. It is always given the name, and
	// its connections do not pass through Dialer.
	DialTLSContext func(ctx context.Context, network, addr string) (net.Conn, error)

	// TLSClientConfig turns HTTP/2 off only by a NextProtos without "h2". Such a
	// list is offered as it is, unless Protocols asks for HTTP/2. Sessions are resumed
	// even without a cache, unless that could hide something from the program: with
	// VerifyPeerCertificate, VerifyConnection, GetClientCertificate or
	// DisableKeepAlives. SessionTicketsDisabled turns resumption off.
	TLSClientConfig *tls.Config

	// Protocols are those that may be used. Nil means HTTP/1.1 and HTTP/2.
	Protocols *http.Protocols
	HTTP2     *http.HTTP2Config
	// HTTP3, which comes from package h3, adds HTTP/3 for https origins that
	// offer it. It is not used through a proxy, DialContext or DialTLSContext.
	HTTP3 HTTP3

	// DialTimeout covers all of a connection's set-up: DNS, TCP, a proxy's
	// tunnel and TLS. Zero means 30 s, and more if TLSHandshakeTimeout is over
	// 10 s or the Timeout of Dialer over 30 s. Negative means none.
	DialTimeout time.Duration
	// TLSHandshakeTimeout is 10 s if zero, and none if negative.
	TLSHandshakeTimeout time.Duration
	// IdleConnTimeout is 90 s if zero, and none if negative.
	IdleConnTimeout time.Duration
	// MaxConnAge is how long a connection may take new requests. Each is
	// replaced at a random 70 to 90% of it. Zero means 30 minutes, and
	// negative means no limit.
	MaxConnAge time.Duration

	ResponseHeaderTimeout time.Duration
	ExpectContinueTimeout time.Duration
	// BodyIdleTimeout, if positive, fails a request when one Read of its
	// response body waits so long, or the server takes none of its request
	// body for so long. A slow but steady body is not affected.
	BodyIdleTimeout time.Duration

	// MaxConnsPerHost does not count an HTTP/2 or HTTP/3 connection that takes
	// no new requests and only finishes its last ones.
	MaxConnsPerHost int

	// MaxPendingPerHost, if positive, is how many requests to one origin may wait
	// for the head of a reply. Any more fail at once with [ErrTooManyPending].
	MaxPendingPerHost int

	MaxResponseHeaderBytes int64
	WriteBufferSize        int
	ReadBufferSize         int
	DisableKeepAlives      bool
	DisableCompression     bool

	// DisableSalvage closes an HTTP/1.1 connection as soon as its request is
	// cancelled or its response body is closed early. That tells the server
	// some 30 ms sooner, and in a storm up to a second, at the price of a new
	// handshake each time.
	DisableSalvage bool

	// DisableShedding lets every request wait for a connection until its
	// deadline. Otherwise, in a lasting overload of the CPU, one that could
	// not get its turn in time fails early, with a timeout.
	DisableShedding bool

	// Hedge sends a replayable request a second time, on another connection,
	// when its reply is later than most. The first reply wins. It adds at
	// most a tenth to an origin's requests.
	Hedge bool

	// Retries is how many further attempts may follow an error or a 429, 502, 503
	// or 504. Each goes to another address if there is one, after a short random
	// pause and any Retry-After. If that wait would pass the deadline, or Retry-After
	// is over 30 s, the reply is returned at once. A request that may have been
	// processed is retried only if its method is idempotent or it has an
	// Idempotency-Key, and its body is unread or has GetBody. Retries add at most a
	// fifth to an origin's requests, beyond a small reserve.
	Retries int

	// SendDeadline tells the server how long the caller will wait: each attempt of
	// a request with a deadline carries the milliseconds that are left, in the header
	// X-Envoy-Expected-Rq-Timeout-Ms. That is until the context's deadline or the end of
	// [Options.AttemptTimeout]. A smaller value in the request's own header stands.
	SendDeadline bool

	// Resolver finds the addresses of hosts. Nil means that of Dialer, or
	// [net.DefaultResolver]. It is not used for requests that go through a proxy or DialTLSContext.
	Resolver Resolver
	// PreferAddr, if set, picks out the addresses to use first, such as those
	// in the caller's own zone. The others are used while all of these fail
	// or are full.
	PreferAddr func(netip.AddrPort) bool
	// DisableBalancing keeps an origin's requests at one address while that works
	// and the resolver names it, for servers that keep a session at one replica.
	DisableBalancing bool

	// Logger, if set, is told of changes of state, never of single requests.
	Logger *slog.Logger

	unusable error     // Unless nil, it names what From could not honour.
	follower *follower // It is nil except beneath package shim.

	core atomic.Pointer[core] // It is nil until the first request or Warm.

	mu       sync.Mutex // It guards the rest, and the making of core.
	closed   bool       // Close has been called.
	rotation rotation
}

// HTTP3 is the type of [Transport.HTTP3]. The zero value turns HTTP/3 off.
type HTTP3 exchange.Sealed

// started returns the core. Its first call freezes the settings.
func (t *Transport) started() *core {
	if c := t.core.Load(); c != nil {
		return c
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.core.Load() == nil {
		c := newCore(t, new(pool.Pool))
		runtime.AddCleanup(c, (*pool.Pool).Abandon, c.pool)
		if f := t.follower; f != nil {
			c.follower, f.first = f, c
			f.adopt(c)
		}
		c.setTLS(&t.rotation)
		if t.closed {
			c.pool.Close()
		}
		t.core.Store(c)
	}
	return t.core.Load()
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c := call{core: t.started(), req: req, ctx: req.Context(), body: message.NewBody(req)}
	if f := c.follower; f != nil {
		c.core = f.begin()
		defer f.source.End()
	}
	c.carried = carriedBy(c.ctx)
	c.adoptProxied()
	c.recorder = c.record.begin(req)
	resp, err := c.do()
	if err != nil {
		c.body.Close()
		c.recorder.end(c.cause)
		c.clientTimer.await(req)
	}
	if c.proxied != nil {
		c.tellProxy(resp, err)
	}
	runtime.KeepAlive(c.core) // Collecting the core would close the pool.
	return resp, err
}

// CloseIdleConnections closes the connections that carry no request, and those
// that come to carry none before the next request to their origin. What has been
// learned about each origin is kept.
func (t *Transport) CloseIdleConnections() {
	if c := t.core.Load(); c != nil {
		c.pool.CloseIdle()
	}
}

// Close makes further requests fail, and those that wait for a connection. It
// ends dials and salvages, and closes each connection once its requests have
// finished, without waiting for that. The error is always nil.
//
// A Transport need not be closed: one that is no longer referenced closes
// itself, and one without connections runs nothing.
func (t *Transport) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	if c := t.core.Load(); c != nil {
		c.pool.Close()
	}
	return nil
}

// Warm prepares the origin of rawURL for as many requests at once as given,
// without sending any. It returns when the connections are ready, or with the
// first error. They are kept like any other idle ones.
func (t *Transport) Warm(ctx context.Context, rawURL string, requests int) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return err
	}
	c := call{core: t.started(), req: req, ctx: ctx}
	defer runtime.KeepAlive(c.core)
	if f := c.follower; f != nil {
		f.begin()
		defer f.source.End()
		f.source.BeforeConn(true)
		c.core = t.core.Load()
	}
	if err := c.route(); err != nil {
		return err
	}
	return c.origin.Warm(ctx, requests)
}
