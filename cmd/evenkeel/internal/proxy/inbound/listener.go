// Package inbound is the proxy's side of its callers' connections: sockets,
// TLS, the limits on a request's head, and draining.
//
// A [Handler] gets each request as a [Stream]. HTTP/1 is served by this package's
// own strict server, and HTTP/2 and HTTP/3 by net/http's and quic-go's, through
// an adapter.
package inbound

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/admit"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// docs/proxy.md states these limits.
const (
	maxHead     = 64 << 10
	headTimeout = 10 * time.Second // It applies to a TLS handshake too.
	// idleTimeout outlasts that of common load balancers, so that they close first.
	idleTimeout  = 11 * time.Minute
	writeTimeout = time.Minute

	// One stream's window fills 300 Mbit/s at an RTT of 100 ms. A connection's
	// is far larger, so that uploads to a stalled upstream leave room for others.
	streamWindow = 4 << 20
	connWindow   = 64 << 20
	maxStreams   = 1000

	// quietTime lets busy callers learn from a reply that their connection
	// is closing. To close it between two requests would race with the second.
	quietTime = 250 * time.Millisecond
)

// Listener serves HTTP/1.1 and HTTP/2 on one socket, and HTTP/3 on another.
type Listener struct {
	socket   net.Listener
	handler  Handler
	errorLog *log.Logger
	http1    http1Set
	queue    *queue
	http2    *http.Server
	security atomic.Pointer[security]
	quic     quicSide

	// undecided counts the connections that may yet turn out to speak HTTP/2, and the loop that accepts.
	undecided sync.WaitGroup

	accepting     context.Context // It ends when a drain begins.
	stopAccepting context.CancelFunc
	closeSocket   sync.Once

	handshaking    context.Context // It ends when new connections have had their time in a drain.
	stopHandshakes context.CancelFunc

	alive context.Context // It ends when a drain ends.
	kill  context.CancelFunc
	loops sync.WaitGroup
}

// security is a listener's TLS at one time. The zero value is cleartext.
type security struct {
	config, quicConfig *tls.Config
	sum, peerSum       [sha256.Size]byte
	sites              *sites // It is nil unless there are several certificates.
}

var protocols = []string{"h2", "http/1.1", "http/1.0"}

// Serve starts to serve on socket, which it closes in Drain.
func Serve(socket net.Listener, material config.Material, handler Handler, errorLog *log.Logger) *Listener {
	l := &Listener{socket: socket, handler: handler, errorLog: errorLog, queue: newQueue(socket.Addr())}
	l.alive, l.kill = context.WithCancel(context.Background())
	l.accepting, l.stopAccepting = context.WithCancel(context.Background())
	l.handshaking, l.stopHandshakes = context.WithCancel(l.alive)
	l.SetTLS(material)
	l.http2 = &http.Server{
		Handler:                      http.HandlerFunc(serveHTTP2),
		ErrorLog:                     errorLog,
		ConnContext:                  withConn,
		MaxHeaderBytes:               maxHead,
		ReadHeaderTimeout:            headTimeout,
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		Protocols:                    new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: connWindow,
			WriteByteTimeout:              writeTimeout,
		},
	}
	l.http2.Protocols.SetHTTP2(true)
	l.http2.Protocols.SetUnencryptedHTTP2(true)
	l.http1.open.Add(1) // This is for the loop that accepts.
	l.undecided.Add(1)
	l.loops.Go(l.accept)
	l.loops.Go(func() { _ = l.http2.Serve(l.queue) }) // It fails only when the queue is closed.
	return l
}

// Addr is the address that the socket is bound to.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// SetTLS sets the TLS of new connections. The zero Material means none.
func (l *Listener) SetTLS(m config.Material) {
	if old := l.security.Load(); old != nil && old.sum == m.Sum {
		return // This keeps the keys of session tickets.
	}
	s := &security{sum: m.Sum, peerSum: m.PeerSum}
	if m.Config != nil {
		base := m.Config.Clone()
		base.NextProtos = protocols
		if m.ByName != nil {
			s.sites = newSites(m.ByName)
			base.GetConfigForClient = s.sites.configFor
		}
		s.config, s.quicConfig = admit.PaceHandshakes(base), forQUIC(base)
	}
	l.security.Store(s)
}

// StopAccepting frees the TCP address, and begins to tell callers to leave.
func (l *Listener) StopAccepting() {
	l.stopAccepting()
	l.closeSocket.Do(l.acceptLast)
	l.http1.leave()
}

// Drain lets requests and tunnels finish until ctx ends, and then closes what
// is left. It reports whether all finished.
func (l *Listener) Drain(ctx context.Context) bool {
	l.StopAccepting()
	defer context.AfterFunc(ctx, func() {
		l.kill()
		l.http1.kill()
	})()
	defer time.AfterFunc(firstRequestGrace, l.stopHandshakes).Stop()
	var http2 sync.WaitGroup
	http2.Go(func() { l.drainHTTP2(ctx) })
	l.http1.open.Wait()
	http2.Wait()
	l.quic.conns.Wait()
	if l.HasQUIC() {
		l.quic.socket.Close()
	}
	l.kill()
	l.loops.Wait()
	l.queue.discard()
	return ctx.Err() == nil
}

// drainHTTP2 first lets new connections have their time to choose HTTP/2.
func (l *Listener) drainHTTP2(ctx context.Context) {
	decided := make(chan struct{})
	l.loops.Go(func() {
		l.undecided.Wait()
		close(decided)
	})
	select {
	case <-decided:
	case <-l.handshaking.Done():
	}
	if l.queue.used.Load() {
		select {
		case <-time.After(quietTime):
		case <-ctx.Done():
		}
	}
	if l.http2.Shutdown(ctx) != nil {
		l.http2.Close()
	}
	l.queue.Close()
}
