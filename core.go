package evenkeel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1"
	"evenkeel.example/evenkeel/internal/h2"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
)

// The first three are http.DefaultTransport's.
const (
	defaultDialTimeout      = 30 * time.Second
	defaultHandshakeTimeout = 10 * time.Second
	defaultIdleTimeout      = 90 * time.Second
	// defaultMaxAge lets a balancer that we cannot see through even out its
	// load, for a number of handshakes that is too small to notice.
	defaultMaxAge = 30 * time.Minute
)

var errTwoDialers = errors.New("evenkeel: Transport.Dialer and Transport.DialContext are both set; keep one")

// core is a Transport's fields as they were at its first use, and its pool.
// Nothing in the pool refers to it, so it is collected with the Transport.
type core struct {
	pool     *pool.Pool
	config   *pool.Config
	follower *follower // It is nil unless the settings go on changing.
	dialer   *dial.Dialer
	tls      *tls.Config // It is as it was before any rotation, and may be nil.

	proxy               func(*http.Request) (*url.URL, error)
	secure, insecure    exchange.Protocol // These are allowed with and without TLS.
	bodyIdleTimeout     time.Duration
	retries, maxPending int
	unusable            error
	clientTimer         clientTimer

	noKeepAlive, noGzip, noSalvage, hedge, quic, sendDeadline bool
}

// newCore leaves the dialer for setTLS to complete.
func newCore(t *Transport, p *pool.Pool) *core {
	c := &core{
		pool: p, tls: t.TLSClientConfig.Clone(), proxy: t.Proxy, bodyIdleTimeout: t.BodyIdleTimeout, unusable: t.unusable,
		noKeepAlive: t.DisableKeepAlives, noGzip: t.DisableCompression, noSalvage: t.DisableSalvage, hedge: t.Hedge,
		sendDeadline: t.SendDeadline, retries: t.Retries, maxPending: t.MaxPendingPerHost,
	}
	switch {
	case c.proxy != nil:
	case t.DialContext != nil || t.DialTLSContext != nil || dial.HasControl(t.Dialer):
		// The user's dialer may lead anywhere, and may guard where requests go.
		c.proxy = http.ProxyURL(nil)
	default:
		c.proxy = http.ProxyFromEnvironment
	}
	c.secure, c.insecure = allowed(t.Protocols)
	c.dialer = &dial.Dialer{
		DialContext: t.DialContext, DialTLSContext: t.DialTLSContext,
		TLSHandshakeTimeout: cmp.Or(t.TLSHandshakeTimeout, defaultHandshakeTimeout),
		ProxyConnectHeader:  t.ProxyConnectHeader, GetProxyConnectHeader: t.GetProxyConnectHeader,
		OnProxyConnectResponse: t.OnProxyConnectResponse, MaxResponseHeaderBytes: t.MaxResponseHeaderBytes,
	}
	if config := t.TLSClientConfig; config != nil && len(config.NextProtos) > 0 && (t.Protocols == nil || !t.Protocols.HTTP2()) {
		c.dialer.KeepALPN = true
		if !slices.Contains(config.NextProtos, "h2") {
			c.secure = exchange.HTTP1
		}
	}
	names := names{pool: p, resolver: t.Resolver, ownDialer: t.DialContext != nil, ownTLS: t.DialTLSContext != nil}
	if t.Dialer != nil {
		c.dialer.Net, names.local = *t.Dialer, dial.LocalIP(t.Dialer)
		if t.Resolver == nil && t.Dialer.Resolver != nil {
			names.resolver = t.Dialer.Resolver
		}
		if t.DialContext != nil {
			c.unusable = errTwoDialers
		}
	}

	settings := &exchange.Settings{
		Rounds:                new(message.Rounds),
		ResponseHeaderTimeout: t.ResponseHeaderTimeout, ExpectContinueTimeout: t.ExpectContinueTimeout,
		MaxResponseHeaderBytes: t.MaxResponseHeaderBytes, ReadBufferSize: t.ReadBufferSize, WriteBufferSize: t.WriteBufferSize,
	}
	if t.HTTP2 != nil {
		settings.HTTP2 = *t.HTTP2
	}
	quic := exchange.Unseal(exchange.Sealed(t.HTTP3))
	if quic != nil {
		c.quic = t.DialContext == nil && t.DialTLSContext == nil
		c.dialer.DialQUIC = func(ctx context.Context, socket *net.UDPConn, addr netip.AddrPort, config *tls.Config) (exchange.QUICLink, error) {
			return quic.Dial(ctx, socket, addr, config, settings)
		}
	}
	_, wholeFleet := t.Resolver.(EndpointResolver)
	longer := max(t.TLSHandshakeTimeout-defaultHandshakeTimeout, 0) + max(c.dialer.Net.Timeout-defaultDialTimeout, 0)
	c.config = &pool.Config{
		Dial: c.dialer.Dial,
		Start: func(r dial.Result, keeper exchange.Keeper) exchange.Conn {
			switch r.Protocol {
			case exchange.HTTP3:
				return r.QUIC.Start(keeper)
			case exchange.HTTP2:
				return h2.New(r.Link, keeper, settings)
			}
			return h1.New(r.Link, keeper, settings)
		},
		Lookup: names.lookup, Unresolved: names.unresolved, Prefer: t.PreferAddr, QUIC: quic, HandshakeCPU: sync.OnceValue(dial.HandshakeCPU),
		OwnResolver: !names.isDNS(), WholeFleet: wholeFleet, OwnTLS: names.ownTLS,
		OwnDialer:   names.ownDialer || names.ownTLS || c.dialer.Net.ControlContext != nil,
		DialTimeout: cmp.Or(t.DialTimeout, defaultDialTimeout+longer),
		IdleTimeout: cmp.Or(t.IdleConnTimeout, defaultIdleTimeout),
		MaxAge:      cmp.Or(t.MaxConnAge, defaultMaxAge),
		MaxConns:    t.MaxConnsPerHost, NoKeepAlive: t.DisableKeepAlives, StrictStreams: settings.HTTP2.StrictMaxConcurrentRequests,
		Hedge: t.Hedge, NoSalvage: t.DisableSalvage, NoShedding: t.DisableShedding, NoBalancing: t.DisableBalancing, Logger: t.Logger,
	}
	return c
}

// setTLS is called with the Transport's lock held, and before the core's first dial.
func (c *core) setTLS(r *rotation) { c.dialer.SetTLS(r.applyTo(c.tls), c.noKeepAlive, r.happened) }

// allowed reads Protocols as net/http does: HTTP/1.1 is what remains when
// nothing else is allowed, and cleartext HTTP/2 is used only in its absence.
func allowed(p *http.Protocols) (secure, insecure exchange.Protocol) {
	secure, insecure = exchange.HTTP1, exchange.HTTP1
	switch {
	case godebugBansHTTP2():
	case p == nil || p.HTTP2() && p.HTTP1():
		secure |= exchange.HTTP2
	case p.HTTP2():
		secure = exchange.HTTP2
	}
	if p != nil && p.UnencryptedHTTP2() && !p.HTTP1() {
		insecure = exchange.HTTP2
	}
	return secure, insecure
}

func godebugBansHTTP2() (banned bool) {
	for setting := range strings.SplitSeq(os.Getenv("GODEBUG"), ",") {
		if value, ok := strings.CutPrefix(setting, "http2client="); ok {
			banned = value == "0"
		}
	}
	return banned
}
