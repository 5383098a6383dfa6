package inbound

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/pool"
)

// Bind opens a socket. It replaces a Unix socket that a dead process left.
func Bind(a config.Address) (net.Listener, error) {
	socket, err := net.Listen(a.Network, a.Addr)
	if err == nil || a.Network != "unix" {
		return socket, err
	}
	if info, statErr := os.Lstat(a.Addr); statErr != nil || info.Mode().Type() != os.ModeSocket {
		return nil, err
	}
	conn, dialErr := net.DialTimeout("unix", a.Addr, time.Second)
	if dialErr == nil {
		conn.Close()
	}
	if !errors.Is(dialErr, syscall.ECONNREFUSED) || os.Remove(a.Addr) != nil {
		return nil, err
	}
	return net.Listen(a.Network, a.Addr)
}

// acceptPause follows a failure to accept, which is usually for want of descriptors.
const acceptPause = 50 * time.Millisecond

// accept runs until the socket is closed.
func (l *Listener) accept() {
	for {
		socket, err := l.queue.socket.Accept()
		if err != nil {
			if l.accepting.Err() != nil {
				return
			}
			if (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)) && pool.ReclaimDescriptors() {
				continue
			}
			l.server.ErrorLog.Print(err)
			time.Sleep(acceptPause)
			continue
		}
		l.queue.used.Store(true)
		if c := l.newConn(socket, l.security.Load()); c.Secure() {
			l.loops.Go(func() { l.handshake(c) })
		} else {
			l.queue.put(c)
		}
	}
}

// handshake is done here, not by the server, because the framing of HTTP/1 can
// be followed only above TLS, while the server wants HTTP/2 as a *tls.Conn.
func (l *Listener) handshake(c *Conn) {
	ctx, cancel := context.WithTimeout(l.alive, headTimeout)
	defer cancel()
	c.framing.state = unframed
	secured := tls.Server(c, c.security.config)
	if err := secured.HandshakeContext(ctx); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			// The hint is a courtesy, so a failure does not matter.
			_, _ = io.WriteString(c, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS: use https://\n")
		}
		if !errors.Is(err, io.EOF) { // A bare EOF is a TCP health check.
			l.server.ErrorLog.Printf("TLS handshake with %s: %v", c.RemoteAddr(), err)
		}
		c.Close()
		return
	}
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		l.queue.put(secured)
		return
	}
	above := l.newConn(c.socket, c.security)
	above.Conn = secured
	l.queue.put(above)
}

// queueLength lets a burst of connections be accepted in one go. Handed over
// singly, each would wait for a whole round of the scheduler, and a busy proxy
// would fall behind callers that redial (lab scenario proxy-storm).
const queueLength = 1024

// queue is the net.Listener through which the server gets connections.
type queue struct {
	socket net.Listener
	used   atomic.Bool
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue(socket net.Listener) *queue {
	return &queue{socket: socket, conns: make(chan net.Conn, queueLength), closed: make(chan struct{})}
}

func (q *queue) put(c net.Conn) {
	select {
	case q.conns <- c:
	case <-q.closed:
		c.Close()
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

// discard closes the connections that the server never took. Nothing may be
// putting or accepting.
func (q *queue) discard() {
	for len(q.conns) > 0 {
		(<-q.conns).Close()
	}
}

func (q *queue) Addr() net.Addr { return q.socket.Addr() }
