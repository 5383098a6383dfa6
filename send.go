package evenkeel

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h2"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

// send makes attempts until one is answered or no other may follow.
func (c *call) send() (*http.Response, error) {
	var tries tries
	for outcome := exchange.Answered; ; c.want.Again = true {
		if c.trace != nil && c.trace.GetConn != nil && outcome != exchange.Stale {
			c.trace.GetConn(c.origin.Route().FirstHop())
		}
		if c.watched() && outcome != exchange.Stale {
			c.proxied.Watcher.BeginAttempt()
		}
		var lease pool.Lease
		err := c.origin.Acquire(c.ctx, c.want, &lease)
		c.recorder.waited(&lease)
		c.addr = lease.Addr()
		if err != nil {
			c.cause = lease.Cause
			again, err := c.reroute(&tries, err)
			if again {
				outcome = exchange.Stale
				continue
			}
			c.endAttempt(nil, nil)
			if err == errRequestCanceled {
				err = errRequestCanceledWaiting
			}
			return nil, err
		}
		var resp *http.Response
		resp, outcome, err = c.attempt(&lease)
		if outcome != exchange.Stale {
			c.endAttempt(c.conn, resp)
		}
		if outcome == exchange.Answered {
			if !misdirected(&lease, resp) && !c.moveRefused(&lease, resp) || !c.body.Reclaim() {
				return resp, nil
			}
			if err := c.retryOnTCP(&lease, resp); err != nil {
				return nil, err
			}
			continue
		}
		failure := err
		if err := c.prepareRetry(&tries, &lease, outcome, failure); err != nil {
			return nil, err
		}
		if h2.WantsHTTP1(failure) {
			if c.origin.Key().Protocols&exchange.HTTP1 == 0 {
				return nil, failure // No other attempt could succeed.
			}
			c.downgrade()
		}
	}
}

func (c *call) watched() bool { return c.proxied != nil && c.proxied.Watcher != nil }

// endAttempt takes the attempt's conn, or nil if it got none.
func (c *call) endAttempt(conn *pool.Conn, resp *http.Response) {
	if !c.watched() {
		return
	}
	addr := c.addr.Addr()
	if conn != nil {
		addr = conn.RemoteIP()
	}
	c.proxied.Watcher.EndAttempt(proxyctx.Attempt{Addr: addr, HadConn: conn != nil, Response: resp, Cause: c.cause.String()})
}

func (c *call) attempt(lease *pool.Lease) (*http.Response, exchange.Outcome, error) {
	http1 := lease.Conn.Protocol() == exchange.HTTP1
	a := exchange.Attempt{
		Request: c.req, Context: c.ctx, Trace: c.recorder.trace(c.trace),
		Body:   c.openBody(lease, http1),
		Reused: lease.Reused, WasIdle: lease.WasIdle, IdleTime: lease.IdleTime,
		Gzip:  !c.noGzip && message.WantsGzip(c.req, http1),
		Close: c.want.Last, NoSalvage: c.noSalvage || c.DisableSalvage, Nudge: lease.Nudge,
		MillisLeft: c.millisLeft(),
	}
	if c.proxied != nil {
		a.Verbatim = c.proxied.Verbatim
	}
	if route := c.origin.Route(); route.Forwarded() {
		a.Forward, a.ProxyAuthorization = true, dial.ProxyAuthorization(route.Proxy)
	}
	c.guard.watchUpload(a.Body)
	c.hedging.arm(c.origin, lease)

	c.countSent(1)
	resp, outcome, err := lease.Conn.Engine().RoundTrip(a)
	c.conn = lease.Conn
	var ticketRefused bool
	if err != nil {
		c.cause = causeOf(c.ctx, c.body, lease.Conn.Engine(), err)
		outcome, ticketRefused = c.blameTicket(lease, outcome, err)
	}
	if outcome.Unprocessed() {
		c.countSent(-1)
	}
	if hook, ok := err.(message.HookError); ok {
		err = hook.Err
	}

	result := pool.Result{Outcome: outcome, Blameless: c.callersDeadlinePassed()}
	if outcome == exchange.Answered {
		result.Status = resp.StatusCode
		if c.origin.Key().QUIC {
			result.Length, result.AltSvc, result.Age = resp.ContentLength, resp.Header["Alt-Svc"], age(resp.Header)
		}
	} else if c.cause != exchange.CauseRequest {
		timeout, ok := err.(interface{ Timeout() bool })
		result.TimedOut = ok && outcome == exchange.Failed && timeout.Timeout()
		result.GaveUp = result.TimedOut || c.ctx.Err() != nil
		result.Lost = c.ctx.Err() == nil && outcome != exchange.Stale && outcome != exchange.Withdrawn && !ticketRefused
	}
	lease.Report(result)
	c.recorder.attempted(outcome)
	return resp, outcome, err
}

