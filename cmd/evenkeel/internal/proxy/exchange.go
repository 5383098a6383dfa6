package proxy

import (
	"net/http"
	"strconv"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
)

// An exchange is one request's way through the proxy. It decides what is done, and
// its parts do it.
type exchange struct {
	request
	up    sender
	reply replier

	stream    inbound.Stream
	entry     *telemetry.Entry // It is nil unless the request is logged or traced.
	span      *telemetry.Span
	warned    error // It is what the operator was told of the failure, or nil.
	forwarded bool  // The request has got as far as its upstream's guards.
}

// Serve implements inbound.Handler.
func (l *listener) Serve(s inbound.Stream) {
	lane := laneOf(s.Scope())
	x := &lane.exchange
	x.begin(l, s, &lane.kept)
	defer lane.keep(s.Scope())
	defer x.finish()
	switch f := x.match(); {
	case f != nil:
		x.refuseUnrouted(f)
	case x.route.Callers.Identities != nil && !x.route.Callers.Allow(x.conn.CallerNames(x.r.Host)):
		x.reply.refuse(callerNotAllowed, 0)
	case x.r.Method == http.MethodConnect:
		x.connect()
	case x.route.Admission:
		l.server.admission.ServeHTTP((*admissionWriter)(x), anyRequest)
	default:
		x.serve()
	}
}

// begin readies x, which may have served an earlier request.
func (x *exchange) begin(l *listener, s inbound.Stream, k *kept) {
	*x = exchange{}
	x.stream, x.r, x.conn, x.listener = s, s.Request(), s.Conn(), l
	if l.logged || l.server.exporter != nil {
		x.entry = new(telemetry.Entry)
	}
	if l.server.exporter != nil {
		x.span = l.server.exporter.Start(x.r.Header, x.r.Began)
	}
	x.reply.stream, x.reply.request = s, &x.request
	x.up.stream, x.up.request, x.up.kept, x.up.entry, x.up.span = s, &x.request, k, x.entry, x.span
}

// refuseUnrouted answers a request that match has refused.
func (x *exchange) refuseUnrouted(f *failure) {
	if x.r.Fault != 0 {
		x.listener.server.errorLog.Printf("refused a request from %s on %s: %s", x.peer(), x.listener.name, f.reason)
	}
	if x.methods != nil {
		x.reply.header()["Allow"] = x.methods
	}
	x.reply.refuse(f, 0)
}

// anyRequest is what admission control is shown, since it treats all alike.
var anyRequest = new(http.Request)

// admissionWriter is an exchange as admission control sees it. A refusal written to it
// becomes one of ours, with a reason.
type admissionWriter exchange

func admitted(w http.ResponseWriter, _ *http.Request) { (*exchange)(w.(*admissionWriter)).serve() }

func (g *admissionWriter) Header() http.Header         { return g.reply.header() }
func (g *admissionWriter) Write(p []byte) (int, error) { return len(p), nil }
func (g *admissionWriter) WriteHeader(int)             { g.reply.refuse(overloaded, 0) }

// serve takes a request that has a route and has been admitted.
func (x *exchange) serve() {
	x.prepareHeader()
	if x.span != nil {
		x.span.Inject(x.r.Header)
	}
	x.deriveHeaders()
	late := x.route.limitsAfterAuth()
	if !late && !x.withinRouteLimit() {
		return
	}
	if x.route.tooLarge(x.r.Length) {
		x.reply.refuse(largeBody, 0)
		return
	}
	if x.route.Auth != nil {
		if !x.authorize() {
			return
		}
	} else {
		x.editRequest()
	}
	if late && !x.withinRouteLimit() || x.answerItself() || x.lastHop() {
		return
	}
	x.forward()
}

// lastHop obeys Max-Forwards (RFC 9110, 7.6.2), and reports whether it replied.
func (x *exchange) lastHop() bool {
	if x.r.Method != http.MethodOptions && x.r.Method != http.MethodTrace {
		return false
	}
	left, err := strconv.ParseUint(x.r.Header.Get("Max-Forwards"), 10, 63)
	switch {
	case err != nil:
		return false
	case left > 0:
		x.r.Header.Set("Max-Forwards", strconv.FormatUint(left-1, 10))
		return false
	case x.r.Method == http.MethodTrace: // An echo would show credentials to scripts.
		x.reply.header()["Allow"] = usualMethods
		x.reply.refuse(badMethod, 0)
	default:
		x.reply.answer(http.StatusOK, x.reply.header(), "")
	}
	return true
}

// finish runs however the handler ends.
func (x *exchange) finish() {
	x.up.release()
	s := x.listener.server
	if s.metrics == nil && x.entry == nil {
		return
	}
	var name, reason string
	if x.route != nil {
		name = x.route.Name
	}
	if x.reply.failure != nil {
		reason = x.reply.failure.reason
	}
	took := time.Since(x.r.Began)
	if s.metrics != nil {
		x.count(reason, took)
	}
	if s.statsd != nil {
		s.statsd.Count(x.listener.name, name, x.reply.status, reason, took)
	}
	e := x.entry
	if e == nil {
		return
	}
	e.Time, e.Duration = x.r.Began.UTC(), telemetry.Millis(took)
	e.Listener, e.Route, e.Status, e.Reason = x.listener.name, name, x.reply.status, reason
	e.Method, e.Host, e.Path, e.Protocol = x.r.Method, x.r.Host, x.path, x.r.Proto
	e.BytesIn, e.BytesOut, e.TraceID = x.up.received, x.reply.sent, telemetry.TraceID(x.r.Header)
	e.Caller = x.conn.Caller()
	if x.conn.Peer.IsValid() {
		e.Peer = x.peer()
	}
	if x.span != nil {
		x.span.End(e, x.scheme()[0])
	}
	if x.listener.logged {
		x.logHeaders(e)
		s.accessLog.Add(e)
	}
}
