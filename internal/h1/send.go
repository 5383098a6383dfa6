package h1

import (
	"context"
	"errors"
	"io"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	// inlineLimit is the largest body that the caller's goroutine sends itself.
	// Sockets mostly have room for it, and a goroutine finishes if one has not.
	inlineLimit = 60 << 10

	// lastWords is how long to wait for a reply after a write has failed. A
	// server that refuses a body often says why and hangs up, so the reply is
	// there already, and a conn that is broken fails its reads as well.
	lastWords = 250 * time.Millisecond
)

// errWriteFailed aborts a call that heard no last words. It reaches no caller.
var errWriteFailed = errors.New("http: write failed")

// send starts the request on its way. An error means that the call has ended.
func (x *call) send(a *exchange.Attempt, poll bool) (exchange.Outcome, error) {
	w := &x.conn.wire
	p := planBody(a)
	expect := a.Body != nil && message.ExpectsContinue(a.Request)
	small := w.socket != nil && !expect && p.length >= 0 && p.length <= inlineLimit && (a.Body == nil || a.Body.InMemory())

	// With no hook to fire between them, the poll shares a Turn with the write.
	if poll && (!small || a.Trace != nil) {
		if reason := w.poll(); reason != 0 {
			return x.refuse(a, reason)
		}
		poll = false
	}
	x.trace.gotConn(w, a)
	if x.ctx.Err() != nil {
		return x.withdraw(a, message.ContextError(x.ctx))
	}

	size := smallestBuffer
	if small {
		size += int(p.length)
	}
	buf := newBuffer(size)
	defer buf.free()
	head, err := appendHead(buf.bytes[:0], a, &p)
	if err != nil {
		x.trace.wroteRequest(err)
		return x.withdraw(a, err)
	}
	if x.ctx.Done() != nil {
		ctx := x.ctx
		x.unwatch = context.AfterFunc(ctx, func() { x.abort(message.ContextError(ctx)) })
	}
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

	ran     bool
	unfit   exchange.Reason
	bodyErr error
	err     error
	backlog bool
}

func (x *call) sendInline(a *exchange.Attempt, head []byte, poll bool) (exchange.Outcome, error) {
	x.trace.wroteHead(head)
	in := &x.conn.inline
	in.inlineState = inlineState{call: x, out: head, body: a.Body, poll: poll}
	// An error after the step is an interruption, which the next Read meets too.
	err := x.conn.wire.socket.Turn(in.step)
	got := in.inlineState
	in.inlineState = inlineState{}

	switch {
	case got.unfit != 0 && x.ctx.Err() == nil:
		return x.refuse(a, got.unfit)
	case x.ctx.Err() != nil && (!got.ran || got.unfit != 0):
		// The poll may only have met the cancel, and the next will tell.
		if got.unfit != 0 {
			x.conn.Close(exchange.Cancelled)
		}
		return x.withdraw(a, message.ContextError(x.ctx))
	case !got.ran && poll:
		return x.refuse(a, exchange.Broken)
	case got.bodyErr != nil:
		x.trace.wroteRequest(got.bodyErr)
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
		x.trace.wroteRequest(nil)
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
		if in.unfit = w.listen(); in.unfit != 0 {
			return false
		}
	}
	if in.body != nil {
		if in.out, in.bodyErr = appendBody(in.out, in.body); in.bodyErr != nil {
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

// appendBody copies a body that is in memory, and holds it to its declared length.
func appendBody(b []byte, body *message.Reader) ([]byte, error) {
	length := body.Length()
	end := len(b) + int(length)
	if cap(b) <= end {
		b = append(make([]byte, 0, end+1), b...)
	}
	n, err := io.ReadFull(body, b[len(b):end+1])
	switch {
	case err == nil:
		return nil, tooLong(body, length, int64(n))
	case err != io.EOF && err != io.ErrUnexpectedEOF:
		return nil, err
	case int64(n) < length:
		return nil, message.LengthError(length, int64(n))
	}
	return b[:end], nil
}

// excessLimit bounds how much of an overlong body is read to report its length.
const excessLimit = 16 << 20

// tooLong is the error for a body of which more than was declared has been read.
func tooLong(body io.Reader, declared, read int64) error {
	more, err := io.Copy(io.Discard, io.LimitReader(body, excessLimit))
	if err != nil {
		return err
	}
	return message.LengthError(declared, read+more)
}
