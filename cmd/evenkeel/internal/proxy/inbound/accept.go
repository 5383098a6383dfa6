package inbound

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/pool"
	"evenkeel.example/evenkeel/internal/sock"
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

// Persistent returns a listener whose Accept fails only once it is closed. When
// descriptors run out, it closes idle connections to upstreams to get some.
func Persistent(socket net.Listener, errorLog *log.Logger) net.Listener {
	return persistent{socket, errorLog}
}

type persistent struct {
	net.Listener
	errorLog *log.Logger
}

func (p persistent) Accept() (net.Conn, error) {
	for {
		conn, err := p.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		if (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)) && pool.ReclaimDescriptors() {
			continue
		}
		p.errorLog.Print(err)
		time.Sleep(acceptPause)
	}
}

// accept runs until the socket is closed.
func (l *Listener) accept() {
	defer l.http1.open.Done()
	defer l.undecided.Done()
	socket := Persistent(l.socket, l.errorLog)
	for {
		raw, err := socket.Accept()
		if err != nil {
			return
		}
		l.start(raw)
	}
}

// acceptLast closes the socket, and serves the callers that had reached it.
func (l *Listener) acceptLast() {
	l.http1.open.Add(1) // The loop that accepts ends before these callers are counted.
	defer l.http1.open.Done()
	for _, raw := range closeAndTakeBacklog(l.socket) {
		l.start(raw)
	}
}

func (l *Listener) start(raw net.Conn) {
	l.http1.open.Add(1)
	l.undecided.Add(1)
	go l.open(raw, l.security.Load())
}

// open finds out what a new connection speaks, and has it served.
func (l *Listener) open(raw net.Conn, terms *security) {
	s := &socket{Conn: sock.Wrap(raw), conn: l.newConn(raw.RemoteAddr(), terms), undecided: true}
	if !s.conn.Secure() {
		l.serveHTTP1(s, s)
		return
	}
	switch secured := l.handshake(s); {
	case secured == nil:
		s.Close()
	case secured.ConnectionState().NegotiatedProtocol == "h2":
		l.queue.put(secured)
	default:
		l.serveHTTP1(s, secured)
		return
	}
	s.decide()
	l.http1.open.Done()
}

// handshake returns nil if it fails.
func (l *Listener) handshake(s *socket) *tls.Conn {
	ctx, cancel := context.WithTimeout(l.handshaking, headTimeout)
	defer cancel()
	secured := tls.Server(s, s.conn.security.config)
	err := secured.HandshakeContext(ctx)
	if err == nil {
		s.conn.noteHandshake(secured.ConnectionState())
		return secured
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		// The hint is a courtesy, so a failure does not matter.
		_, _ = io.WriteString(s, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS: use https://\n")
	}
	if !errors.Is(err, io.EOF) { // A bare EOF is a TCP health check.
		l.errorLog.Printf("TLS handshake with %s: %v", s.RemoteAddr(), err)
	}
	return nil
}
