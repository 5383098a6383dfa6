// Package h3 is one HTTP/3 connection (RFC 9114), on quic-go's QUIC and QPACK.
//
// The framing is ours because quic-go's client shows neither GOAWAY nor the
// server's limit on streams, and sends no trailers on a stream of the caller's.
package h3

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/sock"
)

// A conn is an exchange.QUICLink, and once started an exchange.Muxed.
type conn struct {
	session     *quic.Conn
	closeSocket func()
	tls         tls.ConnectionState
	settings    *exchange.Settings
	headerLimit int64

	control       *quic.SendStream
	settled       chan struct{} // It is closed once peerHeadLimit is set.
	peerHeadLimit int64

	lost atomic.Uint32 // It is the most packets that have been thought lost.

	// The parts of Status, which are written under mu.
	capacity, retired, resets atomic.Int32
	stalled, pinging          atomic.Bool

	mu      sync.Mutex // It guards the rest, and the state of each stream.
	keeper  exchange.Keeper
	streams map[*stream]struct{} // Each of these holds a slot.
	reserve reserve
	watch   watch
	refusal error           // Unless nil, it is why the conn takes no new exchange.
	ended   exchange.Reason // Unless zero, it is why the conn is closed.
	failure error           // The exchanges of a closed conn get this error.
	goAway  *goAwayError
	claimed [streamDecoder + 1]bool // It marks the kinds of stream that the server has opened.
}

func newConn(session *quic.Conn, settings *exchange.Settings, closeSocket func()) *conn {
	c := &conn{
		session:     session,
		closeSocket: closeSocket,
		tls:         session.ConnectionState().TLS,
		settings:    settings,
		headerLimit: fields.Limit(settings.MaxResponseHeaderBytes),
		settled:     make(chan struct{}),
		streams:     map[*stream]struct{}{},
	}
	go c.acceptStreams()
	return c
}

// Start implements exchange.QUICLink.
func (c *conn) Start(keeper exchange.Keeper) exchange.Muxed {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keeper = keeper
	switch {
	case c.ended != 0:
		go keeper.Closed(c.ended)
		return c
	case c.refusal != nil:
		go keeper.Changed()
	}
	c.refill()
	c.startWatch()
	return c
}

// Discard implements exchange.QUICLink.
func (c *conn) Discard() { c.Close(exchange.Surplus) }

// TLS implements exchange.QUICLink.
func (c *conn) TLS() tls.ConnectionState { return c.tls }

// RemoteAddr implements exchange.QUICLink.
func (c *conn) RemoteAddr() net.Addr { return c.session.RemoteAddr() }

// Path implements exchange.QUICLink.
func (c *conn) Path() sock.Path {
	stats := c.session.ConnectionStats()
	lost := uint32(stats.PacketsLost) // It falls when a packet turns out to have arrived.
	most := c.lost.Load()
	if int32(lost-most) > 0 {
		c.lost.CompareAndSwap(most, lost)
		most = lost
	}
	return sock.Path{RTT: stats.MinRTT, Sent: uint32(stats.PacketsSent), Received: uint32(stats.PacketsReceived), Resent: most}
}

// Status implements exchange.Muxed. QUIC does not show the server's window, and
// servers grow it to the path, so it is given as no limit.
func (c *conn) Status() exchange.Status {
	return exchange.Status{
		Streams: int(c.capacity.Load()),
		Settled: true,
		Window:  math.MaxInt32,
		Retired: exchange.Reason(c.retired.Load()),
		Stalled: c.stalled.Load(),
		Pinging: c.pinging.Load(),
		Resets:  int(c.resets.Load()),
	}
}

// Alive implements exchange.Conn.
func (c *conn) Alive() bool {
	if c.session.Context().Err() != nil {
		c.sessionEnded(context.Cause(c.session.Context()))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended == 0
}

// Close implements exchange.Conn.
func (c *conn) Close(reason exchange.Reason) { c.closeWithError(reason, errClosed) }

// retire stops the conn from opening streams. It needs conn.mu.
func (c *conn) retire(reason exchange.Reason, refusal error) {
	if c.refusal == nil {
		c.refusal = refusal
		c.retired.Store(int32(reason))
	}
}

// closeWithError ends the conn, and every exchange on it with err. A violation is
// reported to the server.
func (c *conn) closeWithError(reason exchange.Reason, err error) {
	c.mu.Lock()
	if c.ended != 0 {
		c.mu.Unlock()
		return
	}
	c.ended, c.failure = reason, err
	c.retire(reason, err)
	c.watch.stop()
	c.reserve.streams = nil
	keeper, streams := c.keeper, slices.Collect(maps.Keys(c.streams))
	c.mu.Unlock()

	closeError := &violation{code: codeNoError}
	errors.As(err, &closeError)
	go func() { // It ends once the packet is written.
		_ = c.session.CloseWithError(quic.ApplicationErrorCode(closeError.code), closeError.detail) // It never fails.
		c.closeSocket()
	}()
	if keeper != nil {
		keeper.Closed(reason)
	}
	for _, s := range streams {
		s.interrupt(exchange.Unanswered, err)
	}
}

// sessionEnded shuts a conn that QUIC has closed.
func (c *conn) sessionEnded(cause error) {
	reason, err := exchange.Broken, publicError(cause)
	var (
		idle      *quic.IdleTimeoutError
		transport *quic.TransportError
		closed    *quic.ApplicationError
	)
	c.mu.Lock()
	switch {
	case errors.As(cause, &idle):
		reason, err = exchange.Dead, errLost
	case errors.As(cause, &transport) && !transport.Remote:
		reason = exchange.ProtocolError
	case c.goAway != nil:
		reason, err = exchange.GoAway, c.goAway
	case len(c.streams) == 0:
		reason = exchange.PeerClosed
	}
	c.mu.Unlock()
	byServer := errors.As(cause, &closed) && closed.Remote || errors.As(cause, &transport) && transport.Remote ||
		errors.As(cause, new(*quic.StatelessResetError))
	if byServer && reason != exchange.GoAway {
		err = peerClosedError(cause.Error())
	}
	c.closeWithError(reason, err)
}
