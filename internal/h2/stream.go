package h2

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// A stream is one exchange. The methods in this file need conn.mu unless they
// say otherwise.
type stream struct {
	conn        *conn
	ctx         context.Context
	isHead      bool
	traced      bool
	wantInterim bool   // The caller has a hook for 1xx heads.
	wake        signal // It wakes the caller, in RoundTrip or in Read.
	released    sync.Once
	wroteHook   sync.Once
	borrowed    *message.Reader // It is the caller's memory, which closing the response gives back.

	// The rest is guarded by conn.mu.
	openedAt  time.Duration
	id        uint32 // It is zero until the writer opens the stream.
	ended     bool   // Its slot is free, and no frame concerns it any more.
	outcome   exchange.Outcome
	delivered bool  // RoundTrip has returned the response.
	inRounds  bool  // Nothing but the rounds watches its context.
	visits    uint8 // It counts those rounds.
	err       error // It follows the buffered reply, and is io.EOF if that is whole.
	nextEnded *stream
	unwatch   func() bool // It stops watching the context.
	timeout   *time.Timer // It limits the wait for the head of the reply, or the lingering.
	nudge     exchange.Nudge
	nudgeAt   time.Duration

	// The request.
	fields       []hpack.HeaderField // These are its head, until that is encoded.
	unsent       []byte              // This part of the body is ready for the writer.
	trailers     []hpack.HeaderField
	last         bool // Nothing follows unsent and trailers.
	sentEnd      bool // The writer has taken END_STREAM.
	stopped      bool // The rest will not be sent.
	headWritten  bool
	written      bool
	continued    bool // The server has said 100.
	sending      bool // The stream is in outflow.senders.
	windowWaited bool
	sendWindow   int64
	upload       *message.Reader // It is a body that needs a pump, until the pump is done.
	pumpWake     signal

	// The reply.
	replyBegun  bool // Some of it has come.
	answered    bool // The response is set, and from then on is the caller's.
	replyEnded  bool // The server has ended its side.
	lingering   bool // The caller has left, and the stream waits only for that.
	interim     []interim
	interimSize int64
	response    http.Response
	remaining   int64 // So much of the declared length is still to come. It is -1 if there is none.
	received    buffer
	trailer     http.Header // It waits here until the caller reaches the end of the body.
	recvWindow  recvWindow
}

// interim is a 1xx head that waits for the caller's hooks.
type interim struct {
	code   int
	header http.Header
}

func newStream(c *conn, a *exchange.Attempt) *stream {
	return &stream{
		conn:        c,
		ctx:         a.Context,
		isHead:      a.Request.Method == http.MethodHead,
		traced:      a.Trace != nil,
		wantInterim: a.Tracer().WantsInterim(),
		wake:        newSignal(),
		nudge:       a.Nudge,
	}
}

// end frees the stream's slot. Unless the reply has already ended, the caller
// gets err after what is buffered.
func (s *stream) end(outcome exchange.Outcome, err error) {
	if s.ended {
		return
	}
	c := s.conn
	s.ended, s.outcome = true, outcome
	if s.err == nil {
		s.err = err
	}
	c.slots--
	if s.id == 0 {
		c.queue = without(c.queue, s)
	} else {
		delete(c.streams, s.id)
	}
	s.fields = nil
	s.stopSending()
	s.stopTimeout()
	c.stopNudging(s)
	c.gathering.dropHead(s)
	c.inflow.grown -= s.recvWindow.grown
	s.nextEnded, c.events.ended = c.events.ended, s
}

// reset ends the stream from our side, and tells the server if it may know of it.
func (s *stream) reset(code http2.ErrCode, err error) {
	c := s.conn
	switch {
	case s.ended:
		return
	case s.id == 0:
		s.end(exchange.Withdrawn, err)
		return
	case !c.closed:
		_ = c.out.framer.WriteRSTStream(s.id, code)
		c.wakeWriter()
		c.resets++
		c.status.resets.Store(int64(c.resets))
		c.floodBudget.expectLateData(s.recvWindow.open)
		if !s.answered {
			c.watch.noteGaveUp(c.now() - s.openedAt)
		}
	}
	s.end(exchange.Failed, err)
}

// reject resets the stream for a stream error (RFC 9113, section 5.4.2).
func (s *stream) reject(code http2.ErrCode, cause error) {
	s.reset(code, http2.StreamError{StreamID: s.id, Code: code, Cause: cause})
}

// abandon is the caller's leaving: nothing more is sent or read. A stream that
// may lack only its END_STREAM gets a moment for that, and any other is reset.
func (s *stream) abandon(err error) {
	mayBeWhole := s.remaining == 0 || s.remaining < 0 && err == errBodyClosed
	switch {
	case s.ended || s.lingering:
	case s.answered && s.sentEnd && mayBeWhole:
		s.linger()
	default:
		s.reset(http2.ErrCodeCancel, err)
	}
	s.conn.discard(s)
	s.err = err
	s.wake.raise()
}

func (s *stream) linger() {
	c := s.conn
	s.lingering = true
	c.stopNudging(s)
	s.timeout = time.AfterFunc(exchange.Linger(s.remaining == 0, c.pings.rtt), func() {
		c.mu.Lock()
		defer c.unlock()
		s.reset(http2.ErrCodeCancel, errBodyClosed)
	})
}

// endIfComplete ends a stream on which neither side has more to say.
func (s *stream) endIfComplete() {
	switch {
	case s.replyEnded && s.sentEnd:
		s.end(exchange.Answered, nil)
	case s.replyEnded && s.stopped:
		s.reset(http2.ErrCodeNo, nil)
	}
}

// stopSending gives up on what the writer has not taken of the request.
func (s *stream) stopSending() {
	s.stopped = !s.sentEnd
	s.unsent, s.trailers = nil, nil
	s.conn.dropSender(s)
	if s.upload != nil {
		go s.upload.Done() // It ends with the body's Close, which interrupts the pump's Read.
		s.upload = nil
	}
	s.pumpWake.raise()
}

func (s *stream) stopTimeout() {
	if s.timeout != nil {
		s.timeout.Stop()
		s.timeout = nil
	}
}

// release gives an ended stream's slot to the pool, or waits until another
// goroutine has. It needs conn.mu to be free.
func (s *stream) release() {
	s.released.Do(func() {
		if s.unwatch != nil { // It is never set once the stream has ended.
			s.unwatch()
			s.unwatch = nil
		}
		_ = s.conn.keeper.Release(exchange.NoHint) // The error is for a hook of HTTP/1.1.
	})
}

// wroteRequest fires that hook once. It needs conn.mu to be free.
func (s *stream) wroteRequest(trace message.Tracer, err error) {
	if s.traced {
		s.wroteHook.Do(func() { trace.WroteRequest(err) })
	}
}

func without(list []*stream, s *stream) []*stream {
	if i := slices.Index(list, s); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
