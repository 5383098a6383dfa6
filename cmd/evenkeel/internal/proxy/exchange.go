package proxy

import (
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	exchanges "evenkeel.example/evenkeel/internal/exchange"
)

// maxPath bounds the work of normalising. The query is bounded by the head.
const maxPath = 8 << 10

// An exchange is one request's way through the proxy. It holds what is sent
// upstream too, so that all of it is one allocation.
type exchange struct {
	stream   inbound.Stream
	r        *inbound.Request // It is the stream's, and so is not to be used after finish.
	conn     *inbound.Conn
	listener *listener
	route    *rule

	path, query string // They are as on the wire, and query includes its "?".
	rewritten   string // This is the path that is sent upstream.
	host        [1]string
	kind        upstream.Kind
	upgrade     []string
	options     []string // These are the values of the caller's Connection.
	// asClient is set when the proxy makes a local program's call over TLS, or is an
	// egress. The upstream is then told nothing of the hop before the proxy.
	asClient bool
	edited   bool   // The header is as it goes upstream.
	facts    *facts // It is nil until one is needed.

	out           http.Request
	url           url.URL
	lane          *lane
	verbatim      exchanges.Verbatim
	upstreamErr   error          // It is the error of the last attempt.
	addr          netip.AddrPort // The last attempt went there, unless it is zero.
	upstreamTimer upstreamTimer
	body          *requestBody // It is nil unless the body is streamed.
	buffered      []byte       // It holds the body if that is not streamed.

	// mu orders interim replies, which the transport's goroutines may write,
	// before the final one.
	mu                  sync.Mutex
	continued, replying bool

	ownHeader http.Header // Unless nil, it has fields for an answer of the proxy's own.
	status    int
	failure   *failure
	warned    error // It is what the operator was told of the failure, or nil.
	forwarded bool  // The request has got as far as its upstream's guards.
	sent      int64
	received  int64
	entry     *telemetry.Entry // It is nil unless the request is logged or traced.
	span      *telemetry.Span
}

// Serve implements inbound.Handler.
func (l *listener) Serve(s inbound.Stream) {
	lane := laneOf(s.Scope())
	x := &lane.exchange
	*x = exchange{stream: s, r: s.Request(), conn: s.Conn(), listener: l, lane: lane}
	if l.logged || l.server.exporter != nil {
		x.entry = new(telemetry.Entry)
	}
	if l.server.exporter != nil {
		x.span = l.server.exporter.Start(x.r.Header, x.r.Began)
	}
	defer x.finish()
	switch f := x.match(); {
	case f != nil:
		x.refuse(f, 0)
	case x.route.Callers.Identities != nil && !x.route.Callers.Allow(x.conn.CallerNames(x.r.Host)):
		x.refuse(callerNotAllowed, 0)
	case x.r.Method == http.MethodConnect:
		x.connect()
	case x.route.Admission:
		l.server.admission.ServeHTTP((*admissionWriter)(x), anyRequest)
	default:
		x.serve()
	}
}

// anyRequest is what admission control is shown, since it treats all alike.
var anyRequest = new(http.Request)

// admissionWriter is an exchange as admission control sees it. A refusal written to it
// becomes one of ours, with a reason.
type admissionWriter exchange

func admitted(w http.ResponseWriter, _ *http.Request) { (*exchange)(w.(*admissionWriter)).serve() }

func (g *admissionWriter) Header() http.Header         { return (*exchange)(g).header() }
func (g *admissionWriter) Write(p []byte) (int, error) { return len(p), nil }
func (g *admissionWriter) WriteHeader(int)             { (*exchange)(g).refuse(overloaded, 0) }

