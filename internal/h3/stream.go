package h3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// A stream is one exchange. It holds its slot until it neither sends nor receives.
type stream struct {
	conn       *conn
	quic       *quic.Stream // It is nil until it is opened.
	replayable bool
	proceed    chan struct{} // It ends the wait for 100 Continue.
	response   http.Response
	in         input

	released sync.Once
	wrote    atomic.Bool // WroteRequest has fired.

	// Guarded by conn.mu.
	sending, receiving   bool
	replyBegun, answered bool  // Some of the reply has come, and its final head has.
	err                  error // Unless nil, it is why the reply cannot be read to its end.
	outcome              exchange.Outcome
	abandoned            bool // The caller has left, so even what has come is withheld.
	lingering            bool // The stream waits only for its end.
	unwatch              func() bool
	timeout              *time.Timer
}

// recordFailure records the first reason for a stream's failure.
func (s *stream) recordFailure(outcome exchange.Outcome, err error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.err == nil {
		s.err, s.outcome = err, outcome
	}
}

// interrupt ends the stream, and lets the caller read what has already come.
func (s *stream) interrupt(outcome exchange.Outcome, err error) {
	s.recordFailure(outcome, err)
	s.reset(codeCancelled)
}

// abandon ends the stream for a reason of the caller's own.
func (s *stream) abandon(err error) {
	s.conn.mu.Lock()
	if !s.abandoned {
		s.abandoned, s.err, s.outcome = true, err, exchange.Failed
	}
	lingering := s.lingering
	s.conn.mu.Unlock()
	if !lingering {
		s.reset(codeCancelled)
	}
}

// linger is abandon for a reply that may lack only its end, which gets a moment
// to come. No Read of the body may be under way.
func (s *stream) linger(whole bool, why code) {
	c := s.conn
	c.mu.Lock()
	begin := s.receiving && !s.sending && !s.abandoned
	if begin {
		s.lingering, s.abandoned, s.err, s.outcome = true, true, errBodyClosed, exchange.Failed
		s.timeout = time.AfterFunc(exchange.Linger(whole, c.session.ConnectionStats().MinRTT), func() { s.reset(why) })
	}
	c.mu.Unlock()
	if !begin {
		s.abandon(errBodyClosed)
		return
	}
	go func() { // It ends with the stream, which the timer resets at the latest.
		s.in.discardEnd()
		s.reset(why)
	}()
}

func (s *stream) watchContext(ctx context.Context) {
	if ctx.Done() == nil {
		return
	}
	unwatch := context.AfterFunc(ctx, func() {
		s.conn.mu.Lock()
		whole := s.answered && !s.receiving
		s.conn.mu.Unlock()
		if whole { // Only the upload is left.
			s.reset(codeCancelled)
		} else {
			s.abandon(message.ContextError(ctx))
		}
	})
	s.conn.mu.Lock()
	s.unwatch = unwatch
	over := !s.sending && !s.receiving
	s.conn.mu.Unlock()
	if over {
		unwatch()
	}
}

// reset ends whichever directions are open.
func (s *stream) reset(why code) {
	s.conn.mu.Lock()
	open := s.sending || s.receiving
	s.sending, s.receiving = false, false
	s.conn.mu.Unlock()
	if open {
		s.conn.resets.Add(1)
		s.quic.CancelWrite(quic.StreamErrorCode(why))
		s.quic.CancelRead(quic.StreamErrorCode(why))
	}
	s.release()
}

// stopSending ends an upload that is still going, and leaves the reply alone.
func (s *stream) stopSending() {
	if s.finish(&s.sending) {
		s.quic.CancelWrite(quic.StreamErrorCode(codeCancelled))
	}
	s.releaseIfDone()
}

// finish clears s.sending or s.receiving, and reports whether it was set.
func (s *stream) finish(direction *bool) (was bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	was, *direction = *direction, false
	return was
}

