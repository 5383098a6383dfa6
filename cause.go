package evenkeel

import (
	"context"
	"errors"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// Cause is why a request failed. The set is small enough to label a metric, and
// later versions may add to it.
type Cause string

// The values of [Summary.Cause].
const (
	// CauseDNS means that the name could not be resolved, or not in time.
	CauseDNS Cause = "dns"
	// CauseConnect means that the server or the proxy refused the connection
	// or was unreachable.
	CauseConnect Cause = "connect"
	// CauseConnectTimeout means that connecting, a proxy's tunnel or the TLS
	// handshake outlasted its own timeout.
	CauseConnectTimeout Cause = "connect_timeout"
	// CauseDescriptors means that there was no file descriptor for a new connection.
	CauseDescriptors Cause = "descriptors"
	// CauseProxy means that a proxy was reached and gave no tunnel.
	CauseProxy Cause = "proxy"
	// CauseTLS means that TLS failed, other than over the server's certificate.
	CauseTLS Cause = "tls"
	// CauseCertificate means that the server's certificate did not verify.
	CauseCertificate Cause = "certificate"
	// CauseReset means that the connection or the stream ended before the reply did.
	CauseReset Cause = "reset"
	// CauseProtocol means that the reply was malformed or over a limit, or that
	// the server speaks none of the allowed protocols.
	CauseProtocol Cause = "protocol"
	// CauseTimeout means that the request's deadline or one of its timeouts
	// passed, or that it was shed because the deadline would have.
	CauseTimeout Cause = "timeout"
	// CauseCanceled means that the caller gave up, or closed the transport.
	CauseCanceled Cause = "canceled"
	// CauseRequest means that the request is invalid, or that its body, the
	// Proxy function or a trace hook returned an error.
	CauseRequest Cause = "request"
	// CauseHeaderTooLarge means that the request's header is over the limit
	// that an HTTP/2 or HTTP/3 server announced.
	CauseHeaderTooLarge Cause = "header_too_large"
	// CauseTooManyPending means that the error is [ErrTooManyPending].
	CauseTooManyPending Cause = "too_many_pending"
)

// causeOf names an error from an engine's RoundTrip or response body. Errors
// that began with the caller may have any type, so they are ruled out before
// the engine is asked.
func causeOf(ctx context.Context, body *message.Body, engine exchange.Conn, err error) exchange.Cause {
	switch {
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, message.ContextError(ctx))):
		return exchange.ContextCause(ctx)
	case body.FailedWith(err) || message.IsCallerError(err):
		return exchange.CauseRequest
	}
	return engine.Cause(err)
}

// contextError returns the error for a call whose context has ended, and
// records its cause.
func (c *call) contextError() error {
	c.cause = exchange.ContextCause(c.ctx)
	return message.ContextError(c.ctx)
}
