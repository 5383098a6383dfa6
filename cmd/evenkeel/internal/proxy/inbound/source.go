package inbound

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

// A source is the reading side of an HTTP/1 connection, and owns its deadline.
// It has one reader at a time, who sets a limit before reading. A limit that has
// passed gives sock.ErrWouldBlock, after which reading can go on.
type source struct {
	conn   net.Conn
	socket *socket // It is conn, or lies beneath it.

	// owesAck has the next read begin with an ACK. A caller with Nagle's algorithm
	// sends the rest of a request only after one, which the kernel delays by 40 ms.
	owesAck bool

	first    [1]byte // It takes what ends a wait without a buffer.
	hasFirst bool

	mu          sync.Mutex // It guards the fields below.
	deadline    time.Time  // It is the one in force on conn.
	idle        bool       // That deadline is for a wait which a drain may end.
	interrupted bool       // Limits are ignored until resume.
	leaving     bool       // A drain has begun.
}

var longAgo = time.Unix(1, 0)

func (s *source) Read(p []byte) (int, error) {
	if s.hasFirst {
		s.hasFirst = false
		return copy(p, s.first[:]), nil
	}
	if s.owesAck {
		s.owesAck = false
		s.socket.acknowledge()
	}
	n, err := s.conn.Read(p)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		err = sock.ErrWouldBlock
	}
	return n, err
}

// awaitByte waits for a byte, which the next Read gives.
func (s *source) awaitByte() error {
	n, err := s.Read(s.first[:])
	s.hasFirst = n > 0
	if s.hasFirst {
		return nil
	}
	return err
}

// set needs s.mu.
func (s *source) set(deadline time.Time) {
	if !s.interrupted && !deadline.Equal(s.deadline) {
		s.deadline = deadline
		_ = s.conn.SetReadDeadline(deadline) // It fails only if it is closed.
	}
}

// limit ends reads at deadline, or never if that is zero.
func (s *source) limit(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = false
	s.set(deadline)
}

// limitIdle ends reads at deadline or up to slack before it, which spares a busy
// connection a change of timer for each request. A drain ends them at once.
func (s *source) limitIdle(deadline time.Time, slack time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = true
	if early := deadline.Sub(s.deadline); s.leaving {
		s.set(longAgo)
	} else if early < 0 || early > slack {
		s.set(deadline)
	}
}

// leave tells of a drain.
func (s *source) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = true
	if s.idle {
		s.set(longAgo)
	}
}

func (s *source) isLeaving() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaving
}

// interrupt ends reads, now and until resume. Any goroutine may call it.
func (s *source) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(longAgo)
	s.interrupted = true
}

func (s *source) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = false
}
