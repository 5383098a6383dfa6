package inbound

import (
	"io"
	"maps"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/h1wire"
)

// ackAfter is how long a small body is waited for before its head is acknowledged.
// Most callers that send the two apart need no ACK, and are spared its cost.
const ackAfter = time.Millisecond

// maxSkipped is the largest body that costs less to read past than a new connection does.
const maxSkipped = 256 << 10

// An http1Stream is the request that an HTTP/1 connection is serving.
type http1Stream struct {
	c    *http1Conn
	head parsedHead
	replyWriter

	bodyBegun bool // Read has been called.
	continued bool // A 100 has been sent.
	bodyEnded atomic.Bool
	closing   bool // The reply has said that it is the last.
	ending    ending
}

// ending is how a handler has left a stream.
type ending uint8

const (
	broken ending = iota
	replied
	switched
)

func (s *http1Stream) Request() *Request    { return &s.head.Request }
func (s *http1Stream) Conn() *Conn          { return s.c.socket.conn }
func (s *http1Stream) Scope() *Scope        { return s.c.scope }
func (s *http1Stream) Trailer() http.Header { return s.head.trailer }
func (s *http1Stream) InterruptRead()       { s.c.source.interrupt() }

// begin readies the body of a head that has been parsed.
func (s *http1Stream) begin() {
	d, r := &s.c.decoder, &s.head.Request
	if r.Fault != 0 {
		r.Length, r.Expects, s.head.trailer, s.head.last = 0, false, nil, true
	}
	r.Expects = r.Expects && d.In.Buffered() == 0 // Some callers ask, and send at once.
	d.Reset()
	switch {
	case r.Length < 0:
		d.Stage = h1wire.AtChunkSize
	case r.Length > 0:
		d.Stage, d.Left = h1wire.InSized, r.Length
	}
	s.bodyEnded.Store(r.Length == 0)
	s.bodyBegun, s.continued, s.closing, s.ending = false, false, false, broken
}

func (s *http1Stream) Read(p []byte) (int, error) {
	if s.bodyEnded.Load() {
		return 0, io.EOF
	}
	c := s.c
	if !s.bodyBegun {
		s.bodyBegun, c.source.owesAck = true, true
	}
	if c.decoder.Stage != h1wire.InSized || c.decoder.In.Buffered() == 0 {
		c.source.limit(time.Time{})
	}
	n, err := c.decoder.Read(p)
	if err == io.EOF {
		if s.head.trailer == nil {
			s.head.trailer = c.decoder.Trailer
		} else {
			maps.Copy(s.head.trailer, c.decoder.Trailer)
		}
		c.source.owesAck = false
		s.bodyEnded.Store(true)
		c.watch.bodyEnded()
	}
	return n, err
}

func (s *http1Stream) Gather(wait time.Duration) bool {
	if s.head.Length < 0 {
		return false
	}
	if s.bufferBody(min(wait, ackAfter)) {
		return true
	}
	s.c.source.owesAck = true
	return s.bufferBody(wait - ackAfter)
}

func (s *http1Stream) bufferBody(wait time.Duration) bool {
	in, length := &s.c.decoder.In, s.head.Length
	if int64(in.Buffered()) < length {
		s.c.source.limit(time.Now().Add(wait))
	}
	for int64(in.Buffered()) < length {
		if in.Fill() != nil {
			return false
		}
	}
	return true
}

func (s *http1Stream) Interim(status int, header http.Header) {
	s.continued = s.continued || status == http.StatusContinue
	_ = s.informational(status, header, nil) // A failure shows in the next write too.
	s.c.outlet.endInterim()
}

func (s *http1Stream) Reply(r Reply) {
	to, conn := &s.head.Request, s.Conn()
	s.chooseFraming(to, &r)
	s.closing = s.head.last || s.framing == untilClose || !s.bodyEnded.Load() && !s.keepsAfter(r.Status) || conn.retiring()
	// What follows a CONNECT was meant for its tunnel, and must not pass for a request.
	s.closing = s.closing || to.Method == http.MethodConnect
	var connection string
	if s.closing {
		connection = "close"
	} else if to.Old() {
		connection = "keep-alive"
	}
	if offer := conn.listener.AltSvc(); offer != nil {
		r.Header["Alt-Svc"] = offer
	}
	s.replyWriter.head(to, &r, connection)
}

// keepsAfter reports whether the rest of the body is worth waiting for after a reply,
// to keep the connection. A caller that is refused, or still expects a 100, may never
// send it. One that is accepted must not be told of a close, or it would stop.
func (s *http1Stream) keepsAfter(status int) bool {
	small := s.head.Length > 0 && s.head.Length <= maxSkipped
	return (!s.head.Expects || s.continued) && (status < http.StatusMultipleChoices || status < http.StatusBadRequest && small)
}

func (s *http1Stream) End(trailer http.Header) error {
	if err := s.end(trailer); err != nil {
		return err
	}
	s.ending = replied
	if s.framing == untilClose && !s.bodyEnded.Load() {
		s.c.closeWrite() // The handler may go on reading, and the reply has no other end.
	}
	return nil
}

func (s *http1Stream) Switch(header http.Header, spelling *h1wire.Spelling) (net.Conn, error) {
	s.c.watch.end()
	status := http.StatusSwitchingProtocols
	if s.head.Method == http.MethodConnect {
		status = http.StatusOK
	}
	if err := s.informational(status, header, spelling); err != nil {
		return nil, err
	}
	s.ending = switched
	return s.c.takeOver(), nil
}
