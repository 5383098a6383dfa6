// Package exchange is the seam between the pool and the protocol engines.
//
// An engine offers a [Conn] and reports what happens to it through a [Keeper].
// It decides nothing about other conns, and nothing about retries: it returns
// an [Outcome], and the root package judges it.
package exchange

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

// Protocol is a version of HTTP. The zero value is none.
type Protocol uint8

// The protocols, as bits so that they combine into sets.
const (
	HTTP1 Protocol = 1 << iota
	HTTP2
	HTTP3
)

// String gives the name that http.Response.Proto uses.
func (p Protocol) String() string {
	switch p {
	case HTTP1:
		return "HTTP/1.1"
	case HTTP2:
		return "HTTP/2.0"
	case HTTP3:
		return "HTTP/3.0"
	}
	return ""
}

// An Attempt is one try of a valid request on one conn. It is passed by value,
// so that a request costs no allocation for it.
type Attempt struct {
	// Request is the caller's own, and becomes Response.Request. Its Body,
	// ContentLength, context and Cancel channel give way to the fields below.
	Request *http.Request

	// Context governs the exchange up to the end of the response body. When
	// it ends, the error to report is message.ContextError(Context).
	Context context.Context

	// Body is nil for a request without one. Otherwise the engine calls its
	// Done method on every path, as soon as it will read no more.
	Body *message.Reader

	// Trace may be nil. The engine fires GotConn and every later hook.
	Trace *httptrace.ClientTrace

	// Reused, WasIdle and IdleTime are for the GotConn hook. Reused is false
	// only for a conn that comes straight from its dial.
	Reused, WasIdle bool
	IdleTime        time.Duration

	// Gzip adds "Accept-Encoding: gzip". The root package does the decoding.
	Gzip bool

	// MillisLeft, if positive, is sent as message.DeadlineField, in place of any
	// that the request has.
	MillisLeft int64

	// Verbatim is nil unless the proxy is passing the request on.
	Verbatim *Verbatim

	// Close says that the conn is to carry nothing after this exchange. The
	// pool sees to that; HTTP/1.1 also tells the server.
	Close bool

	// Forward is set when the conn leads to an HTTP proxy that forwards the
	// request, which then has an absolute target. ProxyAuthorization, if not
	// empty, is sent as that header.
	Forward            bool
	ProxyAuthorization string

	// NoSalvage closes an HTTP/1.1 conn whose exchange is abandoned, unless
	// the rest of the reply has already been read from the socket.
	NoSalvage bool

	// Nudge is when to PING for a late reply on a multiplexed conn.
	Nudge Nudge
}

// Tracer fires the hooks in a.Trace.
func (a *Attempt) Tracer() message.Tracer { return message.Tracer{Hooks: a.Trace} }

// TraceGotConn fires GotConn for c.
func (a *Attempt) TraceGotConn(c net.Conn) {
	a.Tracer().GotConn(httptrace.GotConnInfo{Conn: c, Reused: a.Reused, WasIdle: a.WasIdle, IdleTime: a.IdleTime})
}

// Nudge is a schedule of PINGs: the first at After past the end of the request,
// then one each Every until the reply is whole or Times have been due. The zero
// value is none.
type Nudge struct {
	After, Every time.Duration
	Times        int
}

// Outcome says how far an attempt got.
type Outcome uint8

const (
	// Answered means that there is a response.
	Answered Outcome = iota
	// Stale means that the conn was unusable before the attempt began: no
	// hook has fired, and nothing was read from the body or written.
	Stale
	// Unsent means that the conn failed with no byte of the request written.
	Unsent
	// Refused means that the server said that it did not process the request.
	Refused
	// Unanswered means that the conn failed before any of the reply came, or
	// that what came was not a reply to this request. It may have been processed.
	Unanswered
	// Withdrawn means that no byte was written, for a reason that another
	// conn would not cure: a cancel, or a request that cannot be encoded.
	Withdrawn
	// Failed means that the request may have been processed and must not be
	// sent again: a cancel, a timeout, a reset, a bad reply or a failing body.
	Failed
)

// Unprocessed reports whether the server provably did nothing with the request.
func (o Outcome) Unprocessed() bool {
	return o == Stale || o == Unsent || o == Refused || o == Withdrawn
}