// match finds the route and the path to send.
func (x *exchange) match() *failure {
	r := x.r
	target := r.Target
	whole := target == "*" && r.Method == http.MethodOptions
	if whole {
		target = "/"
	} else if !strings.HasPrefix(target, "/") {
		target = originForm(target)
	}
	x.path = target
	if i := strings.IndexByte(target, '?'); i >= 0 {
		x.path, x.query = target[:i], target[i:]
	}
	long := len(x.path) > maxPath
	x.path = x.path[:min(len(x.path), maxPath)]
	switch {
	case r.Fault != 0:
		f := faults[r.Fault]
		x.listener.server.errorLog.Printf("refused a request from %s on %s: %s", x.peer(), x.listener.name, f.reason)
		return f
	case r.Method == http.MethodConnect && x.listener.destinations != nil:
		return x.matchDestination()
	case r.Method == http.MethodConnect:
		x.header()["Allow"] = usualMethods
		return badMethod
	case long:
		return longPath
	case target == "" || strings.IndexByte(target, '#') >= 0:
		return badTarget
	case countPasses(r.Header) >= maxPasses:
		return looped
	case x.conn.Misdirected(r.Host):
		return misdirected
	case x.listener.destinations != nil:
		return x.matchDestination()
	}

	switch index := x.listener.table.Match(r.Method, r.Host, x.path, x.routedHeader()); index {
	case route.Ambiguous:
		return ambiguousPath
	case route.NotFound:
		if methods := x.listener.table.Methods(r.Host, x.path, r.Header); methods != nil {
			x.header().Set("Allow", strings.Join(methods, ", "))
			return badMethod
		}
		return noRoute
	default:
		x.route = x.listener.rules[index].choose()
	}
	x.rewritten = x.path
	if whole {
		x.rewritten = "*"
	} else if x.route.rewriter != nil {
		var ok bool
		x.rewritten, ok = x.route.rewriter.Rewrite(x.path)
		if !ok {
			return ambiguousPath
		}
	}
	return nil
}

// originForm is the path and query of a target in absolute form, or empty. The
// host in it picks a route like any Host header. Only an egress listener dials it.
func originForm(target string) string {
	u, err := url.ParseRequestURI(target)
	_, rest, ok := strings.Cut(target, "://")
	if err != nil || !ok || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	i := strings.IndexAny(rest, "/?")
	if i < 0 {
		return "/"
	}
	if rest[i] == '?' {
		return "/" + rest[i:]
	}
	return rest[i:]
}

func (x *exchange) upstreamHost() string {
	if x.route.PreserveHost && x.r.Host != "" {
		return x.r.Host
	}
	return x.route.upstream.Config.URL.Host
}

// serve takes a request that has a route and has been admitted.
func (x *exchange) serve() {
	x.prepareHeader()
	x.deriveHeaders()
	late := x.route.limitsAfterAuth()
	if !late && !x.withinRouteLimit() {
		return
	}
	if x.route.tooLarge(x.r.Length) {
		x.refuse(largeBody, 0)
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
		x.header()["Allow"] = usualMethods
		x.refuse(badMethod, 0)
	default:
		x.answer(http.StatusOK, x.header(), "")
	}
	return true
}

// finish runs however the handler ends.
func (x *exchange) finish() {
	x.upstreamTimer.stop()
	if x.body != nil {
		x.received += x.body.release()
	}
	x.lane.keep(x.stream.Scope())
	s := x.listener.server
	if s.metrics == nil && x.entry == nil {
		return
	}
	var name, reason string
	if x.route != nil {
		name = x.route.Name
	}
	if x.failure != nil {
		reason = x.failure.reason
	}
	took := time.Since(x.r.Began)
	if s.metrics != nil {
		x.count(reason, took)
	}
	if s.statsd != nil {
		s.statsd.Count(x.listener.name, name, x.status, reason, took)
	}
	e := x.entry
	if e == nil {
		return
	}
	e.Time, e.Duration = x.r.Began.UTC(), telemetry.Millis(took)
	e.Listener, e.Route, e.Status, e.Reason = x.listener.name, name, x.status, reason
	e.Method, e.Host, e.Path, e.Protocol = x.r.Method, x.r.Host, x.path, x.r.Proto
	e.BytesIn, e.BytesOut, e.TraceID = x.received, x.sent, telemetry.TraceID(x.r.Header)
	e.Caller = x.conn.Caller()
	if x.conn.Peer.IsValid() {
		e.Peer = x.peer()
	}
	if x.span != nil {
		x.span.End(e, x.scheme()[0])
	}
	if x.listener.logged {
		x.logHeaders()
		s.accessLog.Add(e)
	}
}

// peer is the caller's address as text.
func (x *exchange) peer() string {
	if x.conn.PeerText == nil {
		return "a Unix socket"
	}
	return x.conn.PeerText[0]
}

// recordAttempt adds what the transport recorded to the entry.
func (x *exchange) recordAttempt(s evenkeel.Summary) {
	if e := x.entry; e != nil {
		e.Upstream, e.UpstreamAddress, e.UpstreamProtocol = x.route.Upstream, upstream.ShowAddr(s.Addr), s.Protocol
		e.Attempts += max(s.Attempts, 1)
		e.QueueTime += telemetry.Millis(s.Queued)
		e.ConnectTime += telemetry.Millis(s.DNS + s.Connect + s.TLS)
		e.UpstreamTime += telemetry.Millis(s.Sending + s.Waiting)
	}
}
