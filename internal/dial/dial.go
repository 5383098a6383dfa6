// Package dial sets up one conn: TCP, a proxy's tunnel if there is one, and
// TLS. When and where to dial is the pool's business.
package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
)

// Func is the signature of the user's dial hooks.
type Func = func(ctx context.Context, network, addr string) (net.Conn, error)

// Dialer holds what is the same for every conn of a transport. Its exported
// fields mean what they do in http.Transport, and SetTLS must precede Dial.
type Dialer struct {
	DialContext, DialTLSContext Func
	TLSHandshakeTimeout         time.Duration // none unless positive
	ProxyConnectHeader          http.Header
	GetProxyConnectHeader       func(context.Context, *url.URL, string) (http.Header, error)
	OnProxyConnectResponse      func(context.Context, *url.URL, *http.Request, *http.Response) error
	MaxResponseHeaderBytes      int64
	// Net opens the sockets that no hook does.
	Net net.Dialer
	// KeepALPN adds nothing to the NextProtos of the TLS configuration.
	KeepALPN bool
	// DialQUIC serves the orders for HTTP/3.
	DialQUIC func(context.Context, *net.UDPConn, netip.AddrPort, *tls.Config) (exchange.QUICLink, error)

	identity atomic.Pointer[identity]
}

// Route says who is at the other end of a conn, and how it is reached.
type Route struct {
	Host, Port string // both empty if an HTTP proxy forwards the requests
	TLS        bool
	Proxy      *url.URL
}

// Forwarded reports whether requests go to the proxy itself, with no tunnel.
func (r Route) Forwarded() bool { return r.Host == "" && r.Port == "" }

// Secure reports whether a dial makes a TLS handshake.
func (r Route) Secure() bool { return r.TLS || r.Proxy != nil && r.Proxy.Scheme == "https" }

// Target is the origin's host and port.
func (r Route) Target() string { return net.JoinHostPort(r.Host, r.Port) }

// FirstHop is the host and port that TCP connects to.
func (r Route) FirstHop() string {
	if r.Proxy != nil {
		return net.JoinHostPort(HostPort(r.Proxy))
	}
	return r.Target()
}

// Order asks for one conn.
type Order struct {
	Route
	// Addr, if valid, is dialled in place of the first hop's name.
	Addr netip.AddrPort
	// Authority is the origin's host, when Route leads to its alternative.
	Authority string
	// Protocols are those that may be spoken on the conn.
	Protocols exchange.Protocol
	// Explicit names HTTP/1.1 in ALPN even if it is the only choice.
	Explicit bool
	// Deadline, unless zero, is when the dial's context times out. Our own dialer
	// shares the time until then among the addresses of a name.
	Deadline time.Time
	// Connected is called when only the origin's TLS handshake remains.
	Connected func()
}

// Result is a conn that is ready for its engine.
type Result struct {
	exchange.Link
	QUIC     exchange.QUICLink // in place of the link's two conns, for HTTP/3
	Protocol exchange.Protocol
	// UserTimeout is true if we have limited how long data may go unacknowledged.
	UserTimeout bool
	// UserTLS is true if the user's GetClientCertificate or DialTLSContext had a
	// part in the last handshake, whose failure may then concern one request alone.
	UserTLS bool
	// Refused is true if a Control hook ended the dial, and may have done so for one request alone.
	Refused bool
	// Ticket is the zero value unless a session was resumed.
	Ticket Ticket
}

// Path is what is known of the way to the first hop.
func (r *Result) Path() (sock.Path, bool) {
	if r.QUIC != nil {
		return r.QUIC.Path(), true
	}
	return sock.PathOf(r.Raw)
}

// RemoteAddr is the first hop's address. A user's dialer may make it nil.
func (r *Result) RemoteAddr() net.Addr {
	if r.QUIC != nil {
		return r.QUIC.RemoteAddr()
	}
	return r.Raw.RemoteAddr()
}

// Discard closes a conn that has no engine.
func (r *Result) Discard() {
	if r.QUIC != nil {
		r.QUIC.Discard()
	} else if r.Raw != nil {
		discard(r.Raw)
	}
}

