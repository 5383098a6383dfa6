package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
)

// An egress is the proxy that the environment names for an upstream, if any.
type egress struct {
	url *url.URL
	err error
}

func egressFor(to *url.URL) (e egress) {
	e.url, e.err = httpproxy.FromEnvironment().ProxyFunc()(to)
	// An unescaped / ? or # in a password makes its beginning pass for the
	// host, which messages would then show.
	if u := e.url; u != nil && strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return egress{err: errors.New("the proxy's URL is malformed; escape any /, ? or # in its password, as in %2F")}
	}
	return e
}

func (e egress) proxy(*http.Request) (*url.URL, error) { return e.url, e.err }

// readsRequests reports whether a transport would hand the proxy its HTTP/1.1
// requests, and not ask it for a tunnel.
func (e egress) readsRequests(to *url.URL) bool {
	return e.url != nil && to.Scheme == "http" && !dial.IsSOCKS(e.url)
}

// tunnel is a transport's DialContext that goes through the proxy by CONNECT.
func (e egress) tunnel(ctx context.Context, _, addr string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	dialer := dial.Dialer{OnProxyConnectResponse: checkTunnel, MaxResponseHeaderBytes: maxReplyHead}
	dialer.SetTLS(nil, false, false)
	result, _, err := dialer.Dial(ctx, dial.Order{Route: dial.Route{Host: host, Port: port, Proxy: e.url}, Protocols: exchange.HTTP1})
	return result.Conn, err
}

// checkTunnel makes a refused CONNECT a failure to connect that names who refused.
func checkTunnel(_ context.Context, proxy *url.URL, req *http.Request, res *http.Response) error {
	if res.StatusCode == http.StatusOK {
		return nil
	}
	err := fmt.Errorf("the proxy at %s answered CONNECT %s with %d", proxy.Host, req.Host, res.StatusCode)
	return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
}

// DescribeEgress has a line for each upstream and auth service for which the
// environment names a proxy. No line shows that proxy's user or password.
func DescribeEgress(c *config.Config) []string {
	var lines []string
	preserved := map[string]bool{}
	for _, l := range c.Listeners {
		for _, r := range l.Routes {
			for _, name := range r.Upstreams() {
				preserved[name] = preserved[name] || r.PreserveHost
			}
			if r.Auth != nil {
				lines = append(lines, describeEgress("auth service "+r.Auth.URL.Host, config.Upstream{URL: r.Auth.URL}, false))
			}
		}
	}
	for _, u := range c.Upstreams {
		lines = append(lines, describeEgress("upstream "+u.Name, u, preserved[u.Name]))
	}
	slices.Sort(lines)
	return slices.DeleteFunc(slices.Compact(lines), func(line string) bool { return line == "" })
}

func describeEgress(name string, u config.Upstream, preservesHost bool) string {
	e, variable := egressFor(u.URL), strings.ToUpper(u.URL.Scheme)+"_PROXY"
	switch {
	case e == egress{}:
		return ""
	case choosesAddresses(u):
		return fmt.Sprintf("%s is reached directly, not through %s, because it has addresses or health", name, variable)
	case e.err != nil:
		return fmt.Sprintf("%s cannot be reached through %s: %v", name, variable, e.err)
	}
	line := fmt.Sprintf("%s is reached through the proxy %s://%s (%s)", name, e.url.Scheme, e.url.Host, variable)
	if preservesHost && e.readsRequests(u.URL) {
		line += ", which must allow CONNECT for preserve_host"
	}
	return line
}