// blameTicket lets a request go on whose conn failed because its session was
// resumed. It returns the attempt's outcome in that light.
func (c *call) blameTicket(lease *pool.Lease, outcome exchange.Outcome, err error) (_ exchange.Outcome, blamed bool) {
	// HTTP/2 withdraws a request if the preface of its new conn cannot be written.
	// An error of the user's own conn says nothing of the server.
	noPreface := outcome == exchange.Withdrawn && c.cause == exchange.CauseReset && dial.HungUp(err)
	connFailed := outcome == exchange.Stale || outcome == exchange.Unsent || outcome == exchange.Unanswered || noPreface
	if !lease.Unproven || !connFailed || !lease.BlameTicket(err) {
		return outcome, false
	}
	lease.Reused = true // As with a stale conn, the next may well do better.
	if noPreface || dial.HandshakeRefused(err) {
		return exchange.Refused, true
	}
	return outcome, true
}

// age is how long a cache has held a reply.
func age(h http.Header) time.Duration {
	value := message.First(h, "Age")
	if value == "" {
		return 0
	}
	seconds, _ := strconv.ParseUint(value, 10, 31) // Too many digits give the largest value.
	return time.Duration(seconds) * time.Second
}

// misdirected reports whether an alternative has declined to answer for the
// origin (RFC 7838, section 6).
func misdirected(lease *pool.Lease, resp *http.Response) bool {
	return resp.StatusCode == http.StatusMisdirectedRequest && lease.Conn.Protocol() == exchange.HTTP3
}

// retryOnTCP discards a reply which says that nothing was done, and prepares
// another attempt.
func (c *call) retryOnTCP(lease *pool.Lease, resp *http.Response) error {
	resp.Body.Close()
	c.countSent(-1)
	if err := c.rewind(); err != nil {
		return err
	}
	c.want.TCP = true
	lease.Retry(true, true)
	c.recorder.retrying()
	return nil
}

// rewind readies a body that has been reclaimed for another attempt.
func (c *call) rewind() error {
	body, err := c.body.Rewind()
	switch {
	case err == nil:
		c.body = body
	case c.ctx.Err() != nil:
		return c.contextError()
	default:
		c.cause = exchange.CauseRequest
	}
	return err
}

// countSent adds one before an attempt, and takes it back if that had no effect.
func (c *call) countSent(n int) {
	c.sent += n
	c.record.countSent(n)
}

const (
	// maxAttempts bounds a request's attempts of all kinds. net/http allows
	// HTTP/2 as many, and HTTP/1.1 any number.
	maxAttempts = 8
	// maxReplays bounds those after which it may have been processed.
	maxReplays = 2
	// Finding a conn dead costs a microsecond, and is no attempt. But after
	// maxStale of them, dialling is the surer way.
	maxStale = 32
	// A server that ends each conn after a few requests turns the rest away.
	// One that has met that maxSharedRefusals times gets a conn to itself.
	maxSharedRefusals = 4
	// firstPause doubles with each refusal in a row after the second.
	firstPause = 5 * time.Millisecond
)

// tries counts what has gone wrong in one call of send.
type tries struct{ attempts, refusals, stale, newFailed, reroutes int }

// prepareRetry returns the request's error, or nil if it is to be sent again.
func (c *call) prepareRetry(t *tries, lease *pool.Lease, outcome exchange.Outcome, failure error) error {
	free := outcome.Unprocessed()
	foundDead := outcome == exchange.Stale && lease.Reused && t.stale < maxStale
	switch {
	case outcome == exchange.Failed || outcome == exchange.Withdrawn:
		return failure
	case c.ctx.Err() != nil:
		return c.contextError()
	case foundDead:
		t.stale++
		c.want.Fresh = t.stale == maxStale
	case outcome == exchange.Refused:
		t.refusals++
		if t.refusals >= maxSharedRefusals && gotGoAway(lease.Conn) {
			c.want.Fresh, c.want.Last = true, true
		}
	case free && !lease.Reused:
		t.newFailed++
		if t.newFailed > 1 {
			return failure // The server accepts conns and drops them.
		}
	case !free:
		// A new conn that fails was not merely stale, so neither would the next be.
		if !lease.Reused || c.replays == maxReplays || !message.Replayable(c.req) {
			return failure
		}
		c.replays++
		c.want.Fresh = c.replays == maxReplays && lease.Conn.Protocol() == exchange.HTTP1
	}
	if !foundDead {
		c.want.Failed = lease.Conn
		c.want.TCP = c.want.TCP || lease.Conn.Protocol() == exchange.HTTP3
		t.attempts++
		if t.attempts == maxAttempts {
			return failure
		}
	}

	body, err := c.body.Rewind()
	switch {
	case errors.Is(err, message.ErrNotRewindable):
		return failure
	case err != nil && c.ctx.Err() != nil:
		return c.contextError()
	case err != nil:
		c.cause = exchange.CauseRequest
		return err
	}
	c.body = body
	if !foundDead && !lease.Retry(free, c.replays <= 1) {
		c.overBudget = true
		return failure
	}
	c.recorder.retrying()
	if outcome == exchange.Refused && t.refusals > 2 {
		// Refused requests are not all to come back together.
		most := firstPause << (t.refusals - 3)
		return c.pause(most/2 + rand.N(most/2))
	}
	return nil
}

func gotGoAway(c *pool.Conn) bool {
	muxed, ok := c.Engine().(exchange.Muxed)
	return ok && muxed.Status().Retired == exchange.GoAway
}

// pause waits for d, unless the request ends first.
func (c *call) pause(d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-c.ctx.Done():
		return c.contextError()
	}
}
