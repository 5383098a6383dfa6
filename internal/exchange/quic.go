package exchange

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"

	"evenkeel.example/evenkeel/internal/sock"
)

// QUIC is HTTP/3, as package h3 hands it to a transport.
type QUIC struct {
	// Dial completes a handshake within ctx, with no early data. socket and config
	// are Dial's to keep, and config has the origin's name, ALPN and the session cache.
	Dial func(ctx context.Context, socket *net.UDPConn, addr netip.AddrPort, config *tls.Config, settings *Settings) (QUICLink, error)

	// Known has the UDP port of each origin, by lower-case "host:port", that
	// the user says speaks HTTP/3.
	Known map[string]string
	// Always uses HTTP/3 wherever it works, even where TCP would be better.
	Always bool
}

// QUICLink is an established QUIC connection.
type QUICLink interface {
	// Start gives it an engine, at most once. It neither blocks nor calls
	// the keeper before it returns.
	Start(Keeper) Muxed
	// Discard closes one that was never started, without blocking.
	Discard()

	TLS() tls.ConnectionState
	RemoteAddr() net.Addr
	// Path gives RTT and the counts of packets; Resent counts those lost.
	// Silence is the engine's to report, as Status.Stalled.
	Path() sock.Path
}

// Sealed carries a QUIC through the public API, where it shows nothing.
type Sealed struct{ quic *QUIC }

// Seal wraps q.
func Seal(q QUIC) Sealed { return Sealed{&q} }

// Unseal gives nil for the zero value.
func Unseal(s Sealed) *QUIC { return s.quic }
