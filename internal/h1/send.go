package h1

import (
	"errors"
	"io"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	// inlineLimit is the largest body that the caller's goroutine sends itself.
	// Sockets mostly have room for it, and a goroutine finishes if one has not.
	inlineLimit = 60 << 10

	// replyGrace is how long to wait for a reply after a write has failed. A
	// server that refuses a body often says why and hangs up, so the reply is
	// there already, and a conn that is broken fails its reads as well.
	replyGrace = 250 * time.Millisecond
)

// errWriteFailed aborts a call that got no reply within replyGrace. It reaches no caller.
var errWriteFailed = errors.New("http: write failed")

// send starts the request on its way. An error means that the call has ended.
func (x *call) send(a *exchange.Attempt, poll bool, began time.Duration) (exchange.Outcome, error) {
	w := &x.conn.wire
	p := planBody(a)
	expect := a.Body != nil && a.ExpectsContinue()
	small := w.socket != nil && !expect && p.length >= 0 && p.length <= inlineLimit && (a.Body == nil || a.Body.InMemory())

	// With no hook to fire between them, the poll shares a Turn with the write.
	if poll && (!small || x.trace.WantsWrites()) {
		if reason := w.poll(); reason != 0 {
			return x.failStale(a, reason)
		}
		poll = false
	}
	a.TraceGotConn(w.public())
	if x.ctx.Err() != nil {
		return x.withdraw(a, message.ContextError(x.ctx))
	}

	size := h1wire.SmallestBuffer
	if small {
		size += int(p.length)
	}
	buf := h1wire.NewBuffer(size)
	defer buf.Free()
	head, err := appendHead(buf.Bytes[:0], a, &p)
	if err != nil {
		x.trace.WroteRequest(err)
		return x.withdraw(a, err)
	}
	x.watch.Start(x.ctx, x, x.conn.post, began)
	if small {
		return x.sendInline(a, head, poll)
	}
	x.last = x.last || p.length < 0 && !p.chunked
	x.setUpload(newUpload(x, a, p, expect)).start(head)
	return 0, nil
}

// inline is the state of a request that is being sent on the caller's goroutine.
// It lives in the conn, with its step bound once, so that it costs no allocation.
type inline struct {
	step func() bool
	inlineState
}

type inlineState struct {
	call *call
	out  []byte
	body *message.Reader
	poll bool

	ran         bool
	staleReason exchange.Reason
	bodyErr     error
	err         error
	backlog     bool
}

func (x *call) sendInline(a *exchange.Attempt, head []byte, poll bool) (exchange.Outcome, error) {
	traceHead(x.trace, head)
	in := &x.conn.inline
	in.inlineState = inlineState{call: x, out: head, body: a.Body, poll: poll}
	// An error after the step is an interruption, which the next Read meets too.
	err := x.conn.wire.socket.Turn(in.step)
	got := in.inlineState
	in.inlineState = inlineState{}

	switch {
	case got.staleReason != 0 && x.ctx.Err() == nil:
		return x.failStale(a, got.staleReason)
	case x.ctx.Err() != nil && (!got.ran || got.staleReason != 0):
		// The poll may only have met the cancel, and the next will tell.
		if got.staleReason != 0 {
			x.conn.Close(exchange.Cancelled)
		}
		return x.withdraw(a, message.ContextError(x.ctx))
	case !got.ran && poll:
		return x.failStale(a, exchange.Broken)
	case got.bodyErr != nil:
		x.trace.WroteRequest(got.bodyErr)
		return x.withdraw(a, got.bodyErr)
	case !got.ran:
		got.err = err
	}
	a.Body.Done()
	switch {
	case got.err != nil:
		x.setUpload(newUpload(x, &exchange.Attempt{Request: a.Request}, plan{}, false)).conclude(got.err)
	case got.backlog:
		x.setUpload(newUpload(x, &exchange.Attempt{Request: a.Request}, plan{}, false)).startFlush()
	default:
		x.trace.WroteRequest(nil)
	}
	return 0, nil
}

// run is the step of a Turn: it polls, writes, and asks to wait for the reply.
// Nothing here blocks or runs the user's code.
func (in *inline) run() (await bool) {
	x := in.call
	w := &x.conn.wire
	in.ran = true
	if in.poll {
		in.staleReason = w.pollInTurn()
		if in.staleReason != 0 {
			return false
		}
	}
	if in.body != nil {
		in.out, in.bodyErr = in.body.AppendTo(in.out, errExcess)
		if in.bodyErr != nil {
			in.bodyErr = measureExcess(in.bodyErr, in.body, in.body.Length(), in.body.Length()+1)
			return false
		}
	}
	n, err := w.conn.Write(in.out)
	x.written, in.err, in.backlog = n > 0, err, w.socket.Backlog()
	if in.err != nil || in.backlog {
		return false
	}
	x.limitHead(x.conn.settings.ResponseHeaderTimeout, errHeaderTimeout)
	return in.poll && (w.reader == nil || !x.abortable()) // Only a deadline could interrupt this wait.
}

// excessLimit bounds how much of an overlong body is read to report its length.
const excessLimit = 16 << 20

// errExcess stands for a body's excess until measureExcess has counted it.
var errExcess = errors.New("http: request body is longer than declared")

// measureExcess turns errExcess into net/http's error, which gives the body's
// real length. It leaves any other error as it is.
func measureExcess(err error, rest io.Reader, declared, read int64) error {
	if err != errExcess {
		return err
	}
	more, err := io.Copy(io.Discard, io.LimitReader(rest, excessLimit))
	if err != nil {
		return err
	}
	return message.LengthError(declared, read+more)
}
