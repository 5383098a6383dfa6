package inbound

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
)

// Conn is a caller's connection. On HTTP/3 it has no net.Conn.
type Conn struct {
	net.Conn
	closing
	// Peer is the caller's address, and invalid on a Unix socket. PeerText is
	// the same as a header's value.
	Peer     netip.Addr
	PeerText []string

	listener *Listener
	socket   net.Conn  // It lies beneath any TLS.
	security *security // The connection was accepted under these settings.

	framing framing
	refused bool
	midBody atomic.Bool
}

func (l *Listener) newConn(socket net.Conn, s *security) *Conn {
	c := &Conn{Conn: socket, socket: socket, listener: l, security: s}
	c.setPeer(socket.RemoteAddr())
	return c
}

func (c *Conn) setPeer(remote net.Addr) {
	if addr, ok := remote.(interface{ AddrPort() netip.AddrPort }); ok {
		c.Peer = addr.AddrPort().Addr().Unmap().WithZone("")
		c.PeerText = []string{c.Peer.String()}
	}
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	return context.WithValue(ctx, connKey{}, c)
}

// ConnOf returns the connection of a request that a Listener is serving.
func ConnOf(r *http.Request) *Conn { return r.Context().Value(connKey{}).(*Conn) }

func (c *Conn) Read(p []byte) (int, error) {
	if c.refused {
		return 0, errFraming
	}
	n, err := c.Conn.Read(p)
	if n > 0 && c.framing.state != unframed {
		var ok bool
		n, ok = c.framing.scan(p[:n])
		c.refused = !ok
		c.midBody.Store(c.refused || c.framing.midBody())
	}
	return n, err
}

// Close closes the connection, and then calls what OnClose was given.
func (c *Conn) Close() error {
	defer c.announceClose()
	return c.Conn.Close()
}

// CloseWrite ends the sending side alone.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Secure reports whether the connection is TLS.
func (c *Conn) Secure() bool { return c.security.config != nil }

// AltSvc is that of the connection's listener.
func (c *Conn) AltSvc() []string { return c.listener.AltSvc() }

// BodyArrived reports that all of an HTTP/1 request's body has been taken from
// the network, so that reading it cannot block.
func (c *Conn) BodyArrived() bool { return !c.midBody.Load() }

// Retiring reports that the caller should be told to connect anew: the listener
// is draining, or no longer accepts callers on the terms that this one met.
func (c *Conn) Retiring() bool {
	return c.listener.accepting.Err() != nil || c.listener.security.Load().peerSum != c.security.peerSum
}

// Reset ends the connection in a way that cannot pass for the end of a body.
func (c *Conn) Reset() {
	if tcp, ok := c.socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // It fails only if it is closed already.
	}
	c.socket.Close()
}

// Hijack takes the connection from the server and runs use on it, with the
// bytes that the server had read ahead. A drain waits for use to return, and
// cancels its context when the time is up.
func (c *Conn) Hijack(w http.ResponseWriter, use func(ctx context.Context, conn net.Conn, ahead *bufio.Reader)) error {
	c.listener.tunnels.Add(1) // This must happen while the server still counts the connection.
	defer c.listener.tunnels.Done()
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer c.Close()
	if c.refused { // Bytes sent ahead of the switch were taken for a bad head, and dropped.
		return errFraming
	}
	c.framing.state = unframed
	use(c.listener.alive, c, buffered.Reader)
	return nil
}
