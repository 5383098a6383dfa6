package h2

import (
	"io"
	"net/http"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// A pump feeds the writer a body that is large or may block. It has a goroutine
// from when the head is written until the body ends or the stream stops
// sending, and reads one piece ahead of the writer.
type pump struct {
	stream  *stream
	source  message.SizedReader
	request *http.Request
	trace   message.Tracer
	wait    bool // The body waits for 100 Continue.
}

func (p *pump) run() {
	s, c := p.stream, p.stream.conn
	err := p.send()
	if err != nil && err != message.ErrAbandoned {
		s.wroteRequest(p.trace, err)
	}
	c.mu.Lock()
	s.upload = nil
	if err != nil && !s.stopped {
		s.reset(http2.ErrCodeCancel, err)
	}
	c.unlock()
	if err == nil && s.traced && !p.awaitFlag(&s.written, nil) {
		err = message.ErrAbandoned
	}
	s.wroteRequest(p.trace, err)
	p.source.Body.Done()
}

func (p *pump) send() error {
	s := p.stream
	if p.wait {
		timer := time.NewTimer(s.conn.config.continueTimeout)
		defer timer.Stop()
		p.awaitFlag(&s.continued, timer.C)
	}
	// Most streams carry short messages, so a piece is large only when needed.
	piece := newChunk(mediumChunk)
	defer func() { piece.recycle() }()
	for p.awaitDrained() {
		n, err := p.source.Read(piece.space)
		if err != nil && err != io.EOF {
			return err
		}
		if err := p.offer(piece.space[:n], err == io.EOF); err != nil {
			return err
		}
		if err == io.EOF {
			break
		}
		if n == mediumChunk && len(piece.space) == n && p.awaitDrained() {
			piece.recycle()
			piece = newChunk(largeChunk)
		}
	}
	if !p.awaitDrained() {
		return message.ErrAbandoned
	}
	return nil
}

// offer lends data to the writer until the stream has drained.
func (p *pump) offer(data []byte, last bool) (err error) {
	s, c := p.stream, p.stream.conn
	c.mu.Lock()
	if s.stopped {
		c.unlock()
		return message.ErrAbandoned
	}
	if last { // This needs the lock, because the request is the caller's again once the stream stops.
		s.trailers, err = trailerFields(p.request.Trailer, c.peer.maxHeaderList)
	}
	trailers := s.trailers
	if err == nil && (last || len(data) > 0) {
		s.unsent, s.last = data, last
		c.addSender(s)
		c.wakeWriter()
	}
	c.unlock()
	fields.Trace(p.trace, trailers)
	return err
}

// awaitDrained waits for the writer to take all that it was offered, and reports
// false if the stream stops sending first.
func (p *pump) awaitDrained() bool {
	s := p.stream
	for {
		s.conn.mu.Lock()
		sending, stopped := s.sending, s.stopped
		s.conn.mu.Unlock()
		if !sending {
			return !stopped
		}
		<-s.pumpWake
	}
}

// awaitFlag waits for a flag of the stream. It gives up at the timeout, or when the
// stream has nothing more to send.
func (p *pump) awaitFlag(flag *bool, timeout <-chan time.Time) bool {
	s := p.stream
	for {
		s.conn.mu.Lock()
		set, over := *flag || s.replyBegun && s.sentEnd, s.stopped || s.ended
		s.conn.mu.Unlock()
		if set || over {
			return set
		}
		select {
		case <-s.pumpWake:
		case <-timeout:
			return false
		}
	}
}
