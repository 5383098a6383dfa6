package upstream

import (
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// An egress is the proxy that the environment names for an upstream, if any.
type egress struct {
	url *url.URL
	err error
}

func egressFor(to *url.URL) (e egress) {
	e.url, e.err = httpproxy.FromEnvironment().ProxyFunc()(to)
	return e
}

func (e egress) proxy(*http.Request) (*url.URL, error) { return e.url, e.err }

// readsRequests reports whether the proxy is handed requests, and not a tunnel.
func (e egress) readsRequests(to *url.URL) bool {
	return e.url != nil && to.Scheme == "http" && !strings.HasPrefix(e.url.Scheme, "socks")
}

// Target returns a URL that makes the transport send path and query byte for
// byte. The query has its "?", and host is the request's Host.
func (u *Upstream) Target(kind Kind, host, path, query string) url.URL {
	to := u.Config.URL
	target := url.URL{Scheme: to.Scheme, Host: to.Host, Opaque: path}
	if query != "" {
		target.RawQuery, target.ForceQuery = query[1:], true
	}
	protocols := u.Client.byKind[kind].Protocols
	switch {
	case u.Client.egress.readsRequests(to) && (protocols == nil || protocols.HTTP1()):
		// The egress proxy connects to the host named here, so that must
		// never be the caller's choice.
		target.Opaque = "//" + to.Host + strings.TrimPrefix(path, "*")
	case strings.HasPrefix(path, "//"): // an Opaque that begins so is taken for a host
		target.Opaque, target.RawPath = "", path
		target.Path, _ = url.PathUnescape(path) // if it fails, the paths differ below
		if target.EscapedPath() != path {
			target.Opaque = "//" + host + path
		}
	}
	return target
}
