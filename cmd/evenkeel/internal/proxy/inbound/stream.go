package inbound

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/h1wire"
)

// A Handler answers a stream. If it returns without End or Switch, the stream is
// broken off, so that the caller cannot take what it has for a whole reply. It
// must not use the stream or its Request afterwards, but may keep their strings.
type Handler interface{ Serve(Stream) }

// A Stream is one request from a caller and the way to answer it, in any
// version of HTTP. One goroutine may use its Body while another uses its Answer.
type Stream interface {
	Request() *Request
	Conn() *Conn
	Scope() *Scope
	Body
	Answer
}

// Request is the head of a request.
type Request struct {
	Method, Host, Proto string
	Target              string // It is as on the wire.
	Major, Minor        int

	// Header has canonical keys, and no Host, Transfer-Encoding or Trailer that
	// has been acted on. The handler may change it.
	Header   http.Header
	Spelling h1wire.Spelling

	Length  int64 // It is -1 if the body's length is not declared.
	Expects bool  // The caller waits for a 100 before it sends its body.
	// Began is when the head was whole, so that a slow caller uses none of the upstream's time.
	Began time.Time

	// Fault, unless zero, says why the head must be refused. The fields above
	// then hold as much as was understood, and the connection ends with the reply.
	Fault Fault
}

// Old reports whether the caller speaks HTTP/1.0, which has no chunks and no 1xx.
func (r *Request) Old() bool { return r.Major == 1 && r.Minor == 0 }

// A Fault is what is wrong with a head.
type Fault uint8

// The faults.
const (
	BadHead    Fault = iota + 1 // Its syntax is invalid, or it is cut short.
	BadTarget                   // Its target or its Host is invalid.
	BadFraming                  // Its body's end is unclear, or could be placed in two ways.
	BadExpect                   // It expects something other than a 100.
	BadVersion                  // It is not of HTTP/1.
	LargeHead                   // It is over maxHead.
	SlowHead                    // It did not come within headTimeout.
)

// Body is a request's body.
type Body interface {
	io.Reader

	// Trailer has the announced names, and once Read has given io.EOF, the values.
	Trailer() http.Header

	// Gather waits at most so long for all of a body of declared length to be in
	// memory, and reports whether it is. Read then cannot block. No Read may have begun.
	Gather(wait time.Duration) bool

	// InterruptRead makes Read fail, now and for the rest of the request. Any goroutine may call it.
	InterruptRead()
}

// Answer is the way to a caller. Nothing is sure to be sent until Flush or End.
type Answer interface {
	// Interim sends a 1xx head at once. It must return before Reply is called.
	Interim(status int, header http.Header)

	// Reply begins the final reply. On HTTP/1, a body that has not been read to its
	// end by now makes a refusal the connection's last reply.
	Reply(Reply)

	// Write and Flush give ErrSlowReader if the caller has stopped reading. Write
	// drops the body of a reply that may have none.
	Write(p []byte) error
	Flush() error

	// End ends the reply. The trailer is dropped if the framing has no room for it.
	// HTTP/2 and HTTP/3 send what is left when the handler returns, or at a later Flush.
	End(trailer http.Header) error

	// Switch sends a 101 in place of Reply, or a 200 to a CONNECT, and gives the
	// connection, which is closed when the handler returns. Only HTTP/1 can switch.
	Switch(header http.Header, spelling *h1wire.Spelling) (net.Conn, error)
}

// Reply is the head of a final reply.
type Reply struct {
	Status int
	Reason string // It is for HTTP/1, which has the usual phrase if this is empty or invalid.

	// Header has no field of the upstream's connection, and one valid
	// Content-Length at most. The stream may change it.
	Header   http.Header
	Spelling *h1wire.Spelling // It may be nil.

	Length   int64    // It is -1 if the body's length is not known.
	Trailers []string // These names are announced.
	Patient  bool     // A stream of HTTP/2 or HTTP/3 may go unread for any time.
}

var (
	// ErrSlowReader means that the caller has taken nothing for writeTimeout.
	ErrSlowReader = errors.New("the caller has stopped reading")

	errCallerGone = errors.New("the caller has hung up")
)

// Many replies share this value, so nothing may write to it.
var valueClose = []string{"close"}
