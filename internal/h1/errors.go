package h1

import (
	"errors"
	"fmt"
	"net/http"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// Callers match on these phrases, which are net/http's.
var (
	errServerClosedIdle = errors.New("http: server closed idle connection")
	errInvalidHost      = message.Invalid("http: invalid Host header")
)

const errHeaderTimeout = message.Timeout("net/http: timeout awaiting response headers")

var errSalvageTooLong = errors.New("http: abandoned response is too long to discard")

// violation is a reply that breaks the protocol, as opposed to a failed read.
type violation string

func (v violation) Error() string { return string(v) }

const (
	errBareLF         violation = "chunked line ends with bare LF"
	errStrayCR        violation = "invalid CR in chunked line"
	errNoChunkSize    violation = "empty hex number for chunk length"
	errBadChunkSize   violation = "invalid byte in chunk length"
	errHugeChunk      violation = "http chunk length too large"
	errChunkOverhead  violation = "chunked encoding contains too much non-data"
	errChunkUnended   violation = "malformed chunked encoding"
	errTrailerTooLong violation = "http: suspiciously long trailer after chunked body"
)

// malformed quotes the start of what the server sent, which may be megabytes.
func malformed(what, text string) error {
	return violation(fmt.Sprintf("%s %.256q", what, text))
}

// broken wraps, as net/http does, an error that came once a reply had begun.
func broken(err error) error {
	return fmt.Errorf("net/http: HTTP/1.x transport connection broken: %w", err)
}

func isViolation(err error) bool {
	_, ok := errors.AsType[violation](err)
	return ok || errors.Is(err, http.ErrLineTooLong)
}

// closeReason is the reason to give for a conn whose reply ended with err.
func closeReason(err error) exchange.Reason {
	if isViolation(err) {
		return exchange.ProtocolError
	}
	return exchange.Broken
}

// Cause implements exchange.Conn.
func (c *conn) Cause(err error) exchange.Cause {
	switch {
	case isViolation(err):
		return exchange.CauseProtocol
	case err == message.ErrBodyClosed:
		return exchange.CauseCanceled
	}
	return exchange.IOCause(err)
}
