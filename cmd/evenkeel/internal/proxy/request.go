package proxy

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/internal/deadline"
)

// maxPath bounds the work of normalising. The query is bounded by the head.
const maxPath = 8 << 10

// A request is what the proxy makes of a caller's head: its route, and the path and
// header to send. It does no I/O.
type request struct {
	r        *inbound.Request // It is the stream's, and so is not to be used once that has ended.
	conn     *inbound.Conn
	listener *listener
	route    *rule    // It is nil unless match has found one.
	methods  []string // It is the value of Allow, if match has refused the method.

	path, query string // They are as on the wire, and query includes its "?".
	rewritten   string // This is the path that is sent upstream.
	host        [1]string
	kind        upstream.Kind
	upgrade     []string
	options     []string // These are the values of the caller's Connection.
	// asClient is set when the proxy makes a local program's call over TLS, or is an
	// egress. The upstream is then told nothing of the hop before the proxy.
	asClient  bool
	edited    bool   // The header is as it goes upstream.
	bodyTaken bool   // The body is being sent upstream.
	facts     *facts // It is nil until one is needed.
}

// match finds the route and the path to send.
func (q *request) match() *failure {
	r := q.r
	target := r.Target
	whole := target == "*" && r.Method == http.MethodOptions
	if whole {
		target = "/"
	} else if !strings.HasPrefix(target, "/") {
		target = originForm(target)
	}
	q.path = target
	if i := strings.IndexByte(target, '?'); i >= 0 {
		q.path, q.query = target[:i], target[i:]
	}
	long := len(q.path) > maxPath
	q.path = q.path[:min(len(q.path), maxPath)]
	switch {
	case r.Fault != 0:
		return faults[r.Fault]
	case r.Method == http.MethodConnect && q.listener.destinations != nil:
		return q.matchDestination()
	case r.Method == http.MethodConnect:
		q.methods = usualMethods
		return badMethod
	case long:
		return longPath
	case target == "" || strings.IndexByte(target, '#') >= 0:
		return badTarget
	case countPasses(r.Header) >= maxPasses:
		return looped
	case q.conn.Misdirected(r.Host):
		return misdirected
	case q.listener.destinations != nil:
		return q.matchDestination()
	}

	switch index := q.listener.table.Match(r.Method, r.Host, q.path, q.routedHeader()); index {
	case route.Ambiguous:
		return ambiguousPath
	case route.NotFound:
		if methods := q.listener.table.Methods(r.Host, q.path, r.Header); methods != nil {
			q.methods = []string{strings.Join(methods, ", ")}
			return badMethod
		}
		return noRoute
	default:
		q.route = q.listener.rules[index].choose()
	}
	q.rewritten = q.path
	if whole {
		q.rewritten = "*"
	} else if q.route.rewriter != nil {
		var ok bool
		q.rewritten, ok = q.route.rewriter.Rewrite(q.path)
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

// routedHeader is what match_headers sees, which is nothing that only a trusted peer may say.
func (q *request) routedHeader() http.Header {
	if q.listener.matchesHeaders && !q.listener.trusts(q.conn.Peer) {
		maps.DeleteFunc(q.r.Header, func(name string, _ []string) bool { return forwarding(name) })
	}
	return q.r.Header
}

func (q *request) upstreamHost() string {
	if q.route.PreserveHost && q.r.Host != "" {
		return q.r.Host
	}
	return q.route.upstream.Config.URL.Host
}

// peer is the caller's address as text.
func (q *request) peer() string {
	if q.conn.PeerText == nil {
		return "a Unix socket"
	}
	return q.conn.PeerText[0]
}

// callersDue is when the caller will stop waiting, or zero if that is not to be heeded.
func (q *request) callersDue() time.Time {
	if q.route.upstream.Config.SendDeadline {
		if left, ok := deadline.Timeout(q.r.Header); ok {
			return q.r.Began.Add(left)
		}
	}
	return time.Time{}
}

// smallBody reports whether a body that fits in memory is on its way.
func (q *request) smallBody() bool {
	return q.r.Length > 0 && q.r.Length <= maxBuffered && !q.r.Expects
}
