package h3

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/quic-go/quic-go"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// RoundTrip implements exchange.Conn. The caller's goroutine writes a small
// request and reads the reply; any other body has a pump.
func (c *conn) RoundTrip(a exchange.Attempt) (res *http.Response, outcome exchange.Outcome, err error) {
	s := &stream{conn: c, replayable: message.Replayable(a.Request)}
	defer func() {
		if res == nil {
			s.abandon(errPanicked) // This does nothing to a stream that has failed.
			a.Body.Done()
		}
	}()
	if !c.Alive() || c.retired.Load() != 0 {
		return nil, exchange.Stale, errUnusable
	}
	a.TraceGotConn(handle{c})
	outcome, err = s.send(&a)
	if err == nil {
		err = s.readHead(&a)
		if err == nil {
			return &s.response, exchange.Answered, nil
		}
		outcome, err = s.failureOutcome(&a)
	}
	s.wroteRequest(a.Tracer(), err)
	return nil, outcome, err
}

// failureOutcome says how far a stream that has failed had got.
func (s *stream) failureOutcome(a *exchange.Attempt) (exchange.Outcome, error) {
	if a.Context.Err() != nil { // The caller leaves, and wants no retry.
		return exchange.Failed, message.ContextError(a.Context)
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.replyBegun {
		return exchange.Failed, s.err
	}
	return s.outcome, s.err
}

// send writes the head, and sees to the rest. Its outcome is for an error.
func (s *stream) send(a *exchange.Attempt) (exchange.Outcome, error) {
	c, d := s.conn, newDraft()
	defer d.recycle()
	waits := a.Body != nil && c.settings.ExpectContinueTimeout > 0 && a.ExpectsContinue()
	pumped := a.Body != nil && (waits || !a.Body.FitsIn(fields.InlineLimit))

	err := d.head.Write(a)
	if err == nil {
		err = d.addFields(d.head.List, c.peerHeadLimit, a.Tracer())
	}
	headSize := len(d.frames)
	if err == nil && !pumped {
		err = d.addBody(a.Body)
		if err == nil {
			err = d.addTrailers(a.Request.Trailer, c.peerHeadLimit, a.Tracer())
		}
	}
	if err == nil && a.Context.Err() != nil {
		err = message.ContextError(a.Context)
	}
	if err != nil {
		return exchange.Withdrawn, err
	}
	if err := c.open(s); err != nil {
		return exchange.Unsent, err
	}
	s.watchContext(a.Context)

	var rest []byte
	err = s.quic.TryWriteAll(d.frames)
	if errors.Is(err, quic.ErrWouldBlock) {
		rest = slices.Clone(d.frames[headSize:])
		err = s.writeBlocked(d.frames[:headSize])
	} else if err != nil && a.Context.Err() == nil {
		return exchange.Unsent, s.fail(err)
	}
	if err != nil { // The server may have answered a head that it did not read to the end.
		s.stopSending()
		s.startTimeout()
		a.Body.Done()
		s.wroteRequest(a.Tracer(), message.ErrAbandoned)
		return exchange.Answered, nil
	}
	a.Tracer().WroteHeaders()

	if !pumped && len(rest) == 0 {
		s.endRequest(a.Tracer())
		return exchange.Answered, nil
	}
	p := &pump{stream: s, request: a.Request, trace: a.Tracer(), frames: rest}
	if pumped {
		p.source = message.SizedReader{Body: a.Body, TooLong: errRequestTooLong}
	}
	if waits {
		s.proceed = make(chan struct{}, 1)
		a.Tracer().Wait100Continue()
	}
	go p.run()
	return exchange.Answered, nil
}

// writeBlocked waits for the server's window. A limiter, even one that allows
// everything, keeps quic-go from returning while the bytes are in its buffer.
func (s *stream) writeBlocked(head []byte) error {
	s.conn.addBlocked(1)
	defer s.conn.addBlocked(-1)
	_, err := s.quic.WriteWithLimit(head, func(allowed int) int { return allowed })
	return err
}

// endRequest follows the last byte of a request.
func (s *stream) endRequest(trace message.Tracer) {
	if s.finish(&s.sending) {
		if s.quic.Close() == nil {
			s.wroteRequest(trace, nil)
		}
		s.startTimeout()
	}
	s.releaseIfDone()
}

func (s *stream) wroteRequest(trace message.Tracer, err error) {
	if trace.Hooks != nil && !s.wrote.Swap(true) {
		trace.WroteRequest(err)
	}
}

// A handle stands for the conn in the GotConn hook, where callers read its
// addresses, and a few close it.
type handle struct{ conn *conn }

func (h handle) LocalAddr() net.Addr  { return h.conn.session.LocalAddr() }
func (h handle) RemoteAddr() net.Addr { return h.conn.session.RemoteAddr() }

func (h handle) Close() error {
	h.conn.Close(exchange.Broken)
	return nil
}

func (handle) Read([]byte) (int, error)         { return 0, errors.ErrUnsupported }
func (handle) Write([]byte) (int, error)        { return 0, errors.ErrUnsupported }
func (handle) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (handle) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (handle) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
