package memnet

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"
)

func TestIsANetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b := Pipe()
		return a, b, func() { a.Close(); b.Close() }, nil
	})
}

func TestWriteWaitsForRoomUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := Pipe()
		start := time.Now()
		_ = a.SetWriteDeadline(start.Add(time.Minute))
		n, err := a.Write(make([]byte, Capacity+1))
		if n != Capacity || !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("wrote %d in %v: %v", n, time.Since(start), err)
		}
	})
}

func TestHalfClose(t *testing.T) {
	a, b := Pipe()
	_, _ = io.WriteString(a, "question")
	_ = a.(*Conn).CloseWrite()
	if got, err := io.ReadAll(b); string(got) != "question" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
	_, _ = io.WriteString(b, "answer")
	b.Close()
	if got, err := io.ReadAll(a); string(got) != "answer" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestClosedListenerRefuses(t *testing.T) {
	l := Listen()
	queued, err := l.DialContext(t.Context(), "tcp", "192.0.2.1:443")
	if err != nil || queued.RemoteAddr().String() != "192.0.2.1:443" {
		t.Fatalf("dialled %v, %v", queued, err)
	}
	l.Close()
	if _, err := queued.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("a conn that was never accepted read %v", err)
	}
	if _, err := l.DialContext(t.Context(), "tcp", "origin.test:80"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial: %v", err)
	}
}
