package proxy

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

const (
	// maxBuffered is the largest body that is kept in memory for retries.
	maxBuffered = 64 << 10
	// senderTimeout is how long a caller may keep us waiting for its body. A
	// body of declared length earns it back at timePerByte, so that a trickle
	// fails too; any other earns it all back with each piece.
	senderTimeout = 30 * time.Second
	timePerByte   = time.Second / 500
	// gatherTime is how long a small body is waited for before it is streamed.
	// Many callers send it straight after the head, in a write of its own.
	gatherTime = 2 * time.Millisecond
	// skipTime is how long a small, unwanted body is waited for, to keep its connection.
	skipTime = 500 * time.Millisecond
)

// prepareBody gives the outgoing request its body. A small one that is at hand
// is kept in memory, so that it shares a write with the head and can be sent again.
func (s *sender) prepareBody() *failure {
	r, trailed := s.request.r, s.stream.Trailer() != nil
	if r.Length == 0 && !trailed {
		return nil
	}
	s.out.ContentLength, s.request.bodyTaken = r.Length, true
	small := s.request.smallBody() && !trailed
	if small && s.stream.Gather(gatherTime) {
		return s.bufferBody(s.stream)
	}

	s.body = &requestBody{sender: s, timeLeft: senderTimeout, timed: s.request.kind != upstream.GRPC}
	if small && (s.request.route.retries > 0 || s.request.route.attemptTimeout > 0) {
		f := s.bufferBody(s.body)
		s.received = 0 // The streamed body has counted these bytes.
		if senderFault := s.body.stopTiming(); senderFault != nil {
			return senderFault
		}
		return f
	}
	s.out.Body = s.body
	if trailed || r.Major == 1 && r.Length < 0 {
		s.out.ContentLength, s.out.Trailer = -1, http.Header{}
		s.copyTrailer()
	}
	return nil
}

// tooLarge reports whether a body of this size is over the route's max_body.
func (r *rule) tooLarge(size int64) bool { return r.MaxBody > 0 && size > r.MaxBody }

func (s *sender) bufferBody(body io.Reader) *failure {
	s.buffered = make([]byte, s.request.r.Length)
	n, err := io.ReadFull(body, s.buffered)
	s.received = int64(n)
	if err != nil {
		return badBody
	}
	s.out.Body, _ = s.reopen()
	s.out.GetBody = s.reopen
	return nil
}

func (s *sender) reopen() (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(s.buffered)), nil
}

// copyTrailer forwards the caller's trailers, or at first their names. Some
// servers merge trailers into headers, so none may say what a header may not.
func (s *sender) copyTrailer() {
	for name, values := range s.stream.Trailer() {
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidTrailerHeader(name) &&
			!ofConnection(name, s.request.options) && !forwarding(name) && !containsField(s.request.route.protected, name) && !edited(s.request.route.Edits.Request, name) {
			s.out.Trailer[name] = values
		}
	}
}

// requestBody streams a caller's body to the transport, which reads it on a
// goroutine that may outlive the handler.
type requestBody struct {
	sender *sender
	readMu sync.Mutex // It is held across a Read of the caller's body.

	mu       sync.Mutex // It guards the fields below.
	closed   bool
	reading  bool
	ended    bool
	count    int64
	fault    *failure
	timed    bool
	timeLeft time.Duration
	watchdog *time.Timer
}

func (b *requestBody) Read(p []byte) (int, error) {
	s := b.sender
	b.readMu.Lock()
	defer b.readMu.Unlock()
	if !b.beginRead() {
		return 0, http.ErrBodyReadAfterClose
	}
	if s.request.r.Expects {
		_ = s.kept.trace.Got1xxResponse(http.StatusContinue, nil) // It never fails.
	}
	s.timer.pause()
	began := time.Now()
	n, err := s.stream.Read(p)
	s.timer.restart()
	if s.request.route.tooLarge(b.count + int64(n)) { // Only a Read changes the count.
		n, err = 0, largeBody
	}
	if b.endRead(n, err, time.Since(began)) && s.out.Trailer != nil {
		s.copyTrailer()
	}
	return n, err
}

func (b *requestBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	return nil
}

func (b *requestBody) beginRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	b.reading = true
	if b.timed && b.watchdog == nil {
		b.watchdog = time.AfterFunc(b.timeLeft, b.failSlowSender)
	} else if b.timed {
		b.watchdog.Reset(b.timeLeft)
	}
	return true
}

// endRead reports whether this read was the one that reached the end.
func (b *requestBody) endRead(n int, err error, waited time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timed {
		b.watchdog.Stop()
	}
	b.reading, b.count = false, b.count+int64(n)
	if b.sender.request.r.Length > 0 {
		b.timeLeft = min(b.timeLeft-waited+time.Duration(n)*timePerByte, senderTimeout)
	}
	if err == error(largeBody) {
		b.fault, b.closed = largeBody, true
	} else if err != nil && err != io.EOF && b.fault == nil {
		b.fault = badBody
	}
	first := err == io.EOF && !b.ended
	b.ended = b.ended || first
	return first
}

func (b *requestBody) failSlowSender() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timed && b.reading && b.fault == nil {
		b.fault = slowSender
		b.sender.stream.Scope().Cancel(slowSender)
		b.sender.stream.InterruptRead()
	}
}

func (b *requestBody) finished() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended
}

// stopTiming ends the limit on the caller, who may rightly fall silent once there is
// a reply, and returns its fault so far.
func (b *requestBody) stopTiming() *failure {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timed = false
	if b.watchdog != nil {
		b.watchdog.Stop()
	}
	return b.fault
}

// release takes the body back from the transport, as a stream requires before
// its handler returns, and reports how much of it was read.
func (b *requestBody) release() int64 {
	b.mu.Lock()
	b.closed, b.timed = true, false
	if b.reading && !b.ended {
		b.sender.stream.InterruptRead()
	}
	b.mu.Unlock()
	b.readMu.Lock()
	defer b.readMu.Unlock()
	return b.count
}
