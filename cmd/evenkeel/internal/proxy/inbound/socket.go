package inbound

import (
	"errors"
	"net"
	"os"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

// A socket is a caller's TCP or Unix connection, beneath any TLS.
type socket struct {
	net.Conn
	conn *Conn

	// timed makes a Write fail once the caller has taken nothing for writeTimeout.
	// That is done here because TLS cannot go on after a deadline has passed.
	timed bool

	undecided bool // The listener counts it as one whose protocol is not known.
}

// decide notes that the connection has gone to the HTTP/2 server, or never will.
func (s *socket) decide() {
	if s.undecided {
		s.undecided = false
		s.conn.listener.undecided.Done()
	}
}

// writeSlice is how often a write that has to wait looks for progress. The kernel
// would wake it only when much of the socket's buffer has emptied.
const writeSlice = time.Second

func (s *socket) Write(p []byte) (n int, err error) {
	if !s.timed {
		return s.Conn.Write(p)
	}
	if quick, ok := s.Conn.(*sock.Conn); ok {
		n = quick.TryWrite(p)
		if n == len(p) {
			return n, nil
		}
	}
	err = s.whileTaken(func() (int, error) {
		sent, err := s.Conn.Write(p[n:])
		n += sent
		return sent, err
	})
	return n, err
}

// whileTaken repeats a write that its deadline has ended, for as long as the
// caller takes something within writeTimeout.
func (s *socket) whileTaken(write func() (int, error)) error {
	defer s.SetWriteDeadline(time.Time{}) //nolint:errcheck // It fails only if it is closed.
	for quiet := time.Duration(0); quiet < writeTimeout; {
		_ = s.SetWriteDeadline(time.Now().Add(writeSlice)) // It fails only if it is closed.
		n, err := write()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		quiet += writeSlice
		if n > 0 {
			quiet = 0
		}
	}
	return ErrSlowReader
}

// Close closes the connection, and then calls what OnClose was given.
func (s *socket) Close() error {
	defer s.conn.announceClose()
	return s.Conn.Close()
}

// CloseWrite ends the sending side alone.
func (s *socket) CloseWrite() error { return closeWrite(s.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// reset ends the connection in a way that cannot pass for the end of a body.
func (s *socket) reset() {
	raw := s.Conn
	if wrapper, ok := raw.(*sock.Conn); ok {
		raw = wrapper.NetConn()
	}
	if tcp, ok := raw.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It fails only if it is closed already.
	}
	s.Close()
}

// A takenOver connection has left HTTP/1, with the bytes that had been read ahead.
type takenOver struct {
	net.Conn
	conn  *Conn
	ahead []byte
}

func (t *takenOver) Read(p []byte) (int, error) {
	if len(t.ahead) == 0 {
		return t.Conn.Read(p)
	}
	n := copy(p, t.ahead)
	t.ahead = t.ahead[n:]
	return n, nil
}

// CloseWrite ends the sending side alone.
func (t *takenOver) CloseWrite() error { return closeWrite(t.Conn) }
