package proxy

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/egress"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

var (
	notAllowed      = newFailure(403, "not_allowed", "http_request_denied", "the egress list does not have this scheme, host and port; CONNECT counts as https")
	notProxyRequest = newFailure(403, "not_proxy_request", "http_request_denied", "this port is a forward proxy for HTTP/1.1; name it in HTTP_PROXY or HTTPS_PROXY")
	localAddress    = newFailure(403, "local_address", "destination_ip_prohibited", egress.ErrLocalAddress.Error())
)

// newDestinations makes a rule and a pool for each item of an egress listener's
// list, so that a name under a wildcard never gets a connection that was made
// without the guard. It returns nil for any other listener.
func (p *plan) newDestinations(allow []config.Destination, old *plan) egress.List[*rule] {
	if allow == nil {
		return nil
	}
	list := egress.List[*rule]{}
	for _, d := range allow {
		c := d.Upstream()
		if p.upstreams[c.Name] == nil {
			p.upstreams[c.Name] = upstream.New(c, config.Material{}, nil, old.upstreams[c.Name])
		}
		list[d] = p.newRule(config.Route{Name: d.String(), Upstream: c.Name, PreserveHost: true})
	}
	return list
}

// matchDestination is the end of match on an egress listener. The request's Host is
// its target's, whatever its header said.
func (q *request) matchDestination() *failure {
	r := q.r
	scheme, rest, absolute := strings.Cut(r.Target, "://")
	switch tunnel := r.Method == http.MethodConnect; {
	case r.Major != 1 || !tunnel && (!absolute || scheme == "" || scheme[0] == '/'):
		return notProxyRequest
	case tunnel && r.Length != 0:
		return badFraming
	case tunnel && r.Target != r.Host, !tunnel && !hasAuthority(rest, r.Host):
		return badTarget // It has a user name, say, which may be there to mislead.
	case tunnel:
		scheme = "https"
	}
	d, ok := config.DestinationOf(strings.ToLower(scheme), r.Host)
	if ok {
		q.route, ok = q.listener.destinations.Find(d)
	}
	if !ok {
		return notAllowed
	}
	q.rewritten = q.path
	return nil
}

// hasAuthority reports whether what follows a URL's "://" begins with exactly this authority.
func hasAuthority(rest, authority string) bool {
	after, ok := strings.CutPrefix(rest, authority)
	return ok && (after == "" || after[0] == '/' || after[0] == '?')
}

// connect answers a CONNECT that is allowed.
func (x *exchange) connect() {
	up, ctx := x.route.upstream, x.stream.Scope().Context()
	began := time.Now()
	x.forwarded = true
	back, err := up.Connect(ctx, x.r.Host)
	if e := x.entry; e != nil {
		e.Upstream, e.Attempts, e.ConnectTime = x.route.Upstream, 1, telemetry.Millis(time.Since(began))
	}
	switch {
	case err == nil:
		defer back.Close()
		if x.entry != nil {
			x.entry.UpstreamAddress = back.RemoteAddr().String()
		}
		x.reply.status = http.StatusOK
		x.join(back, nil)
	case errors.Is(err, evenkeel.ErrTooManyPending):
		x.reply.refuse(tooManyPending, time.Second)
	case ctx.Err() != nil:
		x.reply.refuse(callerGone, 0)
	default:
		f := dialFailure(err)
		x.warn(f, err)
		x.reply.refuse(f, 0)
	}
}

// dialFailure is the proxy's answer to an error of a net.Dialer.
func dialFailure(err error) *failure {
	_, lookup := errors.AsType[*net.DNSError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, egress.ErrLocalAddress):
		return localAddress
	case lookup:
		return dnsFailed
	case op != nil && op.Timeout():
		return connectTimeout
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return noDescriptors
	}
	return connectFailed
}
