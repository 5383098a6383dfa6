package h3

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"time"

	"github.com/quic-go/quic-go"

	"evenkeel.example/evenkeel/internal/exchange"
)

const (
	// handshakeSilence outlasts four losses in a row of the first packet.
	handshakeSilence = 5 * time.Second
	// A reply's window starts at streamWindow, and grows with the path to what
	// fills a gigabit at 130 ms. An unread body leaves room for many others.
	streamWindow, maxStreamWindow = 1 << 20, 16 << 20
	connWindow                    = 1 << 30
	// A server needs three streams of its own, and may add some that mean nothing.
	serverStreams = 16
)

// Dial is for exchange.QUIC. It returns once the path is proven: the server has
// sent its SETTINGS, and has answered after it saw the end of our handshake.
func Dial(ctx context.Context, socket *net.UDPConn, addr netip.AddrPort, config *tls.Config, settings *exchange.Settings) (exchange.QUICLink, error) {
	remote := net.UDPAddrFromAddrPort(addr)
	c, err := dialOn(ctx, Quiet(socket), remote, config, settings)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "udp", Addr: remote, Err: err}
	}
	return c, nil
}

// dialOn owns the socket.
func dialOn(ctx context.Context, socket net.PacketConn, remote net.Addr, config *tls.Config, settings *exchange.Settings) (*conn, error) {
	transport := &quic.Transport{Conn: socket}
	closeSocket := func() {
		transport.Close()
		socket.Close()
	}
	session, err := transport.Dial(ctx, remote, config, &quic.Config{
		HandshakeIdleTimeout:           handshakeSilence,
		MaxIdleTimeout:                 2*quietProbe + deadAfter(settings),
		KeepAlivePeriod:                2 * quietProbe, // Some servers would not wait for our probe.
		InitialStreamReceiveWindow:     streamWindow,
		MaxStreamReceiveWindow:         maxStreamWindow,
		InitialConnectionReceiveWindow: connWindow,
		MaxConnectionReceiveWindow:     connWindow,
		MaxIncomingStreams:             -1,
		MaxIncomingUniStreams:          serverStreams,
	})
	if err != nil {
		closeSocket()
		return nil, publicError(err)
	}
	c := newConn(session, settings, closeSocket)
	if err := c.verifyPath(ctx); err != nil {
		c.Discard()
		return nil, publicError(err)
	}
	return c, nil
}

// verifyPath finds the paths that carry only a handshake, and the servers that refuse
// our certificate, which a client of TLS 1.3 learns only after it has finished.
func (c *conn) verifyPath(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeSilence, errPathUnverified)
	defer cancel()
	wait := func(settled <-chan struct{}, passed <-chan time.Time) error {
		select {
		case <-settled:
		case <-passed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.session.Context().Done():
			return context.Cause(c.session.Context())
		}
		return nil
	}
	if err := c.sendSettings(); err != nil {
		return err
	}
	if err := wait(c.settled, nil); err != nil {
		return err
	}
	// What comes in the next round trip left the server too soon to be an answer.
	rtt := c.session.ConnectionStats().MinRTT
	step := max(rtt/4, time.Millisecond)
	if err := wait(nil, time.After(rtt+step)); err != nil {
		return err
	}
	packetsReceived := c.packetsReceived()
	c.sendProbe()
	for c.packetsReceived() == packetsReceived {
		if err := wait(nil, time.After(step)); err != nil {
			return err
		}
		step += step / 8
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.goAway != nil { // As a failed dial, it is not tried again at once.
		return errGoAway
	}
	return context.Cause(c.session.Context())
}
