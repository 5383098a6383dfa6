package inbound

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/time/rate"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

const (
	// A QUIC connection ends after silence, even with a stream open, so a
	// quiet one is pinged.
	quicSilence = time.Minute
	quicPing    = 15 * time.Second

	// Past this many handshakes a second, a caller must first prove its
	// address, so that forged ones cost no state.
	unprovenPerSecond = 200

	// advertisedFor is short, so that callers soon forget a listener that has
	// stopped offering HTTP/3. Every reply renews it.
	advertisedFor = time.Hour
)

// A QUICSocket is a UDP socket on which nothing is served yet.
type QUICSocket struct {
	transport *quic.Transport
	listener  *quic.Listener
	owner     atomic.Pointer[Listener]
}

// BindQUIC opens the UDP port with the number of a TCP socket's.
func BindQUIC(beside net.Addr, material config.Material) (*QUICSocket, error) {
	socket, err := net.ListenPacket("udp", beside.String())
	if err != nil {
		return nil, err
	}
	// With the same key after a restart, the proxy can tell callers at once that
	// their connections are gone. Replicas must not share one (RFC 9000, 21.11).
	host, _ := os.Hostname() // Without a name, the address alone will do.
	resetKey := quic.StatelessResetKey(sha256.Sum256(fmt.Appendf(nil, "reset %x %q %s", material.Sum, host, beside)))
	unproven := rate.NewLimiter(unprovenPerSecond, unprovenPerSecond)
	q := &QUICSocket{transport: &quic.Transport{
		Conn:                socket,
		StatelessResetKey:   &resetKey,
		VerifySourceAddress: func(net.Addr) bool { return !unproven.Allow() },
		ConnContext:         func(ctx context.Context, _ *quic.ClientInfo) (context.Context, error) { return withTerms(ctx), nil },
	}}
	// This listener yields a connection only when its handshake is whole: there
	// is no 0-RTT, and no request ahead of the caller's certificate.
	q.listener, err = q.transport.Listen(&tls.Config{GetConfigForClient: q.configFor}, &quic.Config{
		HandshakeIdleTimeout:           headTimeout / 2, // quic-go allows twice this in all.
		MaxIdleTimeout:                 quicSilence,
		KeepAlivePeriod:                quicPing,
		MaxIncomingStreams:             maxStreams,
		InitialStreamReceiveWindow:     streamWindow,
		MaxStreamReceiveWindow:         streamWindow,
		InitialConnectionReceiveWindow: connWindow,
		MaxConnectionReceiveWindow:     connWindow,
	})
	if err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Close ends the socket and all its connections.
func (q *QUICSocket) Close() error {
	return errors.Join(q.transport.Close(), q.transport.Conn.Close())
}

// terms holds the security under which a connection's handshake was made.
type terms = atomic.Pointer[security]

type termsKey struct{}

func withTerms(ctx context.Context) context.Context {
	return context.WithValue(ctx, termsKey{}, new(terms))
}

func termsOf(ctx context.Context) *terms { return ctx.Value(termsKey{}).(*terms) }

var errNoHTTP3 = errors.New("this port does not serve HTTP/3 now")

func (q *QUICSocket) configFor(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	l := q.owner.Load()
	if l == nil || l.AltSvc() == nil || l.accepting.Err() != nil {
		return nil, errNoHTTP3
	}
	s := l.security.Load()
	if s.config == nil {
		return nil, errNoHTTP3
	}
	if _, err := s.config.GetConfigForClient(hello); err != nil { // This paces it together with TCP's handshakes.
		return nil, err
	}
	termsOf(hello.Context()).Store(s)
	if s.sites != nil {
		return s.sites.choose(hello).quicConfig, nil
	}
	return s.quicConfig, nil
}

// forQUIC returns the TLS of a listener's UDP side. Its tickets are sealed with
// its own keys, so that none outlives a change of certificates.
func forQUIC(base *tls.Config) *tls.Config {
	c := base.Clone()
	c.NextProtos = []string{http3.NextProtoH3}
	c.WrapSession, c.UnwrapSession = c.EncryptTicket, c.DecryptTicket
	return c
}

// quicSide is a listener's HTTP/3. Once it has a socket it keeps it, so that
// turning HTTP/3 off and on again need not wait for the old connections.
type quicSide struct {
	socket *QUICSocket
	altSvc atomic.Pointer[[]string] // It is nil while HTTP/3 is off.
	conns  sync.WaitGroup           // It counts the connections, and the loop that accepts them.
}

// HasQUIC reports whether SetHTTP3 has been given a socket.
func (l *Listener) HasQUIC() bool { return l.quic.socket != nil }

// SetHTTP3 turns HTTP/3 on or off. The first call that turns it on brings the
// socket, and all others nil. It must not run beside HasQUIC or Drain.
func (l *Listener) SetHTTP3(c config.ListenerHTTP3, socket *QUICSocket) {
	if socket != nil {
		l.quic.socket = socket
		socket.owner.Store(l)
		l.quic.conns.Go(func() { l.acceptQUIC(socket.listener) })
		l.loops.Go(func() { l.rejectQUIC(socket.listener) })
	}
	if !c.On {
		l.quic.altSvc.Store(nil)
		return
	}
	port := c.AdvertisedPort
	if port == 0 {
		port = l.quic.socket.listener.Addr().(*net.UDPAddr).Port
	}
	l.quic.altSvc.Store(&[]string{`h3=":` + strconv.Itoa(port) + `"; ma=` + strconv.Itoa(int(advertisedFor.Seconds()))})
}

// AltSvc is the header value that offers HTTP/3, or nil. Nothing may write to it.
func (l *Listener) AltSvc() []string {
	if value := l.quic.altSvc.Load(); value != nil {
		return *value
	}
	return nil
}

// acceptQUIC runs until StopAccepting.
func (l *Listener) acceptQUIC(from *quic.Listener) {
	for {
		conn, err := from.Accept(l.accepting)
		if err != nil {
			return
		}
		l.quic.conns.Go(func() { l.serveHTTP3(conn) })
	}
}

// rejectQUIC turns away the handshakes that end during a drain. It runs until
// the socket is closed, since a port that does not listen leaves callers waiting.
func (l *Listener) rejectQUIC(from *quic.Listener) {
	<-l.accepting.Done()
	for {
		conn, err := from.Accept(context.Background())
		if err != nil {
			return
		}
		_ = conn.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeRequestRejected), "") // It never fails.
	}
}
