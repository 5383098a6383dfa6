package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
	"evenkeel.example/evenkeel/internal/tune"
)

const errAttemptTimeout = message.Timeout("evenkeel: timeout awaiting the head of the reply (Options.AttemptTimeout)")

const (
	// The mean pause before a retry doubles from firstBackoff to longestBackoff. The
	// first is short, since that retry usually goes to another address.
	firstBackoff, longestBackoff = 10 * time.Millisecond, 250 * time.Millisecond
	// A caller would rather hear of a longer Retry-After than sit through it.
	longestRetryAfter = 30 * time.Second
)

// sendRetried is send, with the retries that the user has asked for. release,
// unless nil, frees the reply's context.
func (c *call) sendRetried() (resp *http.Response, release func(), err error) {
	ctx := c.ctx
	for retried := 0; ; retried++ {
		if c.AttemptTimeout > 0 {
			resp, release, err = c.sendTimed()
		} else {
			resp, release, err = c.sendOnce()
		}
		if err != nil {
			c.origin.CountFailure(c.cause)
		}
		if retried >= cmp.Or(c.Retries, c.retries) || ctx.Err() != nil {
			return resp, release, err
		}
		wait, ok := c.planRetry(resp, err, retried)
		if !ok {
			return resp, release, err
		}
		if resp != nil {
			resp.Body.Close()
		}
		if release != nil {
			release()
		}
		c.ctx, c.hedging = ctx, nil
		if err := c.awaitRetry(wait); err != nil {
			c.origin.CountFailure(c.cause)
			return nil, nil, err
		}
	}
}

// sendOnce is what Retries counts as an attempt: send, with its replays and its hedge.
func (c *call) sendOnce() (*http.Response, func(), error) {
	if c.hedgeable() {
		return c.sendHedged()
	}
	resp, err := c.send()
	return resp, nil, err
}

// sendTimed holds sendOnce to AttemptTimeout.
func (c *call) sendTimed() (*http.Response, func(), error) {
	ctx, cancel := context.WithCancelCause(c.ctx)
	c.ctx, c.attemptDue = ctx, time.Now().Add(c.AttemptTimeout)
	timer := time.AfterFunc(c.AttemptTimeout, func() { cancel(message.Abort{Err: errAttemptTimeout}) })
	resp, _, err := c.sendOnce() // The contexts of a hedge end with ctx.
	if late := !timer.Stop(); late && err == nil {
		resp.Body.Close() // The timer is about to cut it.
		c.cause, err = exchange.CauseTimeout, errAttemptTimeout
	}
	if err != nil {
		cancel(nil)
		return nil, nil, err
	}
	return resp, func() { cancel(nil) }, nil
}

// planRetry reports whether a reply or an error is to be followed by a retry, and
// after how long. If not, the reply is left as it was.
func (c *call) planRetry(resp *http.Response, err error, retried int) (wait time.Duration, ok bool) {
	least, ok := c.mayDoBetter(resp, err)
	processed := c.sent > 0
	if !ok || processed && !message.Idempotent(c.req) || !c.body.Rewindable(processed) || c.overBudget {
		return 0, false
	}
	mean := tune.Doubled(firstBackoff, retried, longestBackoff)
	wait = least + mean/2 + rand.N(mean)
	if due := c.due(); !due.IsZero() && time.Until(due) <= wait {
		return 0, false
	}
	return wait, c.origin.Retry() && c.body.Reclaim()
}

// mayDoBetter reports whether another attempt might end otherwise, and for how long
// the server has asked that it wait.
func (c *call) mayDoBetter(resp *http.Response, err error) (after time.Duration, ok bool) {
	if err != nil {
		switch c.cause {
		case exchange.CauseRequest, exchange.CauseCanceled, exchange.CauseHeaderTooLarge, exchange.CauseCertificate:
			return 0, false
		}
		return 0, !errors.Is(err, pool.ErrShed) // A retry would feed the overload.
	}
	heed := c.proxied != nil && c.proxied.HeedRefusals
	switch resp.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		ok = !heed || resp.Header["Retry-After"] == nil
	case http.StatusTooManyRequests:
		ok = !heed
	}
	if !ok {
		return 0, false
	}
	after = message.RetryAfter(resp.Header, time.Now())
	return after, after <= longestRetryAfter
}

// awaitRetry waits, and then readies the request for another address.
func (c *call) awaitRetry(wait time.Duration) error {
	c.recorder.retrying()
	if err := c.pause(wait); err != nil {
		return err
	}
	if err := c.rewind(); err != nil {
		return err
	}
	c.want.Again, c.want.Fresh, c.want.Failed = true, false, c.conn
	if c.addr.IsValid() {
		c.want.Tried = append(c.want.Tried[max(len(c.want.Tried)-maxAttempts, 0):], c.addr)
	}
	if c.proxied != nil {
		c.proxied.Retried++
	}
	return nil
}
