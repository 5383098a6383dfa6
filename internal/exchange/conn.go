package exchange

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

// Link is an established path to an origin, ready for an engine.
type Link struct {
	// Conn is what HTTP is spoken on, TLS included.
	Conn net.Conn
	// Raw is the first hop, beneath every layer of TLS that we added. It is a
	// *sock.Conn where the descriptor is ours to poll. It may be Conn itself,
	// and a user's dialer may make it anything, a *tls.Conn too.
	Raw net.Conn
	// Ours is true if our own dialer made Raw. Any other conn may have deadlines,
	// which cannot be read back, and so an engine must not set any.
	Ours bool
	// TLS is for Response.TLS. It is nil in cleartext.
	TLS *tls.ConnectionState
}

// Settings are the user's limits, the same for every conn of a transport.
// Zero means what it does in http.Transport.
type Settings struct {
	ResponseHeaderTimeout  time.Duration
	ExpectContinueTimeout  time.Duration
	MaxResponseHeaderBytes int64
	ReadBufferSize         int
	WriteBufferSize        int
	HTTP2                  http.HTTP2Config

	// Rounds, unless nil, watches the contexts of the busiest HTTP/1.1 conns.
	Rounds *message.Rounds
}

// Conn is one connection, of any protocol.
type Conn interface {
	// RoundTrip carries an attempt in a slot that the pool has granted. Each
	// call leads to exactly one Keeper.Release, even if user code panics.
	// Either the outcome is Answered, or the error is the one that net/http
	// would give.
	RoundTrip(Attempt) (*http.Response, Outcome, error)

	// Cause names an error from RoundTrip or from a response body, by its type
	// or identity. It is not asked about an error that began with the caller:
	// with its context, its request or its hooks.
	Cause(error) Cause

	// Alive reports, without blocking, whether a conn with no exchange can
	// still be used. The pool grants no slot meanwhile. If it is false, the
	// conn has closed itself.
	Alive() bool

	// Close ends the conn and whatever is on it. It never blocks, and may be
	// called at any time, repeatedly and from any goroutine.
	Close(Reason)
}

// Muxed is a Conn that carries many exchanges at once.
type Muxed interface {
	Conn

	// Status takes no lock, so the pool may call it under its own.
	Status() Status

	// Ping sends a PING, if the conn's budget of probes has one to spare. It does
	// not block, and the answer goes to Keeper.Pinged.
	Ping()
}

// Status is what the pool needs to choose among multiplexed conns.
type Status struct {
	// Streams is how many exchanges the server allows at once.
	Streams int
	// Settled is true once the server's opening settings and windows are known.
	Settled bool
	// Window is how many bytes of one request body the server lets us have in
	// flight, once Settled.
	Window int64
	// Retired, unless zero, is why the conn takes no new exchange. The pool
	// closes it after the last one.
	Retired Reason
	// Taken is how many exchanges the server has accepted in all, once it has
	// said without complaint that it will accept no more.
	Taken int
	// Stalled is true while the peer is silent to a probe or takes no bytes.
	Stalled bool
	// Starved is true while a body has long been waiting for the conn's window.
	// A request without a body is not held up by that.
	Starved bool
	// Pinging is true while a PING is unanswered.
	Pinging bool
	// Resets counts the streams that we have reset.
	Resets int
}

// Keeper is the pool's side of one conn. An engine holds no lock while it calls
// a Keeper, because the pool may call the Conn before it returns.
type Keeper interface {
	// Release frees an exchange's slot. It comes before the caller sees the
	// end of the reply, and after Closed if the exchange cost the conn. hint
	// is the server's Keep-Alive timeout, or negative if the reply had none.
	// An error is why the pool would not keep the conn, for the PutIdleConn
	// hook; the pool has then closed it.
	Release(hint time.Duration) error

	// Closed reports, exactly once, that the conn has ended or left our
	// hands, whoever caused it.
	Closed(Reason)

	// Salvage asks how long an abandoned HTTP/1.1 exchange may take to finish
	// in the background; zero means that the conn is to be closed now.
	// Release follows in either case.
	Salvage(Abandoned) time.Duration

	// Changed reports a change in Streams, Settled, Retired, Stalled or Starved.
	Changed()

	// MayPing asks for one PING from the origin's budget.
	MayPing(Ping) bool

	// MayGiveUp asks whether a conn that has long been silent is dead, or may only
	// have a busy server. The context is that of a request on the conn.
	MayGiveUp(context.Context) bool

	// Pinged reports the time that the answer to a PING or to SETTINGS took.
	Pinged(time.Duration)

	// GotEnhanceYourCalm reports a GOAWAY with that code, and how many PINGs
	// and resets the conn had sent.
	GotEnhanceYourCalm(pings, resets int)

	// WindowStalled reports that a request body had to wait for the server's
	// window, once for each body.
	WindowStalled()
}

// NoHint tells Keeper.Release that the reply had no Keep-Alive timeout.
const NoHint time.Duration = -1

// Abandoned is the point at which a caller left an exchange.
type Abandoned uint8

const (
	// BeforeHead is a cancel with the request written and no final head read.
	BeforeHead Abandoned = iota
	// InBody is a cancel or a Close with some of the response body unread.
	InBody
)

// Ping is the purpose of a PING.
type Ping uint8

const (
	// Probe asks whether a silent peer is still there.
	Probe Ping = iota
	// NudgePing exposes a lost packet to the kernel's loss recovery.
	NudgePing
)