// discard closes a conn without waiting for a TLS goodbye to be written.
func discard(c net.Conn) {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	c.Close()
}

// Dial sets up a conn within ctx. Its errors are those that net/http gives.
// Of a failed dial's Result, only UserTLS and Refused are set.
func (d *Dialer) Dial(ctx context.Context, o Order) (Result, exchange.Cause, error) {
	id := d.identity.Load()
	ticket := Ticket{&id.tickets, o.FirstHop() + " " + o.Addr.String() + " " + o.Target()}
	if o.Protocols == exchange.HTTP3 {
		ticket.peer += " " + alpnHTTP3
	}
	s := &setup{Dialer: d, Order: o, identity: id, step: exchange.CauseConnect, noTicket: !ticket.allowed()}
	err := s.run(ctx)
	if refusal := err; err != nil && ctx.Err() == nil && s.ticketSuspected(err) {
		s.Discard()
		s = &setup{Dialer: d, Order: o, identity: id, step: exchange.CauseConnect, noTicket: true}
		if err = s.run(ctx); err == nil {
			ticket.refused(refusal)
		}
	}
	if err != nil {
		s.Discard()
		if unmark(err) {
			return Result{Refused: true}, exchange.CauseConnect, err
		}
		return Result{UserTLS: s.UserTLS}, causeOf(s.step, err), err
	}
	if s.resumed {
		s.Ticket = ticket
	}
	return s.Result, 0, nil
}

// setup is one Dial in progress.
type setup struct {
	*Dialer
	Order
	Result
	identity *identity
	// step is the cause that stands for the step under way.
	step exchange.Cause

	noTicket bool        // No session is to be resumed.
	offered  atomic.Bool // A handshake has been given a ticket, which QUIC does on a goroutine of its own.
	resumed  bool        // The peer has accepted one.
}

func (s *setup) run(ctx context.Context) error {
	if s.Protocols == exchange.HTTP3 {
		return s.dialQUIC(ctx)
	}
	if err := s.firstHop(ctx); err != nil {
		if s.Proxy != nil {
			return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
		}
		return err
	}
	if s.Proxy != nil && !s.Forwarded() {
		s.step = exchange.CauseProxy
		if err := s.tunnel(ctx); err != nil {
			return err
		}
	}
	if s.Route.TLS && (s.Proxy != nil || s.DialTLSContext == nil) {
		s.Connected()
		if err := s.secure(ctx, s.Host, s.Target(), s.offer()); err != nil {
			return err
		}
	}
	s.step = exchange.CauseProtocol
	return s.agree()
}

func (s *setup) firstHop(ctx context.Context) error {
	secure := s.Route.TLS && s.Proxy == nil || s.Proxy != nil && s.Proxy.Scheme == "https"
	addr := s.FirstHop()
	if s.Addr.IsValid() {
		addr = s.Addr.String()
	}
	hook, name := s.DialContext, "Dial"
	if secure && s.DialTLSContext != nil {
		hook, name = s.DialTLSContext, "DialTLS"
	} else if hook == nil {
		hook, s.Ours = s.dialTCP, true
	}
	c, err := hook(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	if c == nil {
		return errors.New("net/http: Transport." + name + " hook returned (nil, nil)")
	}
	s.Raw = sock.Wrap(c)
	s.Conn = s.Raw
	switch {
	case secure && s.DialTLSContext != nil:
		return s.adopt(ctx)
	case secure && s.Proxy != nil:
		host, _ := HostPort(s.Proxy)
		return s.secure(ctx, host, addr, nil)
	}
	return nil
}

// agree settles the protocol.
func (s *setup) agree() error {
	s.Protocol = exchange.HTTP1
	switch {
	case !s.Route.TLS:
		if s.Protocols == exchange.HTTP2 {
			s.Protocol = exchange.HTTP2
		}
	case s.Link.TLS != nil && s.Link.TLS.NegotiatedProtocol == alpnHTTP2:
		s.Protocol = exchange.HTTP2
	case s.Protocols&exchange.HTTP1 == 0:
		return errors.New("http2: server did not select h2, and Transport.Protocols does not allow HTTP/1")
	}
	return nil
}
