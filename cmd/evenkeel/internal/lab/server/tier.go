// Package server is the serving side of the lab: net/http's server in a child
// process, which counts what reaches it. [Origin] is the usual one, and
// [NewTier] defines others.
package server

import (
	"context"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

// Listen says where and how a tier listens. With only an Identity it is
// HTTP/1.1 over TLS 1.3, on one port of 127.0.0.1.
type Listen struct {
	Identity Identity
	// IPs are listened on at one common port, as the replicas of a service are.
	IPs []netip.Addr
	// Ports, if more than one, repeats that on so many ports.
	Ports int
	// Cleartext leaves TLS out.
	Cleartext bool
	// HTTP2 offers HTTP/2 as well.
	HTTP2 bool
	// HTTP3 offers HTTP/3 as well, which events do not affect.
	HTTP3 bool
	// Window is HTTP/2's receive window, for streams and for connections.
	// Zero is Go's default.
	Window int
	// Events affect single sites during the run.
	Events []Event
}

// An Event is a change in one site, at a time since the run's start.
type Event struct {
	At   time.Duration
	Site int
	Kind EventKind
}

// EventKind is what happens in an [Event].
type EventKind uint8

// These are the kinds of event.
const (
	// Silence lets the site send no byte more, on old or new connections.
	Silence EventKind = iota
	// Shutdown closes it gracefully.
	Shutdown
)

// A Tier is a kind of server, configured by a value that gob can encode.
type Tier[Config any] struct{ role child.Role }

// NewTier defines a tier. Call it to initialise a package-level variable. In
// the child, setUp is called for each site and must set its Server.Handler.
func NewTier[Config any](name string, setUp func(Config, *Site) error) Tier[Config] {
	return Tier[Config]{child.NewRole(name, func(parent *child.Pipe) error {
		var o startMessage[Config]
		if err := parent.Receive(&o); err != nil {
			return err
		}
		return serve(parent, o.Listen, func(s *Site) error { return setUp(o.Config, s) })
	})}
}

type startMessage[Config any] struct {
	Listen Listen
	Config Config
}

// Start starts the tier and waits until it listens.
func (t Tier[Config]) Start(ctx context.Context, at child.Place, l Listen, c Config) (*Server, error) {
	p, err := t.role.Start(ctx, at)
	if err != nil {
		return nil, err
	}
	s := &Server{Process: p, cleartext: l.Cleartext}
	if err := p.Send(startMessage[Config]{l, c}); err != nil {
		return nil, err
	}
	if err := p.Receive(&s.Addrs); err != nil {
		return nil, err
	}
	return s, nil
}

// A Server is a running tier, as its parent sees it.
type Server struct {
	*child.Process
	// Addrs has the address of each site.
	Addrs     []netip.AddrPort
	cleartext bool
}

// URLs has the URL of each site, with no path.
func (s *Server) URLs() []string {
	scheme := "https://"
	if s.cleartext {
		scheme = "http://"
	}
	urls := make([]string, len(s.Addrs))
	for i, addr := range s.Addrs {
		urls[i] = scheme + addr.String()
	}
	return urls
}

// Begin tells the server when the run starts. Events and the log count from
// then. If length is not zero, the server refuses handshakes after it, so that
// nobody waits while it works off the backlog of a storm. A server takes part
// in one run.
func (s *Server) Begin(start time.Time, length time.Duration) error {
	return s.Send(schedule{start, length})
}

type schedule struct {
	Start  time.Time
	Length time.Duration
}

// End returns what the server saw since Begin. The server then exits.
func (s *Server) End() (*Log, error) {
	if err := s.Send(true); err != nil {
		return nil, err
	}
	log := new(Log)
	return log, s.Receive(log)
}
