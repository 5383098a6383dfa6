package h3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/quic-go/quic-go"
	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// A code is an error code of RFC 9114, section 8.1, or RFC 9204, section 6.
type code uint64

const (
	codeNoError code = 0x100 + iota
	codeProtocol
	codeInternal
	codeStreamCreation
	codeClosedCritical
	codeFrameUnexpected
	codeFrameError
	codeExcessiveLoad
	codeIDError
	codeSettingsError
	codeMissingSettings
	codeRejected
	codeCancelled
	codeIncomplete
	codeMessage
	codeConnect
	codeVersionFallback

	codeDecompression code = 0x200
)

// The phrases are those of HTTP/2, on which callers match.
var (
	errUnusable       = errors.New("http3: client conn not usable")
	errClosed         = errors.New("http3: client conn is closed")
	errLost           = errors.New("http3: client connection lost")
	errGoAway         = errors.New("http3: Transport received Server's graceful shutdown GOAWAY")
	errFromPeer       = errors.New("received from peer")
	errBodyClosed     = errors.New("http3: response body closed")
	errRequestHeaders = errors.New("http3: request header list larger than peer's advertised limit")
	errInterimHeaders = errors.New("http3: 1xx header list too large")
	errPanicked       = errors.New("http3: request abandoned by a panic")
)

const (
	errRequestTooLong = message.Invalid("http3: request body larger than specified content length")
	errHeaderTimeout  = message.Timeout("http3: timeout awaiting response headers")
	errPathUnverified = message.Timeout("http3: no answer after the handshake")
)

// goAwayError is for the streams that a GOAWAY left open, if the server then hangs up.
type goAwayError struct{ first quic.StreamID }

func (e *goAwayError) Error() string {
	return fmt.Sprintf("http3: server sent GOAWAY and closed the connection; StreamID=%d", e.first)
}

// peerClosedError is how the server closed the connection. A body gives the bare
// io.ErrUnexpectedEOF in its place, on which callers resume a download.
type peerClosedError string

func (e peerClosedError) Error() string { return "http3: unexpected EOF: " + string(e) }
func (peerClosedError) Unwrap() error   { return io.ErrUnexpectedEOF }

// A violation is a connection error that the server caused.
type violation struct {
	code   code
	detail string
}

func (v *violation) Error() string {
	return fmt.Sprintf("http3: connection error %#x: %s", uint64(v.code), v.detail)
}

func unexpected(frame uint64) error {
	return &violation{codeFrameUnexpected, fmt.Sprintf("frame of type %#x", frame)}
}

// streamError gives a reset as HTTP/2 would (RFC 9114, appendix A.4), so that a
// caller's handling of it does not depend on which protocol was chosen.
func streamError(id quic.StreamID, c code, cause error) error {
	e := http2.StreamError{StreamID: uint32(id), Code: http2.ErrCodeInternal, Cause: cause}
	switch c {
	case codeNoError:
		e.Code = http2.ErrCodeNo
	case codeProtocol, codeFrameUnexpected, codeFrameError, codeIncomplete, codeMessage:
		e.Code = http2.ErrCodeProtocol
	case codeExcessiveLoad:
		e.Code = http2.ErrCodeEnhanceYourCalm
	case codeRejected:
		e.Code = http2.ErrCodeRefusedStream
	case codeCancelled:
		e.Code = http2.ErrCodeCancel
	case codeConnect:
		e.Code = http2.ErrCodeConnect
	case codeVersionFallback:
		e.Code = http2.ErrCodeHTTP11Required
	}
	return e
}

// publicError keeps quic-go's types from the caller, and TLS's and the system's for it.
func publicError(err error) error {
	if transport, ok := errors.AsType[*quic.TransportError](err); ok && transport.ErrorCode.IsCryptoError() {
		for _, inner := range transport.Unwrap() {
			if inner != nil && inner != net.ErrClosed {
				return inner
			}
		}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op
	}
	if _, ours := err.(message.Timeout); ours || err == errGoAway || err == context.Canceled || err == context.DeadlineExceeded {
		return err
	}
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() {
		return message.Timeout("http3: " + err.Error())
	}
	return errors.New("http3: " + err.Error())
}

// Cause implements exchange.Conn.
func (c *conn) Cause(err error) exchange.Cause {
	c.mu.Lock()
	endedByViolation := c.ended == exchange.ProtocolError && err == c.failure
	c.mu.Unlock()
	_, isViolation := err.(*violation)
	reset, isReset := err.(http2.StreamError)
	switch {
	case isViolation || endedByViolation || isReset && reset.Cause != errFromPeer:
		return exchange.CauseProtocol
	case err == message.ErrResponseTooLong || err == errInterimHeaders:
		return exchange.CauseProtocol
	case err == errRequestHeaders:
		return exchange.CauseHeaderTooLarge
	case err == errBodyClosed:
		return exchange.CauseCanceled
	}
	return exchange.IOCause(err)
}
