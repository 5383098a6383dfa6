package h1

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// idleCloseRace is how soon after a request began a closing 408 is taken for the
// server's farewell to an idle conn, which crossed the request on the way. It is
// above any round trip, and below the time that servers allow for a request.
// A request that cannot be sent again gets the 408, which may be its real answer.
const idleCloseRace = time.Second

// call is one exchange. Each has its own, so a cancel, a timer or a Close that
// comes late finds it ended and cannot touch the conn's next user.
//
// A call has one owner at a time: the caller's goroutine while reading is set,
// and afterwards whoever sets err. Only the owner may use the fields above readOrder.
type call struct {
	resp  http.Response // It shares the allocation.
	*work               // It is nil once the conn has been released.
	ended bool          // The conn has been released, or left to a salvage.

	readOrder sync.Mutex // It orders the caller's concurrent Reads.

	mu        sync.Mutex // It guards the rest.
	reading   bool       // The caller is inside RoundTrip or Read.
	gotHead   bool       // The final head has come.
	mustClose bool       // The reader could only be stopped by closing the conn.
	closed    bool       // The caller has closed the body.
	err       error      // The caller gets it after rest. It is set once.
	rest      *bufferedRest
	timer     *time.Timer // It limits the wait for the head.
	// upload is nil unless the request needed a goroutine, or its write failed.
	// It is set at most once, by the caller, who needs no lock to read it.
	upload *upload
}

// work is the part of a call that nobody needs after its end. It is used again,
// which halves the memory that a call allocates.
type work struct {
	conn  *conn
	ctx   context.Context
	watch message.Watch // It is on ctx.
	trace message.Tracer
	reply decoder

	written      bool // Some of the request has been written inline.
	gotFirstByte bool // Some of the reply has come.
	last         bool // The conn is to carry nothing more.
	eventStream  bool // The reply is an event stream.
	noSalvage    bool
}

// spareWork holds only zero values.
var spareWork = sync.Pool{New: func() any { return new(work) }}

// RoundTrip implements exchange.Conn.
func (c *conn) RoundTrip(a exchange.Attempt) (*http.Response, exchange.Outcome, error) {
	req := a.Request
	x := &call{work: spareWork.Get().(*work), reading: true}
	x.conn, x.ctx, x.trace, x.noSalvage = c, a.Context, a.Tracer(), a.NoSalvage
	// What follows a CONNECT is a tunnel or, if the server refuses, bytes that
	// it may take for another request.
	x.last = a.Close || message.WantsClose(req) || req.Method == http.MethodConnect
	x.reply.verbatim, x.reply.bodyless = a.Verbatim, req.Method == http.MethodHead
	x.reply.headLimit = message.HeadLimit(c.settings.MaxResponseHeaderBytes)
	x.reply.In.Size = c.wire.readSize
	x.reply.In.Source = (*replySource)(x)
	returned := false
	defer func() {
		if !returned { // A hook has panicked.
			x.quit(message.ErrBodyClosed, exchange.Broken)
			a.Body.Done()
		}
	}()
	outcome, err := x.run(&a)
	returned = true
	if err != nil {
		return nil, outcome, err
	}
	return &x.resp, exchange.Answered, nil
}

func (x *call) run(a *exchange.Attempt) (exchange.Outcome, error) {
	c := x.conn
	open, used := c.markBusy()
	if !open {
		return x.failStale(a, exchange.Broken)
	}
	reused := a.Reused || used
	x.reply.maybeStray = reused
	began := time.Since(c.createdAt)
	if outcome, err := x.send(a, reused, began); err != nil {
		return outcome, err
	}
	if err := x.awaitHead(); err != nil {
		return x.fail(err)
	}
	resp := &x.resp
	if resp.StatusCode == http.StatusRequestTimeout && resp.Close && reused && time.Since(c.createdAt)-began < idleCloseRace &&
		message.Replayable(a.Request) {
		return x.fail(errServerClosedIdle)
	}
	if x.upload != nil {
		x.upload.proceed(!resp.Close && !a.Request.Close) // A server that answers early may still read.
		if err := x.upload.state().bodyErr; err != nil {
			return x.fail(err)
		}
	}
	resp.Request, resp.TLS, resp.Body = a.Request, c.tls, (*body)(x)
	if !x.deliver() {
		return x.fail(nil)
	}
	return exchange.Answered, nil
}

// replySource is a call as the source of its reply's bytes.
type replySource call

func (s *replySource) Read(b []byte) (int, error) {
	x := (*call)(s)
	w := &x.conn.wire
	if w.reader == nil {
		return w.readOwn(b)
	}
	return w.reader.read(b, x.readMode())
}

