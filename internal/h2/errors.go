package h2

import (
	"errors"
	"fmt"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// Callers match on these phrases, which are net/http's.
var (
	errUnusable        = errors.New("http2: client conn not usable")
	errClosed          = errors.New("http2: client conn is closed")
	errLost            = errors.New("http2: client connection lost")
	errGracefulGoAway  = errors.New("http2: Transport received Server's graceful shutdown GOAWAY")
	errFromPeer        = errors.New("received from peer")
	errBodyClosed      = errors.New("http2: response body closed")
	errRequestHeaders  = errors.New("http2: request header list larger than peer's advertised limit")
	errResponseHeaders = errors.New("http2: response header list larger than advertised limit")
	errInterimHeaders  = errors.New("http2: 1xx header list too large")
)

const (
	errRequestTooLong = message.Invalid("http2: request body larger than specified content length")
	errHeaderTimeout  = message.Timeout("http2: timeout awaiting response headers")
)

var (
	errWriteBlocked = errors.New("http2: client conn not usable: the server takes no bytes")
	errPanicked     = errors.New("http2: request abandoned by a panic")
)

// goAwayError is a GOAWAY, and the error for the streams that it left open if
// the server then hangs up.
type goAwayError struct {
	lastID uint32
	code   http2.ErrCode
	debug  string
}

func (e *goAwayError) Error() string {
	return fmt.Sprintf("http2: server sent GOAWAY and closed the connection; LastStreamID=%d, ErrCode=%v, debug=%q",
		e.lastID, e.code, e.debug)
}

// refusal is the error for the streams that the GOAWAY turned away.
func (e *goAwayError) refusal() error {
	if e.code == http2.ErrCodeNo {
		return errGracefulGoAway
	}
	return goAwayRefusal{e}
}

type goAwayRefusal struct{ by *goAwayError }

func (e goAwayRefusal) Error() string {
	return fmt.Sprintf("http2: Transport received GOAWAY from server ErrCode:%v, debug=%q", e.by.code, e.by.debug)
}

// WantsHTTP1 reports whether an error from RoundTrip is the server's HTTP_1_1_REQUIRED.
func WantsHTTP1(err error) bool {
	var code http2.ErrCode
	switch e := err.(type) {
	case http2.StreamError:
		code = e.Code
	case goAwayRefusal:
		code = e.by.code
	case *goAwayError:
		code = e.code
	}
	return code == http2.ErrCodeHTTP11Required
}

// A violation is a connection error that the server caused (RFC 9113, section 5.4.1).
type violation struct {
	code   http2.ErrCode
	detail string
}

func violated(code http2.ErrCode, format string, args ...any) error {
	return &violation{code, fmt.Sprintf(format, args...)}
}

func (v *violation) Error() string { return fmt.Sprintf("%v: %s", v.Unwrap(), v.detail) }
func (v *violation) Unwrap() error { return http2.ConnectionError(v.code) }

// Cause implements exchange.Conn.
func (c *conn) Cause(err error) exchange.Cause {
	reset, isReset := err.(http2.StreamError)
	_, isViolation := err.(*violation)
	switch {
	case isViolation || isReset && reset.Cause != errFromPeer || err == message.ErrResponseTooLong:
		return exchange.CauseProtocol
	case err == errRequestHeaders:
		return exchange.CauseHeaderTooLarge
	case err == errBodyClosed:
		return exchange.CauseCanceled
	}
	return exchange.IOCause(err)
}
