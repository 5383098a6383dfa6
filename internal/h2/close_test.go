package h2

import (
	"crypto/tls"
	"io"
	"net"
	"testing"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h2/h2test"
	"evenkeel.example/evenkeel/internal/memnet"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/testcert"
)

// endWatcher notes whether its reader has been shown the end of the socket,
// which TLS never reaches if it gets the closing alert first.
type endWatcher struct {
	net.Conn
	ended bool
}

func (c *endWatcher) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.ended = c.ended || err != nil
	return n, err
}

func loopbackPair(t *testing.T) (client, server net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	if err == nil {
		server, err = l.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	return sock.Wrap(client), server
}

func TestIdleConnEndsWithCloseNotify(t *testing.T) {
	cert, roots := testcert.New("example.test")
	for name, pair := range map[string]func(*testing.T) (net.Conn, net.Conn){
		"a socket":       loopbackPair,
		"any other conn": func(*testing.T) (net.Conn, net.Conn) { return memnet.Pipe() },
	} {
		t.Run(name, func(t *testing.T) {
			raw, far := pair(t)
			defer far.Close()
			k := &keeper{t: t, ready: make(chan struct{})}
			link := exchange.Link{Conn: tls.Client(raw, &tls.Config{RootCAs: roots, ServerName: "example.test"}), Raw: raw}
			k.conn = New(link, k, new(exchange.Settings)).(*conn)
			close(k.ready)

			watched := &endWatcher{Conn: far}
			peer, err := h2test.New(tls.Server(watched, &tls.Config{Certificates: []tls.Certificate{cert}}))
			if err != nil {
				t.Fatal(err)
			}
			k.conn.Close(exchange.IdleTimeout)
			if _, err := io.Copy(io.Discard, peer.Conn); err != nil || watched.ended {
				t.Errorf("the server read %v; the socket ended without an alert: %t", err, watched.ended)
			}
		})
	}
}
