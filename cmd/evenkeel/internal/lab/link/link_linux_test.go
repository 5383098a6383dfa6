package link_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
)

// echo returns a connection from A to an echo server at B.
func echo(t *testing.T, l *link.Link) *net.TCPConn {
	t.Helper()
	ln, err := l.B.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	go func() {
		if c, err := ln.Accept(); err == nil {
			defer c.Close()
			_, _ = io.Copy(c, c)
		}
	}()
	conn, err := l.A.DialContext(t.Context(), "tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

func TestTCPCrossesTheLinkAndOutlastsABlackhole(t *testing.T) {
	l := linktest.New(t, link.Config{Delay: 10 * time.Millisecond, Congestion: "reno"})
	start := time.Now()
	conn := echo(t, l)
	if took := time.Since(start); took < 20*time.Millisecond {
		t.Errorf("connected in %v, less than a round trip", took)
	}
	raw, _ := conn.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		if got, err := unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION); got != "reno" {
			t.Errorf("congestion control %q, %v", got, err)
		}
	})

	sent := make([]byte, 4000)
	_, _ = rand.Read(sent)
	l.Blackhole(true)
	if _, err := conn.Write(sent); err != nil {
		t.Fatal(err)
	}
	for l.A.Lost.Load() == 0 {
		runtime.Gosched()
	}
	l.Blackhole(false)
	got := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("the echo differs: %v", err)
	}
}

func TestAHostHasOnlyTheLinkAndLoopback(t *testing.T) {
	l := linktest.New(t, link.Config{})
	var up []string
	err := l.A.Do(func() error {
		devices, err := net.Interfaces()
		for _, d := range devices {
			if d.Flags&net.FlagUp != 0 {
				up = append(up, d.Name)
			}
		}
		return err
	})
	if got := strings.Join(up, " "); err != nil || got != "lo link" {
		t.Errorf("devices %q, %v", got, err)
	}
}

func TestUnknownCongestionControlIsNamed(t *testing.T) {
	linktest.New(t, link.Config{})
	_, err := link.New(link.Config{Congestion: "nonesuch"})
	if err == nil || errors.Is(err, link.ErrUnavailable) || !strings.Contains(err.Error(), `"nonesuch" (it has: `) {
		t.Errorf("got %v", err)
	}
}
