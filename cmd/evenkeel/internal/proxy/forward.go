package proxy

import (
	"net/http"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

// forward sends the request upstream and relays the reply.
func (x *exchange) forward() {
	res, f, wait := x.guardedSend()
	if x.kind == upstream.GRPC && (f == upstreamClosed || f == upstreamCancelled || f == deadlinePassed) {
		x.reply.endCall(f, x.up.err)
		return
	}
	if f != nil {
		x.reply.refuse(f, wait)
		return
	}
	defer res.Body.Close()
	if res.ProtoMajor == 1 {
		x.up.kept.replyHeader = res.Header
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		x.tunnel(res)
		return
	}
	x.relay(res)
	if res.StatusCode < http.StatusMultipleChoices && x.reply.failure == nil {
		x.up.finishUpload(x.reply.continued) // No 1xx can follow the reply, so this needs no lock.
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

	res, f = x.up.send(now, callersDue, &p)
	if x.up.warning != nil {
		x.warn(f, x.up.warning)
	}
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

func unavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}
