package evenkeel

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
	"evenkeel.example/evenkeel/internal/tune"
)

// errHedgeWon ends a first copy whose second was answered. No caller sees it.
// As a timeout, it counts against the address that was slow.
const errHedgeWon = message.Timeout("evenkeel: a hedged copy was answered first")

// hedging is the second copy of a request. The first stays on the caller's
// goroutine; the second runs on a timer's, which the caller waits for before it
// returns, so that nothing reads the request afterwards.
type hedging struct {
	second      call
	cancel      context.CancelFunc
	cancelFirst context.CancelCauseFunc
	after       time.Duration // It is the timer's delay.
	timer       *time.Timer
	won         atomic.Bool   // The first copy to set it is the winner.
	done        chan struct{} // It is closed once the timer's function has set the rest.

	sent bool
	resp *http.Response // It is nil unless the second copy won.
	conn *pool.Conn
}

func (c *call) hedgeable() bool {
	return c.hedge && !c.DisableHedge && c.want.Upload == tune.Upload{} && message.Replayable(c.req) &&
		!message.Upgrades(c.req.Header) && !c.want.GRPC
}

// sendHedged is send with a second copy. release frees the winner's context.
func (c *call) sendHedged() (resp *http.Response, release func(), err error) {
	h := &hedging{second: *c}
	h.second.trace, h.second.recorder, h.second.guard = nil, nil, nil
	h.second.ctx, h.cancel = context.WithCancel(c.ctx)
	c.ctx, h.cancelFirst = context.WithCancelCause(c.ctx)
	c.hedging = h
	releaseFirst := func() { h.cancelFirst(nil) }

	resp, err = c.send()
	h.awaitShortBody(resp)
	firstWon := err == nil && h.won.CompareAndSwap(false, true)
	if h.timer != nil && !h.timer.Stop() {
		if firstWon {
			h.cancel()
		}
		<-h.done
	}
	if h.sent {
		c.recorder.hedged(h.resp, h.conn)
	}
	if h.resp == nil {
		h.cancel()
		if err != nil {
			releaseFirst()
		}
		return resp, releaseFirst, err
	}
	if err == nil {
		resp.Body.Close()
	}
	c.body.Close()
	c.body, c.ctx, c.conn = h.second.body, h.second.ctx, h.conn
	c.origin.HedgeWon()
	return h.resp, h.cancel, nil
}

// arm starts the clock when the first copy gets its first conn.
func (h *hedging) arm(origin *pool.Origin, first *pool.Lease) {
	if h == nil || h.timer != nil || first.HedgeAfter == 0 {
		return
	}
	h.second.origin, h.second.want.Again, h.second.want.Avoid = origin, true, first.Conn
	h.after, h.done = first.HedgeAfter, make(chan struct{})
	h.timer = time.AfterFunc(first.HedgeAfter, h.run)
}

// awaitShortBody keeps a copy from winning on its head alone, for as long as the
// other could take. On a multiplexed conn a short body often has a packet of its
// own, which is as likely to be lost as the head's.
func (h *hedging) awaitShortBody(resp *http.Response) {
	if resp == nil || h.after == 0 {
		return
	}
	if body, ok := resp.Body.(interface{ AwaitShort(limit time.Duration) }); ok {
		body.AwaitShort(2 * h.after)
	}
}

// run makes one attempt. If that fails, the first copy's result stands.
func (h *hedging) run() {
	defer close(h.done)
	c := &h.second
	if h.won.Load() || c.ctx.Err() != nil || !c.origin.Hedge() {
		return
	}
	if c.body != nil {
		body, err := c.body.Again()
		if err != nil {
			return
		}
		c.body = body
	}
	var lease pool.Lease
	if c.origin.Acquire(c.ctx, c.want, &lease) == nil {
		resp, outcome, err := c.attempt(&lease)
		h.sent = !outcome.Unprocessed()
		h.awaitShortBody(resp)
		// An error is often quicker than the real work, and may be the hedge's own doing.
		good := err == nil && resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests
		if good && h.won.CompareAndSwap(false, true) {
			h.resp, h.conn = resp, lease.Conn
			h.cancelFirst(message.Abort{Err: errHedgeWon})
			return
		}
		if err == nil {
			resp.Body.Close()
		}
	}
	c.body.Close()
}