// readMode spends a goroutine on a read only if the call may be aborted meanwhile,
// and its conn would then be worth a salvage.
func (x *call) readMode() readMode {
	switch {
	case x.ended || x.noSalvage || x.eventStream || x.unsalvageable() || x.reply.Stage == h1wire.AtHead && !x.abortable():
		return direct
	case x.gotFirstByte && x.upload.state().whole:
		return pollFirst
	}
	return background
}

// abortable reports whether anything may abort the call before its head has come.
func (x *call) abortable() bool {
	return x.watch.On() || x.upload != nil || x.conn.settings.ResponseHeaderTimeout > 0
}

// awaitHead reads up to the end of the final head.
func (x *call) awaitHead() error {
	if !x.gotFirstByte {
		if err := x.reply.begin(); err != nil {
			return err
		}
		x.gotFirstByte = true
		x.trace.GotFirstResponseByte()
	}
	resp := &x.resp
	for x.reply.Stage == h1wire.AtHead {
		seen, err := x.reply.head(resp)
		switch {
		case err != nil:
			return err
		case interim(resp.StatusCode):
			if err := x.gotInterim(); err != nil {
				x.last = true
				return err
			}
		case seen&h1wire.HasKeepAlive != 0:
			x.conn.hint = keepAliveHint(resp.Header["Keep-Alive"])
		default:
			x.conn.hint = exchange.NoHint
		}
	}
	x.last = x.last || resp.Close || x.reply.ambiguous || resp.StatusCode < http.StatusOK
	x.eventStream = x.reply.Stage == h1wire.AtChunkSize && strings.HasPrefix(message.First(resp.Header, "Content-Type"), "text/event-stream")
	return nil
}

func (x *call) gotInterim() error {
	if x.resp.StatusCode == http.StatusContinue && x.upload.awaitsDecision() {
		x.trace.Got100Continue()
		x.upload.proceed(true)
	}
	if x.trace.WantsInterim() {
		x.reply.headBytes = 0
	}
	return x.trace.Got1xxResponse(x.resp.StatusCode, x.resp.Header)
}

// deliver hands the response to the caller, unless the call has been aborted.
func (x *call) deliver() bool {
	bodyless := x.reply.Stage == h1wire.AtEnd
	x.mu.Lock()
	aborted := x.err != nil
	if !aborted {
		x.gotHead, x.reading = true, false
		x.stopTimer()
		if bodyless {
			x.err = io.EOF
		}
	}
	x.mu.Unlock()
	switch {
	case aborted:
		return false
	case !bodyless:
	case x.resp.StatusCode == http.StatusSwitchingProtocols && message.Upgrades(x.resp.Header):
		x.resp.Body = x.upgrade()
	default:
		if uploading := x.finish(); !uploading {
			x.resp.Body = http.NoBody
		}
	}
	return true
}

// failStale ends a call on a conn that was unusable before it began.
func (x *call) failStale(a *exchange.Attempt, reason exchange.Reason) (exchange.Outcome, error) {
	x.quit(errServerClosedIdle, reason)
	a.Body.Done()
	return exchange.Stale, errServerClosedIdle
}

// withdraw ends a call that has written nothing, and keeps the conn.
func (x *call) withdraw(a *exchange.Attempt, err error) (exchange.Outcome, error) {
	x.quit(err, 0)
	a.Body.Done()
	return exchange.Withdrawn, err
}

// fail ends a call that has no response for its caller. err is what stopped the
// reading, which is often the mere effect of something else.
func (x *call) fail(err error) (exchange.Outcome, error) {
	aborted := x.blockAborts(cmp.Or(err, message.ErrBodyClosed))
	sent := x.upload.halt()
	outcome, lost := exchange.Failed, exchange.Unanswered
	if !x.written && !sent.started {
		outcome, lost = exchange.Withdrawn, exchange.Unsent
	}
	if aborted == errWriteFailed {
		aborted, err = nil, sent.writeErr
	} else if aborted == nil && x.ctx.Err() != nil { // The watch has yet to run.
		aborted = message.ContextError(x.ctx)
	}

	err = x.conn.publicError(err)
	stray, isStray := err.(errStray)
	reason := closeReason(err)
	switch {
	case aborted != nil:
		x.abandon()
		return outcome, aborted
	case sent.bodyErr != nil:
		err = sent.bodyErr
	case isStray:
		outcome, reason, err = lost, exchange.ProtocolError, broken(stray.error)
	case err == errServerClosedIdle:
		outcome, reason = lost, exchange.PeerClosed
	case x.gotFirstByte:
		outcome, err = exchange.Failed, broken(err)
	case sent.writeErr != nil && err == io.EOF:
		outcome, err = lost, sent.writeErr
	default:
		outcome = lost
	}
	x.end(reason)
	return outcome, err
}
