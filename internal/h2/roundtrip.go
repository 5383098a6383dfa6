package h2

import (
	"context"
	"net/http"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// roundTrip is all that runs on the caller's goroutine, hooks included. Nothing
// in this file is called with conn.mu.
func (s *stream) roundTrip(a *exchange.Attempt, headerLimit int64) (*http.Response, exchange.Outcome, error) {
	d := newDraft()
	err := errPanicked
	defer func() {
		if err == errPanicked {
			s.fail(a, err)
		}
	}()

	a.TraceGotConn(s.conn.link.Conn)
	inRounds, failure := s.submit(a, d, headerLimit)
	if failure == nil {
		failure = s.await(a, inRounds)
	}
	err = failure
	if err != nil {
		outcome := s.fail(a, err)
		d.recycle()
		s.wroteRequest(a.Tracer(), err)
		return nil, outcome, err
	}
	return s.deliver(a, d), exchange.Answered, nil
}

// prepare drafts the request, with its body unless that needs a pump.
func (s *stream) prepare(a *exchange.Attempt, d *draft, headerLimit int64) (pumped bool, err error) {
	c := s.conn
	if err := d.head.Write(a); err != nil {
		return false, err
	}
	if fields.Size(d.head.List) > headerLimit {
		return false, errRequestHeaders
	}
	fields.Trace(a.Tracer(), d.head.List)
	pumped = a.Body != nil && (!a.Body.FitsIn(fields.InlineLimit) || c.waitsForContinue(a))
	if !pumped {
		err := d.readBody(a.Body)
		if err == nil {
			d.trailers, err = trailerFields(a.Request.Trailer, headerLimit)
		}
		if err != nil {
			return false, err
		}
		fields.Trace(a.Tracer(), d.trailers)
	}
	if a.Context.Err() != nil {
		return false, message.ContextError(a.Context)
	}
	return pumped, nil
}

// submit gives the request to the writer.
func (s *stream) submit(a *exchange.Attempt, d *draft, headerLimit int64) (inRounds bool, err error) {
	pumped, err := s.prepare(a, d, headerLimit)
	if err != nil {
		return false, err
	}
	c := s.conn
	c.mu.Lock()
	defer c.unlock()
	if c.retired != 0 && c.retired != exchange.MaxAge || c.closed { // At MaxAge, begin has set a stream id aside.
		s.end(exchange.Unsent, c.refusal)
		return false, c.refusal
	}
	if c.watch.blocked { // It has become blocked since the pool chose it.
		s.end(exchange.Unsent, errWriteBlocked)
		return false, errWriteBlocked
	}
	s.fields, s.unsent, s.trailers, s.last = d.head.List, d.body, d.trailers, !pumped
	if pumped {
		s.upload, s.pumpWake = a.Body, newSignal()
	}
	c.queue = append(c.queue, s)
	c.joinRounds(s)
	c.wakeWriter()
	return s.inRounds, nil
}

func (c *conn) waitsForContinue(a *exchange.Attempt) bool {
	return c.config.continueTimeout > 0 && a.ExpectsContinue()
}

// progress is how far a stream had come when its caller last looked.
type progress struct {
	headWritten, written bool
	replyBegun, answered bool
	inRounds             bool
	interim              []interim
	err                  error
}

// await returns when the final head has come, or cannot.
func (s *stream) await(a *exchange.Attempt, inRounds bool) error {
	before := progress{inRounds: inRounds}
	for {
		var cancelled <-chan struct{}
		if !before.inRounds {
			cancelled = a.Context.Done()
		}
		if cancelled == nil {
			<-s.wake
		} else {
			select {
			case <-s.wake:
			case <-cancelled:
				return message.ContextError(a.Context)
			}
		}
		now := s.takeProgress()
		if err := s.fireHooks(a, before, now); err != nil {
			return err
		}
		if now.answered {
			return nil
		}
		if now.err != nil {
			return now.err
		}
		before = now
	}
}

func (s *stream) takeProgress() progress {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	// A reply can overtake the writer's report of the write that it answers.
	p := progress{
		headWritten: s.headWritten || s.replyBegun,
		written:     s.written || s.replyBegun && s.sentEnd,
		replyBegun:  s.replyBegun,
		answered:    s.answered,
		inRounds:    s.inRounds,
		interim:     s.interim,
		err:         s.err,
	}
	if s.wantInterim {
		s.interimSize = 0
	}
	s.interim = nil
	return p
}

// fireHooks fires the hooks for a stream's progress, and starts its pump.
func (s *stream) fireHooks(a *exchange.Attempt, before, now progress) error {
	trace := a.Tracer()
	if now.headWritten && !before.headWritten {
		trace.WroteHeaders()
		if s.pumpWake != nil {
			p := pump{stream: s, request: a.Request, trace: trace, wait: s.conn.waitsForContinue(a)}
			p.source = message.SizedReader{Body: a.Body, TooLong: errRequestTooLong}
			if p.wait {
				trace.Wait100Continue()
			}
			go p.run()
		}
	}
	if now.written {
		s.wroteRequest(trace, nil)
	}
	if now.replyBegun && !before.replyBegun {
		trace.GotFirstResponseByte()
	}
	for _, head := range now.interim {
		if head.code == http.StatusContinue {
			trace.Got100Continue()
			s.conn.mu.Lock()
			s.continued = true
			s.conn.mu.Unlock()
			s.pumpWake.raise()
		}
		if err := trace.Got1xxResponse(head.code, head.header); err != nil {
			return err
		}
	}
	return nil
}

// fail ends an exchange that yields no response. One that has ended already keeps
// its outcome, so a cancel does not hide that a request was unprocessed.
func (s *stream) fail(a *exchange.Attempt, err error) exchange.Outcome {
	c := s.conn
	c.mu.Lock()
	s.upload, s.interim = nil, nil
	s.reset(http2.ErrCodeCancel, err)
	s.abandon(err)
	outcome := s.outcome
	if s.answered { // The reply came, but the caller has left.
		outcome = exchange.Failed
	}
	c.unlock()
	s.release()
	a.Body.Done()
	return outcome
}

// deliver hands the response to the caller. A stream that is still open then
// needs its context watched, since the caller may cancel and never read.
func (s *stream) deliver(a *exchange.Attempt, d *draft) *http.Response {
	c := s.conn
	s.response.Request = a.Request
	c.mu.Lock()
	s.delivered = true
	ended, lent, inRounds := s.ended, len(s.unsent) > 0, s.inRounds
	c.mu.Unlock()
	if !lent {
		d.recycle()
	}
	if !ended && !inRounds && a.Context.Done() != nil {
		s.watchContext()
	}
	if ended {
		s.release()
	}
	if s.pumpWake != nil && a.Body.InMemory() {
		s.borrowed = a.Body
	}
	return &s.response
}

func (s *stream) contextEnded() {
	c, err := s.conn, message.ContextError(s.ctx)
	c.mu.Lock()
	defer c.unlock()
	switch {
	case s.replyEnded: // Only the upload is left.
		s.reset(http2.ErrCodeCancel, err)
	case !s.ended && !s.lingering:
		s.abandon(err)
	}
}

func (s *stream) watchContext() {
	c := s.conn
	unwatch := context.AfterFunc(s.ctx, s.contextEnded)
	c.mu.Lock()
	ended := s.ended
	if !ended {
		s.unwatch = unwatch
	}
	c.mu.Unlock()
	if ended {
		unwatch()
		s.release()
	}
}
