package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

// A Site is one address of a tier, in the child. The tier may change or wrap
// its fields before it serves.
type Site struct {
	// Index is the site's position in [Server.Addrs].
	Index    int
	Server   *http.Server
	Listener net.Listener
	// Stats, if the tier sets it, is called at the end for [Log.Stats].
	Stats func() evenkeel.Stats
	// Times, if the tier sets it, is called at the end for [Log.Times].
	Times func() []time.Duration

	shared   *counters
	requests atomic.Int64
	silent   atomic.Bool
}

// Elapsed is the time since the run's start, or zero if that is not yet known.
func (s *Site) Elapsed() time.Duration {
	if run := s.shared.run.Load(); run != nil {
		return time.Since(run.Start)
	}
	return 0
}

// serve is the child's side of Start, Begin and End.
func serve(parent *child.Pipe, l Listen, setUp func(*Site) error) error {
	shared := new(counters)
	sites, addrs, err := listen(l, shared)
	if err != nil {
		return err
	}
	for _, s := range sites {
		if err := setUp(s); err != nil {
			return err
		}
		if l.HTTP3 {
			if err := s.offerHTTP3(); err != nil {
				return err
			}
		}
		go s.serve(l.Cleartext) // It ends with the process.
	}
	if err := parent.Send(addrs); err != nil {
		return err
	}

	run := new(schedule)
	if err := parent.Receive(run); err != nil {
		return err
	}
	run.Start = time.Now().Add(time.Until(run.Start)) // This moves the start onto the monotonic clock.
	shared.run.Store(run)
	for _, e := range l.Events {
		time.AfterFunc(time.Until(run.Start)+e.At, func() { sites[e.Site].apply(e.Kind) })
	}
	finish := shared.keepLog(sites)
	if err := parent.Receive(new(bool)); err != nil {
		return err
	}
	return parent.Send(finish())
}

func listen(l Listen, shared *counters) (sites []*Site, addrs []netip.AddrPort, err error) {
	if len(l.IPs) == 0 {
		l.IPs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	for range max(1, l.Ports) {
		var port uint16
		for _, ip := range l.IPs {
			ln, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, port)))
			if err != nil {
				return nil, nil, err
			}
			port = ln.Addr().(*net.TCPAddr).AddrPort().Port()
			s := &Site{Index: len(sites), Listener: ln, shared: shared}
			s.Server, err = newServer(l, shared)
			if err != nil {
				return nil, nil, err
			}
			if len(l.Events) > 0 {
				s.Listener = silenceableListener{ln, &s.silent}
			}
			sites, addrs = append(sites, s), append(addrs, netip.AddrPortFrom(ip, port))
		}
	}
	return sites, addrs, nil
}

func newServer(l Listen, shared *counters) (*http.Server, error) {
	s := &http.Server{
		Protocols: new(http.Protocols),
		HTTP2:     &http.HTTP2Config{MaxReceiveBufferPerConnection: l.Window, MaxReceiveBufferPerStream: l.Window},
		ConnState: shared.countConn,
		ErrorLog:  log.New(io.Discard, "", 0), // A storm abandons handshakes by the thousand.
	}
	s.Protocols.SetHTTP1(true)
	if l.Cleartext {
		s.Protocols.SetUnencryptedHTTP2(l.HTTP2)
		return s, nil
	}
	s.Protocols.SetHTTP2(l.HTTP2)
	cert, err := tls.X509KeyPair(l.Identity.Certificate, l.Identity.Key)
	if err != nil {
		return nil, fmt.Errorf("the lab's certificate: %w", err)
	}
	s.TLSConfig = &tls.Config{
		Certificates:     []tls.Certificate{cert},
		MinVersion:       tls.VersionTLS13,
		VerifyConnection: shared.countHandshake,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			if run := shared.run.Load(); run != nil && run.Length > 0 && time.Since(run.Start) > run.Length {
				return nil, errors.New("the run is over")
			}
			return nil, nil
		},
	}
	return s, nil
}

func (s *Site) serve(cleartext bool) {
	next := s.Server.Handler
	s.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		next.ServeHTTP(w, r)
	})
	// A failure shows in the caller's errors.
	if cleartext {
		_ = s.Server.Serve(s.Listener)
	} else {
		_ = s.Server.ServeTLS(s.Listener, "", "")
	}
}

func (s *Site) apply(kind EventKind) {
	switch kind {
	case Silence:
		s.silent.Store(true)
	case Shutdown:
		_ = s.Server.Shutdown(context.Background())
	}
}

// silenceableListener accepts connections that can be silenced.
type silenceableListener struct {
	net.Listener
	silent *atomic.Bool
}

func (l silenceableListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return silenceableConn{c, l.silent}, nil
}

type silenceableConn struct {
	net.Conn
	silent *atomic.Bool
}

func (c silenceableConn) Write(p []byte) (int, error) {
	if c.silent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// Close, once silenced, waits for the peer to close first: a FIN would break the silence.
func (c silenceableConn) Close() error {
	if c.silent.Load() {
		_ = c.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	return c.Conn.Close()
}
