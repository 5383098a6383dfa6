package inbound

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// quickAck reads whether a socket acknowledges at once, and then has it delay, as
// the kernel does once requests and replies take turns.
func quickAck(t *testing.T, s *socket) (was bool) {
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	if err != nil {
		t.Error(err)
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		value, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK)
		was = value == 1
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)
	})
	return was
}

// A piecewiseConn calls before, and gives one piece, for each Read.
// An empty piece is a wait that runs out.
type piecewiseConn struct {
	net.Conn
	pieces []string
	before func()
}

func (c *piecewiseConn) Read(p []byte) (int, error) {
	if len(c.pieces) == 0 {
		return 0, io.EOF
	}
	c.before()
	piece := c.pieces[0]
	c.pieces = c.pieces[1:]
	if piece == "" {
		return 0, os.ErrDeadlineExceeded
	}
	return copy(p, wire(piece)), nil
}

func (c *piecewiseConn) Write(p []byte) (int, error) { return len(p), nil }

func TestOnlyARequestThatIsAwaitedIsAcknowledged(t *testing.T) {
	const sized = post + "Content-Length: 2\n\n"
	for name, c := range map[string]struct {
		pieces []string
		acks   int
	}{
		"whole":           {[]string{get, sized + "ab", postChunked + "1\na\n0\n\n", get}, 0},
		"body soon after": {[]string{sized, "ab", get}, 0},
		"body held back":  {[]string{sized, "", "ab", get}, 1},
		"chunks":          {[]string{postChunked, "1\na\n", "0\n\n", postChunked + "1\n", "a\n0\n\n", get}, 2},
		"head in lines":   {[]string{"GET / HTTP/1.1\n", "Host: a\n", "\n", get}, 1},
	} {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		raw, err := net.Dial("tcp", port.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		r := listen(t, func(s Stream) {
			s.Gather(time.Minute)
			if _, err := io.ReadAll(s); err != nil || s.Request().Fault != 0 {
				t.Errorf("%s: got %v and fault %d", name, err, s.Request().Fault)
			}
			say(s, "")
		})
		s, acks := &socket{Conn: raw, conn: r.newConn(raw.RemoteAddr(), r.security.Load())}, 0
		quickAck(t, s)
		r.http1.open.Add(1)
		r.serveHTTP1(s, &piecewiseConn{raw, c.pieces, func() {
			if quickAck(t, s) {
				acks++
			}
		}})
		port.Close()
		if acks != c.acks {
			t.Errorf("%s: got %d ACKs, want %d", name, acks, c.acks)
		}
	}
}
