package h1

import (
	"errors"
	"net/http"
	"os"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// errHalted ends a writer whose request is no longer wanted.
var errHalted = errors.New("http: request is no longer being sent")

// upload writes a request on a goroutine of its own, so that the reply can be
// read meanwhile. The goroutine ends with the request, or when the conn and the
// body have both been closed. A nil upload is a request that was sent inline.
type upload struct {
	call  *call
	conn  *conn
	body  *message.Reader // It is nil if there is none.
	trace message.Tracer
	plan  plan
	// closesLast keeps the body open until the last write. The proxy takes its
	// Close for the upload's end, and may then halt it.
	closesLast bool

	decision chan bool     // It says whether to send a body that expects a 100, and is nil for others.
	decided  bool          // The decision has been sent. Only the call's owner uses this.
	halted   chan struct{} // It is closed by halt.
	done     chan struct{} // It is closed once progress is final.

	mu       sync.Mutex // It guards the rest.
	stopped  bool
	request  *http.Request // It is kept for its trailer, and is nil once the caller may have it back.
	progress progress
}

// progress is how far an upload has got.
type progress struct {
	started  bool // Some of the request may have been written.
	ending   bool // Its last bytes have been given to the conn.
	whole    bool // It has all been written.
	bodyErr  error
	writeErr error
}

// bodyError marks an error as the body's, not the conn's.
type bodyError struct{ error }

func newUpload(x *call, a *exchange.Attempt, p plan, expect bool) *upload {
	u := &upload{
		call: x, conn: x.conn, body: a.Body, trace: x.trace, plan: p, request: a.Request,
		closesLast: a.Verbatim != nil, halted: make(chan struct{}), done: make(chan struct{}),
	}
	if expect {
		u.decision = make(chan bool, 1)
	}
	return u
}

// start sends head, which it copies, and then the body.
func (u *upload) start(head []byte) {
	w := newWriter(u, head)
	go func() {
		err := w.run()
		w.buf.Free()
		u.conclude(err)
	}()
}

// startFlush sends what the socket had no room for, of a request written inline.
func (u *upload) startFlush() {
	u.mu.Lock()
	u.progress.ending = true
	u.mu.Unlock()
	go func() { u.conclude(u.conn.wire.socket.Flush()) }()
}

// conclude records how the writing ended, and tells those who wait on it.
func (u *upload) conclude(err error) {
	var bodyErr, writeErr error
	if fault, ok := err.(bodyError); ok {
		err, bodyErr = fault.error, fault.error
	} else if err != errHalted {
		writeErr = err
	}
	u.mu.Lock()
	if !u.stopped { // Afterwards, errors are only the effect of stopping.
		u.progress.bodyErr, u.progress.writeErr = bodyErr, writeErr
	}
	u.progress.whole, u.request = err == nil, nil
	u.progress.ending = u.progress.ending || err == nil // With sendfile, no write is known to be the last.
	stopped := u.stopped
	u.mu.Unlock()

	if err == errHalted && !stopped { // The server declined the body.
		u.trace.WroteRequest(nil)
	} else {
		u.trace.WroteRequest(err)
	}
	switch {
	case err == nil:
		u.call.limitHead(u.conn.settings.ResponseHeaderTimeout, errHeaderTimeout)
	case errors.Is(writeErr, os.ErrDeadlineExceeded): // The user allows no more time.
		u.call.limitHead(time.Nanosecond, errWriteFailed)
	case writeErr != nil:
		u.call.limitHead(replyGrace, errWriteFailed)
	}
	u.body.Done()
	close(u.done)
	if bodyErr != nil {
		u.conn.Close(exchange.Broken)
	}
}

func (u *upload) state() progress {
	if u == nil {
		return progress{ending: true, whole: true}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.progress
}

// underWay reports whether there may be a write in progress, now or later.
func (p progress) underWay() bool { return !p.whole && p.writeErr == nil }

func (u *upload) awaitsDecision() bool { return u != nil && u.decision != nil && !u.decided }

// proceed ends the wait for a 100, if there is one.
func (u *upload) proceed(send bool) {
	if u.awaitsDecision() {
		u.decided = true
		u.decision <- send
	}
}

// halt forbids any further write, and lets go of the caller's request and of
// the memory of its body. It does not wait, and may be repeated.
func (u *upload) halt() progress {
	if u == nil {
		return u.state()
	}
	u.mu.Lock()
	again := u.stopped
	u.stopped, u.request = true, nil
	sent := u.progress
	u.mu.Unlock()
	if !again {
		close(u.halted)
	}
	switch {
	case u.body == nil || u.finished():
	case u.body.InMemory():
		u.body.Done() // The first halt may not have come so far yet.
	case !again:
		go u.body.Done() // The body's Close may wait for its Read, as a server's does.
	}
	return sent
}

func (u *upload) finished() bool {
	select {
	case <-u.done:
		return true
	default:
		return false
	}
}

// await reports whether the whole request is written within the given time.
func (u *upload) await(limit time.Duration) bool {
	if u == nil {
		return true
	}
	if !u.finished() && limit > 0 {
		timer := time.NewTimer(limit)
		defer timer.Stop()
		select {
		case <-u.done:
		case <-timer.C:
		}
	}
	return u.state().whole
}

// beginWrite records a write, the last of the request or not, and reports
// whether it is the first. It fails once the upload has been halted.
func (u *upload) beginWrite(last bool) (first bool, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stopped {
		return false, errHalted
	}
	first = !u.progress.started
	u.progress.started, u.progress.ending = true, last
	return first, nil
}

// wroteNothing undoes beginWrite for a first write that failed entirely.
func (u *upload) wroteNothing() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.progress.started = false
}

// appendEnd writes the end of a chunked body, with the trailers as they are now.
func (u *upload) appendEnd(b []byte) ([]byte, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stopped {
		return nil, errHalted
	}
	if err := message.ValidateFields("trailer", u.request.Trailer); err != nil {
		return nil, bodyError{err}
	}
	return h1wire.AppendLastChunk(b, u.request.Trailer), nil
}
