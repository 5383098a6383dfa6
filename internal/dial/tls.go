package dial

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"slices"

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
	// may share. It is empty until the certificate has been replaced.
	name string
	// singleUse is true if each conn carries one request.
	singleUse bool
}

// SetTLS sets the configuration, which may be nil. singleUse says that each conn
// carries one request.
func (d *Dialer) SetTLS(config *tls.Config, singleUse bool) {
	if config = config.Clone(); config == nil {
		config = new(tls.Config)
	}
	d.identity.Store(newIdentity(config, "", singleUse))
}

// SetClientCertificate makes later dials present cert, and resume no session
// that was made before.
func (d *Dialer) SetClientCertificate(cert tls.Certificate) {
	old := d.identity.Load()
	config := old.config.Clone()
	config.Certificates, config.GetClientCertificate = []tls.Certificate{cert}, nil
	d.identity.Store(newIdentity(config, rand.Text()+" ", old.singleUse))
}

func newIdentity(config *tls.Config, name string, singleUse bool) *identity {
	id := &identity{config: config, name: name, singleUse: singleUse}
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

// sessions is the part of a cache under one prefix. crypto/tls keys sessions by
// server name alone, but a ticket is good only at the replica that issued it.
type sessions struct {
	cache  tls.ClientSessionCache
	prefix string
}

func (s sessions) Get(key string) (*tls.ClientSessionState, bool) { return s.cache.Get(s.prefix + key) }
func (s sessions) Put(key string, state *tls.ClientSessionState)  { s.cache.Put(s.prefix+key, state) }

// offer is the ALPN list for the origin: the user's own names, which some
// gateways route by, and of ours only those that may be spoken.
func (s *setup) offer() []string {
	theirs := s.identity.config.NextProtos
	offer := slices.DeleteFunc(slices.Clone(theirs), func(name string) bool { return name == alpnHTTP1 || name == alpnHTTP2 })
	if s.Protocols&exchange.HTTP2 != 0 {
		offer = append(offer, alpnHTTP2)
	}
	if s.Protocols&exchange.HTTP1 != 0 && (s.Explicit || len(offer) > 0) {
		offer = append(offer, alpnHTTP1)
	}
	return offer
}

// configFor is the configuration for one handshake with the named peer.
func (s *setup) configFor(host, peer string, offer []string) *tls.Config {
	config := s.identity.config.Clone()
	config.NextProtos = offer
	if config.ServerName == "" {
		config.ServerName = host
	}
	switch id := s.identity; {
	case id.ownCache != nil:
		config.ClientSessionCache = sessions{id.ownCache, s.FirstHop() + " " + s.Addr.String() + " " + peer + " "}
	case config.ClientSessionCache == nil:
	case s.Protocols == exchange.HTTP3: // a ticket from TCP is no good for QUIC
		config.ClientSessionCache = sessions{config.ClientSessionCache, id.name + "h3 "}
	case id.name != "":
		config.ClientSessionCache = sessions{config.ClientSessionCache, id.name}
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

// adopt takes a conn from the user's DialTLSContext.
func (s *setup) adopt(ctx context.Context) error {
	switch c := s.Conn.(type) {
	case *tls.Conn:
		s.UserTLS = true
		return s.handshake(ctx, c)
	case interface{ ConnectionState() tls.ConnectionState }:
		s.Link.TLS = new(c.ConnectionState())
	}
	return nil
}

func (s *setup) handshake(ctx context.Context, c *tls.Conn) error {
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
	err := c.HandshakeContext(ctx)
	if err == nil {
		state = c.ConnectionState()
		s.Link.TLS = &state
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errHandshakeTimeout
	}
	if trace != nil && trace.TLSHandshakeDone != nil {
		trace.TLSHandshakeDone(state, err)
	}
	return err
}
