package proxy

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/egress"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	exchanges "evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

// defaultTimeout is nginx's. It does not apply to gRPC, whose calls carry
// deadlines of their own and may rightly say nothing for hours.
const defaultTimeout = time.Minute

// A sender takes a request to its upstream, as far as the head of the reply.
type sender struct {
	stream  inbound.Stream
	request *request
	kept    *kept
	entry   *telemetry.Entry // It is nil unless the request is logged or traced.
	span    *telemetry.Span

	out      http.Request
	url      url.URL
	verbatim exchanges.Verbatim
	timer    upstreamTimer
	body     *requestBody // It is nil unless the body is streamed.
	buffered []byte       // It holds the body if that is not streamed.
	received int64        // So many bytes have come from the caller.

	addr netip.AddrPort // The last attempt went there, unless it is zero.
	err  error          // It is the error of the last attempt.
	// warning, unless nil, is what the operator is to be told of the failure.
	warning error
}

// send returns the upstream's reply, or why there is none.
func (s *sender) send(now, callersDue time.Time, p *passage) (last *http.Response, _ *failure) {
	q, up := s.request, s.request.route.upstream
	if q.upgrade != nil {
		q.r.Header["Connection"], q.r.Header["Upgrade"] = valueUpgrade, q.upgrade
	}
	s.out = http.Request{Method: q.r.Method, URL: &s.url, Host: q.upstreamHost(), Header: q.r.Header}
	call := up.Client.Begin(q.conn, q.r, &s.out, q.kind)
	defer func() { call.End(last) }()
	s.url = call.Target(q.rewritten, q.query)
	if f := s.prepareBody(); f != nil {
		return nil, f
	}
	if s.body != nil {
		now = time.Now() // The body may have been waited for.
	}
	s.verbatim.Request, s.verbatim.Eager, s.verbatim.Spare = q.r.Spelling, !q.r.Expects, s.kept.replyHeader
	s.kept.context.Request = proxyctx.Request{
		Retries: q.route.retries, HeedRefusals: true, Affinity: q.affinityKey(), SendDeadline: up.Config.SendDeadline,
		Stranger: up.NewCaller(q.conn.ID), Verbatim: &s.verbatim, Trace: &s.kept.trace,
		Avoid: p.avoid(), MaxUsable: p.maxUsable(),
	}
	if s.span != nil || q.listener.zones != nil {
		s.kept.context.Watcher = (*attemptWatcher)(s)
	}
	up.LimitPending(&s.kept.context.Request)
	s.limitWait(now, callersDue)

	var ctx context.Context = &s.kept.context
	var record *evenkeel.Record
	if s.entry != nil {
		record = new(evenkeel.Record)
		ctx = evenkeel.WithRecord(ctx, record)
	}
	s.out = *s.out.WithContext(ctx)
	res, err := call.RoundTrip(&s.out)
	s.addr = call.Addr(s.kept.context.Addr)
	if record != nil {
		s.recordAttempt(record.Summary())
	}
	return s.finishSend(ctx, res, err)
}

// limitWait starts the timer, and tells the transport what it needs of that.
func (s *sender) limitWait(now, callersDue time.Time) {
	route := s.request.route
	limit, attempt := max(route.timeout, 0), route.attemptTimeout
	if route.timeout == 0 && s.request.kind != upstream.GRPC {
		limit = defaultTimeout
	}
	from := now
	if streamed := s.body != nil && s.buffered == nil; streamed {
		// The time that an upload takes is its caller's, so only the caller's own
		// deadline is known ahead. Once it has begun, there is no other attempt.
		if attempt > 0 && (limit == 0 || attempt < limit) {
			limit = attempt
		}
		from, attempt = time.Time{}, 0
	}
	s.timer.start(s.stream.Scope(), now, limit, callersDue)
	s.kept.context.AttemptTimeout = attempt
	s.kept.context.Due, s.kept.context.CallersDue = s.timer.due(from)
}

// finishSend stops the timers, and attributes an error to the caller or the upstream.
func (s *sender) finishSend(ctx context.Context, res *http.Response, err error) (*http.Response, *failure) {
	s.timer.stop()
	s.err = err
	cause := context.Cause(ctx)
	expired := cause == upstreamTimeout || cause == deadlinePassed
	var senderFault *failure
	if s.body != nil {
		senderFault = s.body.stopTiming()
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
	case s.request.kind == upstream.GRPC && cancelledByUpstream(err):
		return nil, upstreamCancelled
	case errors.Is(err, egress.ErrLocalAddress):
		f = localAddress
	default:
		f = failureFor(evenkeel.Cause(s.kept.context.Cause))
	}
	s.warning = err
	return nil, f
}

// recordAttempt adds what the transport recorded to the entry.
func (s *sender) recordAttempt(a evenkeel.Summary) {
	if e := s.entry; e != nil {
		e.Upstream, e.UpstreamAddress, e.UpstreamProtocol = s.request.route.Upstream, upstream.ShowAddr(a.Addr), a.Protocol
		e.Attempts += max(a.Attempts, 1)
		e.QueueTime += telemetry.Millis(a.Queued)
		e.ConnectTime += telemetry.Millis(a.DNS + a.Connect + a.TLS)
		e.UpstreamTime += telemetry.Millis(a.Sending + a.Waiting)
	}
}

// release ends the use of the stream.
func (s *sender) release() {
	s.timer.stop()
	if s.body != nil {
		s.received += s.body.release()
	}
}
