package inbound

import (
	"net"
	"net/netip"
	"sync/atomic"
)

// Conn is what is known of a caller's connection.
type Conn struct {
	closing
	// ID tells it from every other connection of this process.
	ID uint64
	// Peer is the caller's address, and invalid on a Unix socket. PeerText is
	// the same as a header's value.
	Peer     netip.Addr
	PeerText []string

	names      []string // The caller's certificate proves them.
	serverName string   // The caller asked for it in its handshake.
	listener   *Listener
	security   *security // The connection was accepted under these settings.
}

var lastConnID atomic.Uint64

func (l *Listener) newConn(remote net.Addr, s *security) *Conn {
	c := &Conn{ID: lastConnID.Add(1), listener: l, security: s}
	if addr, ok := remote.(interface{ AddrPort() netip.AddrPort }); ok {
		c.Peer = addr.AddrPort().Addr().Unmap().WithZone("")
		c.PeerText = []string{c.Peer.String()}
	}
	return c
}

// Secure reports whether the connection is TLS.
func (c *Conn) Secure() bool { return c.security.config != nil }

// retiring reports that the caller should be told to connect anew: the listener
// is draining, or no longer accepts callers on the terms that this one met.
func (c *Conn) retiring() bool {
	now := c.listener.security.Load()
	return c.listener.accepting.Err() != nil || now != c.security && now.peerSum != c.security.peerSum
}
