package h1wire

import (
	"errors"
	"fmt"
	"net/http"
)

// Violation is a message that breaks the protocol, as opposed to a failed read.
type Violation string

func (v Violation) Error() string { return string(v) }

const (
	errBareLF         Violation = "chunked line ends with bare LF"
	errStrayCR        Violation = "invalid CR in chunked line"
	errNoChunkSize    Violation = "empty hex number for chunk length"
	errBadChunkSize   Violation = "invalid byte in chunk length"
	errHugeChunk      Violation = "http chunk length too large"
	errChunkExtension Violation = "malformed chunk extension"
	errChunkOverhead  Violation = "chunked encoding contains too much non-data"
	errChunkUnended   Violation = "malformed chunked encoding"
	errTrailerTooLong Violation = "http: suspiciously long trailer after chunked body"
)

// Malformed quotes the start of what the peer sent, which may be megabytes.
func Malformed(what, text string) error {
	return Violation(fmt.Sprintf("%s %.256q", what, text))
}

// IsViolation reports whether err is the fault of the bytes, and not of the conn.
func IsViolation(err error) bool {
	_, ok := errors.AsType[Violation](err)
	return ok || errors.Is(err, http.ErrLineTooLong)
}
