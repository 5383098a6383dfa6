package exchange

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"evenkeel.example/evenkeel/internal/message"
)

// Cause is why an attempt failed, as named by the layer that saw it fail. The
// zero value is none.
type Cause uint8

// The causes. Their names are metric labels, and so never change.
const (
	// CauseDNS means that the name could not be resolved, or not in time.
	CauseDNS Cause = iota + 1
	// CauseConnect means that the first hop refused the conn or was unreachable.
	CauseConnect
	// CauseConnectTimeout means that connecting, a tunnel or a handshake took too long.
	CauseConnectTimeout
	// CauseDescriptors means that there was no file descriptor for a new conn.
	CauseDescriptors
	// CauseProxy means that a proxy was reached and gave no tunnel.
	CauseProxy
	// CauseTLS means that TLS failed, other than over the server's certificate.
	CauseTLS
	// CauseCertificate means that the server's certificate did not verify.
	CauseCertificate
	// CauseReset means that the conn or the stream ended before the reply did.
	CauseReset
	// CauseProtocol means that the server broke the protocol or one of our limits.
	CauseProtocol
	// CauseTimeout means that the request's deadline or one of its timeouts
	// passed, or that it was shed because the deadline would have.
	CauseTimeout
	// CauseCanceled means that the caller gave up, or closed the transport.
	CauseCanceled
	// CauseRequest means that the request is invalid, or that its body or one
	// of the caller's hooks failed.
	CauseRequest
	// CauseHeaderTooLarge means that the request's header is over the limit
	// that the server announced.
	CauseHeaderTooLarge
	// CauseTooManyPending means that the user's limit of waiting requests was reached.
	CauseTooManyPending

	// Causes is the length of an array indexed by Cause.
	Causes
)

var causeNames = [Causes]string{
	CauseDNS:            "dns",
	CauseConnect:        "connect",
	CauseConnectTimeout: "connect_timeout",
	CauseDescriptors:    "descriptors",
	CauseProxy:          "proxy",
	CauseTLS:            "tls",
	CauseCertificate:    "certificate",
	CauseReset:          "reset",
	CauseProtocol:       "protocol",
	CauseTimeout:        "timeout",
	CauseCanceled:       "canceled",
	CauseRequest:        "request",
	CauseHeaderTooLarge: "header_too_large",
	CauseTooManyPending: "too_many_pending",
}

func (c Cause) String() string { return causeNames[c] }

// ContextCause is the cause for a request whose context has ended.
func ContextCause(ctx context.Context) Cause {
	if message.IsTimeout(message.ContextError(ctx)) {
		return CauseTimeout
	}
	return CauseCanceled
}

// IOCause is the cause for an error from reading or writing an established conn.
func IOCause(err error) Cause {
	switch {
	case isTLS(err):
		return CauseTLS
	case message.IsTimeout(err):
		return CauseTimeout
	}
	return CauseReset
}

// isTLS recognises an alert, sent or received, and a malformed record.
// crypto/tls gives an alert no exported type, only these two operations.
func isTLS(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "remote error" || op.Op == "local error"
	}
	_, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok
}
