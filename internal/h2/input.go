package h2

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

// source is the socket as the reader sees it.
type source struct {
	conn   *conn
	socket *sock.Conn   // It is nil unless the socket is ours.
	err    error        // It tells an I/O error from a bad frame. Only the reader uses it.
	readAt atomic.Int64 // It keeps a slow frame from being taken for silence.
	reads  uint64       // The socket's count of reads was this at readAt.
	water  lowWater
}

func (s *source) init(c *conn, raw net.Conn) {
	s.conn = c
	if socket, ours := raw.(*sock.Conn); ours {
		s.socket, s.water.set = socket, socket.LowWaterSetter()
	}
}

func (s *source) Read(p []byte) (int, error) {
	s.water.beforeRead()
	n, err := s.conn.link.Conn.Read(p)
	if n == 0 {
		s.err = err
		return 0, err
	}
	s.water.sampleBytes += int64(n)
	// TLS gives one record at a time, of the many that it may have read at once.
	if s.socket != nil {
		if s.socket.Reads() == s.reads {
			return n, nil
		}
		s.reads = s.socket.Reads()
	}
	s.water.arrived()
	s.readAt.Store(int64(s.conn.now()))
	return n, nil // An error will come again.
}

func (s *source) lastRead() time.Duration { return time.Duration(s.readAt.Load()) }

// The least sizes of an input's own buffer. Beneath TLS, which has a buffer
// itself, a further read costs no system call.
const (
	secureReadBuffer = 512
	clearReadBuffer  = 4 << 10
)

// An input is the reader's buffer. Between frames it waits with a small one of its
// own, and it borrows a large one only to finish a frame.
type input struct {
	from     io.Reader
	own      []byte
	borrowed *chunk // It goes back when all has been taken, at the end of a frame.
	huge     []byte // It is for frames that no chunk holds, which only the user can allow.

	space      []byte // Of this, space[start:end] has not been taken yet.
	start, end int
}

// awaitFrame returns once a frame has begun.
func (in *input) awaitFrame() (err error) {
	if in.start < in.end {
		return nil
	}
	if in.borrowed != nil {
		in.borrowed.recycle()
		in.borrowed = nil
	}
	in.space, in.start = in.own, 0
	in.end, err = io.ReadAtLeast(in.from, in.space, 1)
	return err
}

// take returns the next n bytes, which are valid until the next call of any method.
func (in *input) take(n int) ([]byte, error) {
	if missing := n - (in.end - in.start); missing > 0 {
		in.makeRoom(n)
		got, err := io.ReadAtLeast(in.from, in.space[in.end:], missing)
		in.end += got
		if err != nil {
			return nil, err
		}
	}
	in.start += n
	return in.space[in.start-n : in.start], nil
}

// makeRoom moves what is left to the start of a large buffer that holds n bytes.
func (in *input) makeRoom(n int) {
	rest := in.space[in.start:in.end]
	switch {
	case len(in.space) >= max(n, largeChunk):
	case n > largeChunk:
		if len(in.huge) < n {
			in.huge = make([]byte, n)
		}
		in.space = in.huge
	default:
		in.borrowed = newChunk(largeChunk)
		in.space = in.borrowed.space
	}
	in.start, in.end = 0, copy(in.space, rest)
}

// Read is for the framer, which always wants all of p.
func (in *input) Read(p []byte) (int, error) {
	taken, err := in.take(min(len(p), largeChunk))
	return copy(p, taken), err
}
