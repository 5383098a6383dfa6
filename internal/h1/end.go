package h1

import (
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// writeGrace is how long a whole reply waits for its request to be written to
// the end, as in net/http. The writer has usually just not been scheduled yet.
const writeGrace = 50 * time.Millisecond

// ContextEnded implements message.Watcher.
func (x *call) ContextEnded(err error) { x.abort(err) }

// abort ends the call from outside, on any goroutine and at any time.
func (x *call) abort(err error) {
	x.mu.Lock()
	x.abortAndUnlock(err)
}

// abortAndUnlock interrupts the caller, which then does the rest, or else takes
// the call over. The interrupt is made under the lock, so that it cannot land
// after the caller has undone it.
func (x *call) abortAndUnlock(err error) {
	if x.err != nil {
		x.mu.Unlock()
		return
	}
	x.err = err
	c := x.conn
	if x.reading {
		// TLS may answer a record as it reads, and so wait behind a write that
		// no read deadline reaches. Half a request is past saving anyway.
		mustClose := !c.wire.interrupt() || x.upload.state().underWay()
		x.mustClose = mustClose
		x.mu.Unlock()
		if mustClose {
			c.Close(exchange.Cancelled)
		}
		return
	}
	if !x.closed {
		x.keepBuffered()
	}
	x.mu.Unlock()
	x.abandon()
}

// limitHead aborts the call with err unless the final head comes in time. A
// limit of zero is none.
func (x *call) limitHead(limit time.Duration, err error) {
	if limit <= 0 {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.gotHead || x.err != nil {
		return
	}
	x.timer = time.AfterFunc(limit, func() {
		x.mu.Lock()
		if x.gotHead {
			x.mu.Unlock()
			return
		}
		x.abortAndUnlock(err)
	})
}

// stopTimer needs x.mu.
func (x *call) stopTimer() {
	if x.timer != nil {
		x.timer.Stop()
		x.timer = nil
	}
}

// setUpload lets an abort see that the request is being sent on a goroutine.
func (x *call) setUpload(u *upload) *upload {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.upload = u
	return u
}

// blockAborts keeps the call for the caller's goroutine, which is about to end it: no
// abort has any effect afterwards. It returns the error of one that came before.
func (x *call) blockAborts(err error) (aborted error) {
	x.mu.Lock()
	aborted, reading := x.err, x.reading
	x.reading = false
	if aborted == nil {
		x.err = err
	}
	x.stopTimer()
	x.mu.Unlock()
	if aborted != nil && reading {
		x.conn.wire.resume()
	}
	return aborted
}

// finish ends a call whose caller has reached the end of the reply. It reports
// whether the upload goes on, until the caller closes the body.
func (x *call) finish() (uploading bool) {
	if !x.last && !x.upload.await(writeGrace) {
		switch sent := x.upload.state(); {
		case !sent.underWay() || sent.bodyErr != nil:
		case x.reply.verbatim != nil && x.resp.StatusCode < http.StatusMultipleChoices:
			// A server may accept a request first, and read it afterwards.
			x.letGo()
			go x.endAfterUpload()
			return true
		case sent.ending && !x.noSalvage:
			// A process that is short of CPU can keep the writer from reporting its
			// last write for longer, and can least afford a handshake.
			x.abandon()
			return false
		}
	}
	trace := x.trace
	reason := x.whyNotReusable()
	x.detach()
	if offered, err := x.release(reason); offered {
		trace.PutIdleConn(err)
	}
	return false
}

// endAfterUpload is the goroutine of a call whose upload has outlasted the reply.
// It ends with that upload, or soon after it is halted.
func (x *call) endAfterUpload() {
	select {
	case <-x.upload.done:
	case <-x.upload.halted:
		if !x.upload.await(writeGrace) && x.upload.state().ending {
			x.abandon() // As in finish, only the writer's report may be missing.
			return
		}
	}
	x.end(x.whyNotReusable())
}

// whyNotReusable is why the conn cannot be used again after a whole reply, if it cannot.
func (x *call) whyNotReusable() exchange.Reason {
	switch {
	case x.last || x.reply.In.Err != nil || !x.upload.state().whole:
		return exchange.NotReusable
	case x.reply.In.Buffered() > 0 || x.conn.wire.reader.busy():
		return exchange.ProtocolError
	}
	return 0
}

// detach lets go of all that is the caller's.
func (x *call) detach() {
	x.letGo()
	x.upload.halt()
}

// letGo is detach, but for the request's body.
func (x *call) letGo() {
	x.watch.Stop()
	x.reply.verbatim = nil
	x.ctx, x.trace, x.ended = nil, message.Tracer{}, true
}

// end releases the conn, and closes it if there is a reason to.
func (x *call) end(reason exchange.Reason) {
	x.detach()
	x.release(reason) //nolint:errcheck // PutIdleConn is only for a caller that saw the reply through.
}

// quit ends a call that is still the caller's, which from now on gets err.
func (x *call) quit(err error, reason exchange.Reason) {
	x.blockAborts(err) //nolint:errcheck // An abort that came first changes nothing.
	if !x.ended {
		x.end(reason)
	}
}

// release gives the conn up, and with it the call's work.
func (x *call) release(reason exchange.Reason) (offered bool, err error) {
	c := x.conn
	x.reply.In.Free()
	if reason != 0 && x.reply.Stage == h1wire.AtEnd && x.upload.state().whole {
		c.markIdle(true) // A conn that is not busy can close TLS in good order.
	}
	*x.work = work{}
	spareWork.Put(x.work)
	x.work = nil
	return c.release(reason)
}