// inputEnded is called when QUIC has no more of the reply to give.
func (s *stream) inputEnded(err error) {
	if err != io.EOF {
		_ = s.fail(err) // The reader is told when it gets this far.
		return
	}
	s.finish(&s.receiving)
	s.releaseIfDone()
}

func (s *stream) releaseIfDone() {
	s.conn.mu.Lock()
	done := !s.sending && !s.receiving
	s.conn.mu.Unlock()
	if done {
		s.release()
	}
}

// release returns only when the pool has the slot, whoever is giving it.
func (s *stream) release() {
	s.released.Do(func() {
		c := s.conn
		c.mu.Lock()
		delete(c.streams, s)
		c.refill()
		if len(c.streams) == 0 && s.replyBegun {
			c.watch.unacked = false
		}
		s.stopTimeout()
		unwatch := s.unwatch
		s.unwatch = nil
		c.mu.Unlock()
		if unwatch != nil {
			unwatch()
		}
		_ = c.keeper.Release(exchange.NoHint) // Only HTTP/1.1 has a hook for the error.
	})
}

// fail ends the stream for an error in reading or writing it, and gives the error
// that the caller is to see.
func (s *stream) fail(err error) error {
	c, id := s.conn, s.quic.StreamID()
	c.mu.Lock()
	known := s.err != nil
	c.mu.Unlock()

	why := codeCancelled
	reset, isReset := errors.AsType[*quic.StreamError](err)
	violated, isViolation := err.(*violation)
	_, isMalformed := err.(fields.Malformed)
	switch {
	case known:
	case isReset && reset.Remote:
		s.onReset(code(reset.ErrorCode))
	case isReset:
		s.recordFailure(exchange.Failed, errBodyClosed)
	case isViolation:
		s.recordFailure(exchange.Failed, violated)
		c.closeWithError(exchange.ProtocolError, violated)
	case isMalformed || err == fields.ErrTooLarge:
		why = codeMessage
		s.recordFailure(exchange.Failed, streamError(id, why, err))
	case err == io.ErrUnexpectedEOF || err == message.ErrResponseTooLong || err == errInterimHeaders:
		why = codeMessage
		s.recordFailure(exchange.Failed, err)
	default: // The session has ended.
		c.sessionEnded(err)
		c.mu.Lock()
		failure := c.failure
		c.mu.Unlock()
		s.recordFailure(exchange.Unanswered, failure)
	}
	s.reset(why)
	c.mu.Lock()
	defer c.mu.Unlock()
	return s.err
}

func (s *stream) onReset(why code) {
	c, err := s.conn, streamError(s.quic.StreamID(), why, errFromPeer)
	switch why {
	case codeRejected:
		s.recordFailure(exchange.Refused, err)
	case codeVersionFallback: // It asks for TCP, but does not promise that nothing was done.
		s.recordFailure(exchange.Unanswered, err)
		c.mu.Lock()
		c.retire(exchange.NotReusable, errUnusable)
		c.mu.Unlock()
		c.keeper.Changed()
	default:
		s.recordFailure(exchange.Failed, err)
	}
}

// startTimeout begins ResponseHeaderTimeout, once the request is written.
func (s *stream) startTimeout() {
	c := s.conn
	if c.settings.ResponseHeaderTimeout <= 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.answered || !s.receiving || s.timeout != nil {
		return
	}
	s.timeout = time.AfterFunc(c.settings.ResponseHeaderTimeout, func() {
		c.mu.Lock()
		late := !s.answered && !s.abandoned
		if late {
			s.abandoned, s.err, s.outcome = true, errHeaderTimeout, exchange.Failed
		}
		c.mu.Unlock()
		if late {
			s.reset(codeCancelled)
		}
	})
}

// stopTimeout needs conn.mu.
func (s *stream) stopTimeout() {
	if s.timeout != nil {
		s.timeout.Stop()
	}
}
