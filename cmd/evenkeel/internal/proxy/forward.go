package proxy

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/egress"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

const (
	// defaultTimeout is nginx's. It does not apply to gRPC, whose calls carry
	// deadlines of their own and may rightly say nothing for hours.
	defaultTimeout = time.Minute
	// retryPause is the mean wait before the first retry. It doubles thrice.
	retryPause = 10 * time.Millisecond
)

// forward sends the request upstream and relays the reply.
func (x *exchange) forward() {
	res, f, wait := x.guardedSend()
	if x.kind == upstream.GRPC && (f == upstreamClosed || f == upstreamCancelled) {
		x.endCall(f)
		return
	}
	if f != nil {
		x.refuse(f, wait)
		return
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusSwitchingProtocols {
		x.tunnel(res)
	} else {
		x.relay(res)
	}
}

// guardedSend is send, if the guards allow it, and tells them how it went.
func (x *exchange) guardedSend() (res *http.Response, f *failure, wait time.Duration) {
	up, now := x.route.upstream, x.r.Began
	if x.route.Auth != nil {
		now = time.Now()
	}
	if !up.Available() {
		return nil, noneHealthy, time.Second
	}
	breakers := [...]*policy.Breaker{x.route.guards.Breaker, up.Guards.Breaker}
	var tickets [len(breakers)]policy.Ticket
	allowed, outcome := 0, policy.Unknown
	defer func() {
		for i, b := range breakers[:allowed] {
			if b != nil {
				b.Report(time.Now(), tickets[i], outcome)
			}
		}
	}()
	for i, b := range breakers {
		var ok bool
		tickets[i], wait, ok = b.Allow(now)
		if !ok {
			return nil, breakerOpen, wait
		}
		allowed++
	}
	if wait, ok := up.Guards.Limit.Allow(now); !ok {
		return nil, rateLimited, wait
	}
	if !up.Enter() {
		return nil, tooManyPending, time.Second
	}
	defer up.Leave()

	res, f = x.send(now)
	switch {
	case f == nil && res.StatusCode != http.StatusInternalServerError && !unavailable(res.StatusCode):
		outcome = policy.Success
	case f == nil || f.status >= 500:
		outcome = policy.Failure
	}
	return res, f, 0
}

func unavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// send makes the attempts, and returns the last reply or why there is none.
func (x *exchange) send(now time.Time) (last *http.Response, _ *failure) {
	up := x.route.upstream
	scope := x.stream.Scope()
	if x.upgrade != nil {
		x.r.Header["Connection"], x.r.Header["Upgrade"] = valueUpgrade, x.upgrade
	}
	x.out = http.Request{Method: x.r.Method, URL: &x.url, Host: x.upstreamHost(), Header: x.r.Header}
	call := up.Client.Begin(x.conn, x.r, &x.out, x.kind)
	defer func() { call.End(last) }()
	x.url = call.Target(x.rewritten, x.query)
	if f := x.prepareBody(); f != nil {
		return nil, f
	}
	if x.body != nil {
		now = time.Now() // The body may have been waited for.
	}
	if timeout := x.route.timeout; timeout > 0 {
		x.upstreamTimer.start(scope, now, timeout)
	} else if timeout == 0 && x.kind != upstream.GRPC {
		x.upstreamTimer.start(scope, now, defaultTimeout)
	}
	x.trace.Got1xxResponse = x.interim
	x.context.Context = httptrace.WithClientTrace(scope.Context(), &x.trace)
	x.context.Stranger = up.NewCaller(x.conn.ID)
	x.verbatim.Request, x.context.Verbatim = x.r.Spelling, &x.verbatim
	ctx := &x.context
	up.Budget.Earn()

	for attempt, req := 0, &x.out; ; attempt++ {
		res, summary, err := x.attempt(ctx, call, req)
		again := attempt < x.route.retries && ctx.Err() == nil && x.worthRetry(res, summary.Delivery)
		intact := x.buffered != nil || x.body == nil || x.body.unread()
		again = again && intact && up.Budget.Spend()
		if again {
			req, again = x.nextRequest(req)
		}
		if !again {
			return x.finishSend(ctx, res, err)
		}
		if res != nil {
			res.Body.Close()
		}
		mean := retryPause << min(attempt, 3)
		select {
		case <-time.After(mean/2 + rand.N(mean)):
		case <-ctx.Done():
			return x.finishSend(ctx, nil, ctx.Err())
		}
	}
}

// attempt is one call of the transport, which may itself try several connections.
func (x *exchange) attempt(ctx context.Context, call upstream.Call, req *http.Request) (*http.Response, evenkeel.Summary, error) {
	var record *evenkeel.Record
	if x.entry != nil || x.route.retries > 0 {
		record = new(evenkeel.Record)
		ctx = evenkeel.WithRecord(ctx, record)
	}
	*req = *req.WithContext(ctx)
	res, err := call.RoundTrip(req)
	var summary evenkeel.Summary
	if record != nil {
		summary = record.Summary()
		x.recordAttempt(summary)
	}
	return res, summary, err
}

// worthRetry reports whether another attempt is safe and may do better. An
// upstream that sends Retry-After has asked for the opposite.
func (x *exchange) worthRetry(res *http.Response, delivery evenkeel.Delivery) bool {
	if res == nil && delivery == evenkeel.NotProcessed {
		return true
	}
	if res != nil && (!unavailable(res.StatusCode) || res.Header["Retry-After"] != nil) {
		return false
	}
	switch x.r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return x.r.Header["Idempotency-Key"] != nil || x.r.Header["X-Idempotency-Key"] != nil
}

// nextRequest returns a request for the next attempt, if the body allows one.
func (x *exchange) nextRequest(last *http.Request) (*http.Request, bool) {
	next := *last
	if x.buffered != nil {
		next.Body, _ = x.reopen()
	} else if x.body != nil {
		next.Body = x.body.open()
		if next.Body == nil {
			return last, false
		}
	}
	return &next, true
}

// finishSend stops the timers, and attributes an error to the caller or the upstream.
func (x *exchange) finishSend(ctx context.Context, res *http.Response, err error) (*http.Response, *failure) {
	x.upstreamTimer.stop()
	x.upstreamErr = err
	expired := context.Cause(ctx) == upstreamTimeout
	var senderFault *failure
	if x.body != nil {
		senderFault = x.body.stopTiming()
	}
	if err == nil && !expired {
		return res, nil
	}
	if err == nil {
		res.Body.Close()
	}
	f := upstreamTimeout
	switch {
	case senderFault != nil:
		return nil, senderFault
	case expired:
		err = errors.New("no reply within the timeout")
	case ctx.Err() != nil:
		return nil, callerGone
	case x.kind == upstream.GRPC && cancelledByUpstream(err):
		return nil, upstreamCancelled
	case errors.Is(err, egress.ErrLocalAddress):
		f = localAddress
	default:
		f = failureFor(evenkeel.Cause(x.context.Cause))
	}
	x.warn(f, err)
	return nil, f
}

// warn gives the operator the error that the caller is not shown.
func (x *exchange) warn(f *failure, err error) {
	x.route.warnings.Do(func() {
		x.listener.server.log.Warn("request failed", "route", x.route.Name, "upstream", x.route.Upstream, "reason", f.reason, "error", err)
	})
}
