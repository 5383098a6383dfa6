package sock

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func socketPair(t *testing.T) (*Conn, *net.TCPConn) {
	if !pollable {
		t.Skip("sockets cannot be polled on this OS")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close() })
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { far.Close() })
	return Wrap(near).(*Conn), far.(*net.TCPConn)
}

func TestWrapLeavesAUsersConnAlone(t *testing.T) {
	c, _ := socketPair(t)
	type counting struct{ *net.TCPConn }
	if users := net.Conn(counting{c.NetConn().(*net.TCPConn)}); Wrap(users) != users {
		t.Error("a wrapper was wrapped")
	}
}

func TestTurnMissesNoArrival(t *testing.T) {
	c, far := socketPair(t)
	go func() { _, _ = io.Copy(far, struct{ io.Reader }{far}) }()
	p := make([]byte, 1)
	for range 1000 {
		var polled error
		err := c.Turn(func() bool {
			_, polled = c.Read(p)
			_, _ = c.Write(p)
			return true
		})
		if n, readErr := c.Read(p); polled != ErrWouldBlock || err != nil || n != 1 {
			t.Fatalf("poll: %v; turn: %v; read: %d, %v", polled, err, n, readErr)
		}
	}
}

func TestBacklogKeepsItsPlace(t *testing.T) {
	c, far := socketPair(t)
	first := bytes.Repeat([]byte("0123456"), 3<<20)
	_ = c.Turn(func() bool {
		_, _ = c.Write(first)
		_, _ = c.Write([]byte("second"))
		return false
	})
	if !c.Backlog() {
		t.Fatal("the socket took 21 MiB")
	}
	go func() {
		_, _ = c.Write([]byte("third"))
		_ = c.CloseWrite()
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, append(first, "secondthird"...)) || c.Backlog() {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}

func TestErrorsArePackageNets(t *testing.T) {
	c, far := socketPair(t)
	check := func(op string, do func([]byte) (int, error), want error) {
		t.Helper()
		_, err := do(make([]byte, 1))
		if failed, ok := err.(*net.OpError); !ok || failed.Op != op || failed.Net != "tcp" || !errors.Is(err, want) {
			t.Errorf("got %v, want %v from %s", err, want, op)
		}
	}
	_ = c.SetDeadline(time.Unix(1, 0))
	check("read", c.Read, os.ErrDeadlineExceeded)
	check("write", c.Write, os.ErrDeadlineExceeded)
	_ = c.SetDeadline(time.Time{})
	_ = far.SetLinger(0)
	far.Close()
	check("read", c.Read, syscall.ECONNRESET)
	check("write", c.Write, syscall.EPIPE)
	c.Close()
	check("read", c.Read, net.ErrClosed)
}
