package h3

import (
	"encoding/binary"
	"io"
	"net/http"
	"sync"

	"github.com/quic-go/qpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

var collectors = sync.Pool{New: func() any { return new(fields.Collector) }}

// readFields reads the payload of a HEADERS frame.
func readFields(in *input, length, limit int64) (fields.Section, error) {
	if length > limit {
		return fields.Section{}, fields.ErrTooLarge
	}
	payload, err := in.payload(length)
	if err != nil {
		return fields.Section{}, err
	}
	if len(payload) > 1 && payload[0] == 0 && payload[1] >= 0x80 {
		return fields.Section{}, &violation{codeDecompression, "negative Base"}
	}
	collector := collectors.Get().(*fields.Collector)
	defer collectors.Put(collector)
	collector.Limit = limit
	for next := qpack.NewDecoder().Decode(withZeroBase(payload)); err == nil; {
		var f qpack.HeaderField
		f, err = next()
		if err == nil {
			err = collector.Add(f.Name, f.Value)
		} else if err != io.EOF {
			err = &violation{codeDecompression, err.Error()}
		}
	}
	if err == io.EOF {
		err = nil
	}
	return collector.Take(), err
}

// withZeroBase rewrites a section's prefix in place. One that does not use the
// dynamic table may have any Base (RFC 9204, section 4.5.1.2), but the decoder
// takes only zero. A bad prefix is left for the decoder to refuse.
func withZeroBase(section []byte) []byte {
	if len(section) < 2 || section[0] != 0 {
		return section
	}
	last := 1
	if section[1] == 0x7f { // The integer goes on in groups of seven bits.
		_, n := binary.Uvarint(section[2:])
		if n <= 0 {
			return section
		}
		last += n
	}
	section[last-1], section[last] = 0, 0
	return section[last-1:]
}

// misplaced is the error for a frame that has no place where it came in a reply.
func misplaced(frame uint64) error {
	if frame == framePushPromise {
		return &violation{codeIDError, "PUSH_PROMISE"}
	}
	return unexpected(frame)
}

// readHead returns when the final head has come, or the stream has failed.
func (s *stream) readHead(a *exchange.Attempt) error {
	c, trace := s.conn, a.Tracer()
	if err := s.in.fill(); err != nil {
		return s.fail(message.Truncated(err))
	}
	c.mu.Lock()
	s.replyBegun = true
	if len(c.streams) == 0 {
		c.watch.unacked = false
	}
	c.mu.Unlock()
	trace.GotFirstResponseByte()

	for interim := int64(0); ; {
		head, code, err := s.nextHead()
		switch {
		case err != nil:
			return s.fail(err)
		case code >= http.StatusOK:
			return s.deliver(a, code, &head)
		case code == http.StatusContinue:
			trace.Got100Continue()
			s.letProceed()
		}
		if !trace.WantsInterim() {
			interim += head.Size
		}
		if interim > c.headerLimit {
			return s.fail(errInterimHeaders)
		}
		if err := trace.Got1xxResponse(code, head.Header); err != nil {
			s.abandon(err)
			return err
		}
	}
}

func (s *stream) nextHead() (head fields.Section, code int, err error) {
	kind, length, err := s.in.knownFrame()
	switch {
	case err != nil:
		return head, 0, message.Truncated(err)
	case kind != frameHeaders:
		return head, 0, misplaced(kind)
	}
	head, err = readFields(&s.in, length, s.conn.headerLimit)
	if err == nil {
		code, err = head.Code()
	}
	return head, code, err
}

func (s *stream) letProceed() {
	select {
	case s.proceed <- struct{}{}:
	default:
	}
}

// deliver makes the response.
func (s *stream) deliver(a *exchange.Attempt, code int, head *fields.Section) error {
	c, res := s.conn, &s.response
	c.mu.Lock()
	s.answered = !s.abandoned
	s.stopTimeout()
	abandoned, err := s.abandoned, s.err
	c.mu.Unlock()
	if abandoned {
		return err
	}
	head.Response(res, code, 3)
	res.Body, res.Request, res.TLS = http.NoBody, a.Request, &c.tls
	if fields.StopsUpload(code) {
		s.stopSending()
	} else {
		s.letProceed()
	}
	if a.Request.Method == http.MethodHead { // Nobody need close this body, so nothing may depend on that.
		s.linger(true, codeNoError)
		a.Body.Done()
		return nil
	}

	b := &body{stream: s, remaining: fields.BodyLength(res, false)}
	if a.Body != nil && a.Body.InMemory() {
		b.borrowed = a.Body
	}
	c.mu.Lock()
	sending, receiving := s.sending, s.receiving
	c.mu.Unlock()
	if receiving {
		s.quic.SetReceiveFinalSizeCallback(func(int64) { go s.in.drain() })
	}
	empty := b.remaining <= 0 && s.in.atEnd()
	if empty {
		res.ContentLength = max(res.ContentLength, 0)
	}
	if empty && !sending { // While an upload goes on, closing the body is the way to stop it.
		s.releaseIfDone()
		b.borrowed.Done()
	} else {
		res.Body = b
	}
	return nil
}
