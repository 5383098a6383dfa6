package proxy

import (
	"bytes"
	"io"
	"net/http"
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
	// lastWriteTime is for what had been read of an upload when its caller left.
	lastWriteTime = time.Second
	// pauseTime is how long an accepted upload stands still before it counts as paused.
	pauseTime = time.Second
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

	s.body = &requestBody{sender: s, done: make(chan struct{}), timeLeft: senderTimeout, timed: s.request.kind != upstream.GRPC}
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

// finishUpload lets an upstream that has accepted a request early have the rest of it,
// for as long as that moves. On HTTP/2 and HTTP/3 the reply cannot end meanwhile, so
// a stream of unknown length, which may be waiting for that, is not waited for.
// continued says that the caller has been sent a 100.
func (s *sender) finishUpload(continued bool) {
	r := s.request.r
	if s.body == nil || s.buffered != nil || r.Major > 1 && (r.Length < 0 || s.request.kind == upstream.GRPC) {
		return
	}
	before, _, closed := s.body.progress()
	if closed || r.Expects && !continued && before == 0 {
		return
	}
	patience, ended := senderTimeout, s.stream.Scope().Context().Done()
	for quiet := time.Duration(0); quiet < patience; {
		select {
		case <-s.body.done:
			return
		case <-ended:
			quiet, patience, ended = 0, lastWriteTime, nil
		case <-time.After(pauseTime):
			quiet += pauseTime
			if now, awaitsCaller, _ := s.body.progress(); now != before {
				before, quiet = now, 0
			} else if awaitsCaller {
				// HTTP/2 and HTTP/3 hold a short reply back. That suits a caller that is
				// sending, which might stop at it, but this one may be waiting for it.
				_ = s.stream.Flush() // A failure ends the upload too.
			}
		}
	}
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
