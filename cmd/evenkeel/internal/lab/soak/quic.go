package soak

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
)

// quicInstance is the HTTP/3 side of an instance, and its view of the replica's socket.
type quicInstance struct {
	net.PacketConn
	replica   *replica
	transport *quic.Transport
	server    *http3.Server
	crashed   atomic.Bool
}

func (r *replica) startQUIC() *quicInstance {
	q := &quicInstance{PacketConn: r.datagrams, replica: r}
	q.transport = &quic.Transport{Conn: q}
	q.server = &http3.Server{
		Handler: r, Logger: slog.New(slog.DiscardHandler),
		ConnContext: func(ctx context.Context, c *quic.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	listener, err := q.transport.ListenEarly(http3.ConfigureTLSConfig(&tls.Config{Certificates: []tls.Certificate{r.cert}}),
		&quic.Config{MaxIncomingStreams: streamLimit})
	if err != nil {
		panic(err) // The socket is open, and the configuration is ours.
	}
	go q.server.ServeListener(listener) //nolint:errcheck // It ends when the instance stops.
	return q
}

// stop says nothing to the callers once the grace is over, as a crash does not.
func (q *quicInstance) stop(grace time.Duration) {
	if grace > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = q.server.Shutdown(ctx) // Running out of time is part of the fault.
	}
	q.crashed.Store(true)
	q.transport.Close()
	q.server.Close()
}

func (q *quicInstance) ReadFrom(p []byte) (int, net.Addr, error) {
	for {
		if n, from, err := q.PacketConn.ReadFrom(p); err != nil || !q.replica.silent.Load() {
			return n, from, err
		}
	}
}

func (q *quicInstance) WriteTo(p []byte, to net.Addr) (int, error) {
	if q.crashed.Load() || q.replica.silent.Load() {
		return len(p), nil
	}
	return q.PacketConn.WriteTo(p, to)
}
