package h1

import (
	"errors"
	"fmt"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// Callers match on these phrases, which are net/http's.
var (
	errServerClosedIdle = errors.New("http: server closed idle connection")
	errInvalidHost      = message.Invalid("http: invalid Host header")
)

const errHeaderTimeout = message.Timeout("net/http: timeout awaiting response headers")

// broken wraps, as net/http does, an error that came once a reply had begun.
func broken(err error) error {
	return fmt.Errorf("net/http: HTTP/1.x transport connection broken: %w", err)
}

// closeReason is the reason to give for a conn whose reply ended with err.
func closeReason(err error) exchange.Reason {
	if h1wire.IsViolation(err) {
		return exchange.ProtocolError
	}
	return exchange.Broken
}

// Cause implements exchange.Conn.
func (c *conn) Cause(err error) exchange.Cause {
	switch {
	case h1wire.IsViolation(err):
		return exchange.CauseProtocol
	case err == message.ErrBodyClosed:
		return exchange.CauseCanceled
	}
	return exchange.IOCause(err)
}
