package relay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"
)

func TestBytesArriveWholeAndNeverEarly(t *testing.T) {
	ln, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IP{127, 0, 0, 1}})
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	go func() { // It answers once it has read to the end.
		for {
			c, err := ln.Accept()
			if err != nil {
				return
			}
			all, _ := io.ReadAll(c)
			_, _ = c.Write(all)
			c.Close()
		}
	}()
	sent := make([]byte, 250_000)
	_, _ = rand.Read(sent)
	for _, c := range []struct {
		config Config
		least  time.Duration
	}{
		// TCP's handshake and the exchange take a round trip each.
		{Config{RTT: 50 * time.Millisecond}, 100 * time.Millisecond},
		{Config{Rate: 20e6}, 200 * time.Millisecond}, // Each direction carries 2 Mbit.
	} {
		r, err := New(ln.Addr().(*net.TCPAddr).AddrPort(), c.config)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		start := time.Now()
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(r.Addr))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
		got, err := io.ReadAll(conn)
		if took := time.Since(start); err != nil || !bytes.Equal(got, sent) || took < c.least {
			t.Errorf("%+v: %d bytes after %v, %v", c.config, len(got), took, err)
		}
	}
}
