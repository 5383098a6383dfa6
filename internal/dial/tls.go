package dial

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	alpnHTTP1, alpnHTTP2 = "http/1.1", "h2"

	// cachedSessions, at a few kilobytes each, is one for every remembered origin.
	cachedSessions = 4096

	errHandshakeTimeout = message.Timeout("net/http: TLS handshake timeout")
)

// identity is a TLS configuration and the sessions made under it.
type identity struct {
	config   *tls.Config
	ownCache tls.ClientSessionCache // nil if the user's is used, or none
	// name sets its sessions apart in the user's cache, which other transports
	// may share. It is empty until the certificate or the roots have been replaced.
	name string
	// singleUse is true if each conn carries one request.
	singleUse bool
	helloSize func() int
	tickets   ticketLog
}

// SetTLS sets the configuration of later dials, which may be nil. singleUse says
// that each conn carries one request. With apart, they resume no session that is
// in the configuration's cache already.
func (d *Dialer) SetTLS(config *tls.Config, singleUse, apart bool) {
	if config = config.Clone(); config == nil {
		config = new(tls.Config)
	}
	var name string
	if apart {
		name = rand.Text() + " "
	}
	d.identity.Store(newIdentity(config, name, singleUse))
}

func newIdentity(config *tls.Config, name string, singleUse bool) *identity {
	id := &identity{config: config, name: name, singleUse: singleUse}
	id.helloSize = sync.OnceValue(func() int { return helloSize(config) })
	if config.ClientSessionCache == nil && id.whyNoResumption() == "" {
		id.ownCache = tls.NewLRUClientSessionCache(cachedSessions)
	}
	return id
}

// WhyNoResumption names what turns session resumption off, if anything does.
func (d *Dialer) WhyNoResumption() string { return d.identity.Load().whyNoResumption() }

func (id *identity) whyNoResumption() string {
	switch config := id.config; {
	case config.SessionTicketsDisabled:
		return "SessionTicketsDisabled is set"
	case config.ClientSessionCache != nil:
		return ""
	case config.VerifyPeerCertificate != nil:
		return "a resumed session would skip VerifyPeerCertificate"
	case config.GetClientCertificate != nil:
		return "a resumed session would skip GetClientCertificate"
	case config.VerifyConnection != nil:
		return "a resumed session would show VerifyConnection an old certificate and staple"
	case id.singleUse:
		return "DisableKeepAlives is set, so each request is to see the server's present certificate"
	}
	return ""
}

// offer is the ALPN list for the origin: the user's own, less the protocols that
// may not be spoken. Those that may are added, unless the list is to be kept.
func (s *setup) offer() []string {
	http1, http2 := s.Protocols&exchange.HTTP1 != 0, s.Protocols&exchange.HTTP2 != 0
	offer := slices.DeleteFunc(slices.Clone(s.identity.config.NextProtos), func(name string) bool {
		return name == alpnHTTP1 && !http1 || name == alpnHTTP2 && !http2
	})
	if s.KeepALPN {
		return offer
	}
	if http1 && (http2 || s.Explicit || len(offer) > 0) && !slices.Contains(offer, alpnHTTP1) {
		offer = append(offer, alpnHTTP1)
	}
	if http2 && !slices.Contains(offer, alpnHTTP2) {
		if at := slices.Index(offer, alpnHTTP1); at >= 0 {
			return slices.Insert(offer, at, alpnHTTP2)
		}
		return append(offer, alpnHTTP2)
	}
	return offer
}

// configFor is the configuration for one handshake with the named peer.
func (s *setup) configFor(host, peer string, offer []string) *tls.Config {
	id := s.identity
	config := id.config.Clone()
	config.NextProtos = offer
	if config.ServerName == "" {
		config.ServerName = host
		if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() != "" {
			config.ServerName = ip.WithZone("").String()
		}
	}
	view := sessions{setup: s, cache: config.ClientSessionCache, prefix: id.name}
	if id.ownCache != nil {
		view.cache, view.prefix = id.ownCache, s.FirstHop()+" "+s.Addr.String()+" "+peer+" "
	}
	if s.Protocols == exchange.HTTP3 { // A ticket from TCP is no good for QUIC.
		view.prefix += "h3 "
	} else if id.ownCache != nil {
		view.hello = func() int { return id.helloSize() + len(config.ServerName) + len(strings.Join(offer, " ")) }
	}
	if view.cache != nil {
		config.ClientSessionCache = view
	}
	return config
}

// secure puts a layer of TLS on the conn, to the peer at hostPort.
func (s *setup) secure(ctx context.Context, host, hostPort string, offer []string) error {
	config := s.configFor(host, hostPort, offer)
	c := tls.Client(s.Conn, config)
	s.Conn = c
	s.UserTLS = config.GetClientCertificate != nil
	return s.handshake(ctx, c)
}

// secured is a conn of crypto/tls or of another TLS library.
type secured interface{ ConnectionState() tls.ConnectionState }

// adopt takes a conn from the user's DialTLSContext.
func (s *setup) adopt(ctx context.Context) error {
	c, ok := s.Conn.(secured)
	if !ok {
		return nil
	}
	s.UserTLS = true
	return s.handshake(ctx, c)
}

// complete runs c's handshake, if it has not run yet and c offers a way to.
func (s *setup) complete(ctx context.Context, c secured) error {
	switch c := c.(type) {
	case interface{ HandshakeContext(context.Context) error }:
		return c.HandshakeContext(ctx)
	case interface{ Handshake() error }:
		raw := s.Raw
		stop := context.AfterFunc(ctx, func() { discard(raw) })
		if err := c.Handshake(); stop() {
			return err
		}
		return ctx.Err()
	}
	return nil
}

func (s *setup) handshake(ctx context.Context, c secured) error {
	s.step = exchange.CauseTLS
	if s.TLSHandshakeTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.TLSHandshakeTimeout)
		defer cancel()
	}
	trace := httptrace.ContextClientTrace(ctx)
	if trace != nil && trace.TLSHandshakeStart != nil {
		trace.TLSHandshakeStart()
	}
	var state tls.ConnectionState
	err := s.complete(ctx, c)
	if err == nil {
		state = c.ConnectionState()
		s.Link.TLS, s.resumed = &state, s.resumed || state.DidResume && s.offered.Load()
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errHandshakeTimeout
	}
	if trace != nil && trace.TLSHandshakeDone != nil {
		trace.TLSHandshakeDone(state, err)
	}
	return err
}
