package h1

import (
	"io"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
)

// salvageLimit bounds the bytes that are read only to be discarded: a body of
// 256 KiB, with room for its head and its framing. A longer one costs about as
// much to read as a new connection does to make.
const salvageLimit = 320 << 10

// leastDrain is how long net/http, from Go 1.27, reads on in a body that was closed early.
const leastDrain = 50 * time.Millisecond

// abandon ends a call whose caller has left, and tries to keep the conn by
// discarding the rest of the reply. It never waits.
func (x *call) abandon() {
	closedEarly := x.ctx != nil && x.ctx.Err() == nil
	x.detach()
	c, in := x.conn, &x.reply.In
	sent := x.upload.state()
	point := exchange.InBody
	if x.reply.Stage == h1wire.AtHead {
		point = exchange.BeforeHead
	}
	switch {
	case x.last && x.reply.Stage == h1wire.AtEnd:
		x.release(exchange.NotReusable) //nolint:errcheck // A closed conn is not offered.
		return
	case x.mustClose || !sent.ending || !sent.whole && point == exchange.BeforeHead || x.unsalvageable() || c.isClosed():
		x.release(exchange.Cancelled) //nolint:errcheck // A closed conn is not offered.
		return
	}

	in.Limit = in.Taken + salvageLimit
	err := x.discardArrived()
	if err == nil && sent.whole {
		x.release(x.whyNotReusable()) //nolint:errcheck // Nobody is left to tell.
		return
	}
	var grace time.Duration
	if !x.noSalvage && (err == nil || h1wire.IsInterruption(err)) {
		grace = c.keeper.Salvage(point)
	}
	if grace <= 0 {
		x.release(exchange.Cancelled) //nolint:errcheck // A closed conn is not offered.
		return
	}
	if point == exchange.InBody && closedEarly {
		grace = max(grace, leastDrain)
	}
	go x.salvage(grace)
}

// unsalvageable reports whether what is known of the reply rules out a salvage.
func (x *call) unsalvageable() bool {
	return x.last || x.reply.Left > salvageLimit
}

// discardArrived is discard for as much of a body as needs no waiting. Ending
// here and now spares the next request a race with the salvage.
func (x *call) discardArrived() error {
	in := &x.reply.In
	in.BufferedOnly = true
	err := x.discard()
	in.BufferedOnly = false
	socket := x.conn.wire.socket
	if h1wire.IsInterruption(err) && socket != nil && !x.conn.wire.reader.busy() && !x.noSalvage &&
		x.reply.Stage != h1wire.AtHead && x.upload.state().whole {
		socket.Turn(func() bool { //nolint:errcheck // The next Read would meet it too.
			err = x.discard()
			return false
		})
	}
	if err != nil && x.eventStream {
		return h1wire.ErrOverLimit
	}
	return err
}

// discard reads the reply to its end.
func (x *call) discard() error {
	if x.reply.Stage == h1wire.AtHead {
		if err := x.awaitHead(); err != nil {
			return err
		}
		if x.unsalvageable() || x.eventStream {
			return h1wire.ErrOverLimit
		}
	}
	_, err := io.Copy(io.Discard, &x.reply)
	return err
}

// salvage is the goroutine of an abandoned call, which ends within grace.
func (x *call) salvage(grace time.Duration) {
	c := x.conn
	deadline := time.Now().Add(grace)
	timer := time.AfterFunc(grace, func() { c.Close(exchange.SalvageFailed) })
	err := x.discard()
	whole := err == nil && x.upload.await(time.Until(deadline))
	reason := exchange.SalvageFailed
	if timer.Stop() && whole {
		reason = x.whyNotReusable()
	}
	x.release(reason) //nolint:errcheck // Nobody is left to tell.
}
