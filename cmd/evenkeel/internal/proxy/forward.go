package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/egress"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/internal/deadline"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

// defaultTimeout is nginx's. It does not apply to gRPC, whose calls carry
// deadlines of their own and may rightly say nothing for hours.
const defaultTimeout = time.Minute

// forward sends the request upstream and relays the reply.
func (x *exchange) forward() {
	res, f, wait := x.guardedSend()
	if x.kind == upstream.GRPC && (f == upstreamClosed || f == upstreamCancelled || f == deadlinePassed) {
		x.endCall(f)
		return
	}
	if f != nil {
		x.refuse(f, wait)
		return
	}
	defer res.Body.Close()
	if res.ProtoMajor == 1 {
		x.lane.replyHeader = res.Header
	}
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
	callersDue := x.callersDue()
	if !callersDue.IsZero() && !now.Before(callersDue) {
		return nil, deadlinePassed, 0
	}
	x.forwarded = true
	if !up.Available() {
		return nil, noneHealthy, time.Second
	}
	p := passage{breakers: [...]*policy.Breaker{x.route.guards.Breaker, up.Guards.Breaker}}
	defer func() { x.leave(&p, res, f) }()
	if wait, ok := p.enter(now); !ok {
		x.forwarded = p.passed > 0
		return nil, breakerOpen, wait
	}
	if wait, ok := x.allow(up.Guards.Limit, now); !ok {
		return nil, rateLimited, wait
	}

	res, f = x.send(now, callersDue, &p)
	switch {
	case f == tooManyPending:
		wait = time.Second
	case f == nil && res.StatusCode != http.StatusInternalServerError && !unavailable(res.StatusCode):
		p.outcome = policy.Success
	case !callersDue.IsZero() && !time.Now().Before(callersDue): // Otherwise any caller could open the breaker.
	case f == nil || f.status >= 500:
		p.outcome = policy.Failure
	}
	return res, f, wait
}

// callersDue is when the caller will stop waiting, or zero if that is not to be heeded.
func (x *exchange) callersDue() time.Time {
	if x.route.upstream.Config.SendDeadline {
		if left, ok := deadline.Timeout(x.r.Header); ok {
			return x.r.Began.Add(left)
		}
	}
	return time.Time{}
}

func unavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// send returns the upstream's reply, or why there is none.
func (x *exchange) send(now, callersDue time.Time, p *passage) (last *http.Response, _ *failure) {
	up := x.route.upstream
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
	x.verbatim.Request, x.verbatim.Eager, x.verbatim.Spare = x.r.Spelling, !x.r.Expects, x.lane.replyHeader
	x.lane.context.Request = proxyctx.Request{
		Retries: x.route.retries, HeedRefusals: true, Affinity: x.affinityKey(), SendDeadline: up.Config.SendDeadline,
		Stranger: up.NewCaller(x.conn.ID), Verbatim: &x.verbatim, Trace: &x.lane.trace,
		Avoid: p.avoid(), MaxUsable: p.maxUsable(),
	}
	if x.span != nil || x.listener.zones != nil {
		x.lane.context.Watcher = (*attemptWatcher)(x)
	}
	up.LimitPending(&x.lane.context.Request)
	x.limitWait(now, callersDue)

	var ctx context.Context = &x.lane.context
	var record *evenkeel.Record
	if x.entry != nil {
		record = new(evenkeel.Record)
		ctx = evenkeel.WithRecord(ctx, record)
	}
	x.out = *x.out.WithContext(ctx)
	res, err := call.RoundTrip(&x.out)
	x.addr = call.Addr(x.lane.context.Addr)
	if record != nil {
		x.recordAttempt(record.Summary())
	}
	return x.finishSend(ctx, res, err)
}

// limitWait starts the timer, and tells the transport what it needs of that.
func (x *exchange) limitWait(now, callersDue time.Time) {
	limit, attempt := max(x.route.timeout, 0), x.route.attemptTimeout
	if x.route.timeout == 0 && x.kind != upstream.GRPC {
		limit = defaultTimeout
	}
	from := now
	if streamed := x.body != nil && x.buffered == nil; streamed {
		// The time that an upload takes is its caller's, so only the caller's own
		// deadline is known ahead. Once it has begun, there is no other attempt.
		if attempt > 0 && (limit == 0 || attempt < limit) {
			limit = attempt
		}
		from, attempt = time.Time{}, 0
	}
	x.upstreamTimer.start(x.stream.Scope(), now, limit, callersDue)
	x.lane.context.AttemptTimeout = attempt
	x.lane.context.Due, x.lane.context.CallersDue = x.upstreamTimer.due(from)
}

// finishSend stops the timers, and attributes an error to the caller or the upstream.
func (x *exchange) finishSend(ctx context.Context, res *http.Response, err error) (*http.Response, *failure) {
	x.upstreamTimer.stop()
	x.upstreamErr = err
	cause := context.Cause(ctx)
	expired := cause == upstreamTimeout || cause == deadlinePassed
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
	case cause == deadlinePassed:
		return nil, deadlinePassed
	case expired:
		err = errors.New("no reply within the timeout")
	case ctx.Err() != nil:
		return nil, callerGone
	case x.kind == upstream.GRPC && cancelledByUpstream(err):
		return nil, upstreamCancelled
	case errors.Is(err, egress.ErrLocalAddress):
		f = localAddress
	default:
		f = failureFor(evenkeel.Cause(x.lane.context.Cause))
	}
	x.warn(f, err)
	return nil, f
}
