package upstream

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// A Call carries one request, and its retries, to a service.
type Call struct {
	client    *Client
	transport *evenkeel.Transport
	host      string // It is the host of the request's URL.
	forwarded bool   // An egress proxy reads the request.
	login     *login // It is nil if the transport is shared.
}

// Begin chooses the transport for out, which needs only its Host and Header so
// far, and which is sent on behalf of in. The caller must End the call.
func (c *Client) Begin(caller Caller, in *inbound.Request, out *http.Request, kind Kind) Call {
	if d := c.discovery; d != nil {
		d.calls.Add(1)
		d.used.Store(true)
	}
	protocol := c.protocolFor(kind)
	if l := c.takeLogin(caller, in, out.Header, protocol); l != nil {
		return Call{client: c, transport: l.transport, host: c.hostFor(out.Host), login: l}
	}
	call := Call{client: c, transport: c.byKind[kind], host: c.hostFor(out.Host)}
	if c.tunnelled != nil && protocol == config.HTTP1 {
		// An egress proxy that reads a request sets Host by its target.
		call.forwarded = out.Host == c.config.URL.Host
		if !call.forwarded {
			call.transport = c.tunnelled
		}
	}
	return call
}

// protocolFor is the protocol for a kind of request, where none is negotiated.
func (c *Client) protocolFor(kind Kind) config.Protocol {
	if kind != Upgrade && c.config.Protocol == config.HTTP2 || kind == GRPC && c.config.Protocol == config.Auto {
		return config.HTTP2
	}
	return config.HTTP1
}

// Target returns a URL with which a verbatim request has path and query byte for
// byte. The query has its "?".
func (c Call) Target(path, query string) url.URL {
	target := url.URL{Scheme: c.client.config.URL.Scheme, Host: c.host, Opaque: path}
	if query != "" {
		target.RawQuery, target.ForceQuery = query[1:], true
	}
	if c.forwarded {
		// The egress proxy connects to the host named here, so that must
		// never be the caller's choice.
		target.Opaque = target.Scheme + "://" + target.Host + strings.TrimPrefix(path, "*")
	}
	return target
}

// RoundTrip makes one attempt.
func (c Call) RoundTrip(req *http.Request) (*http.Response, error) { return c.transport.RoundTrip(req) }

// Addr takes the address that the transport reported. A transport knows of none for
// a URL that has an IP address, which is then the answer.
func (c Call) Addr(reported netip.AddrPort) netip.AddrPort {
	if reported.IsValid() {
		return reported
	}
	return c.client.literal
}

// End takes the last reply, or nil if there is none. It must come before the
// caller sees that reply, whose body can still be read afterwards.
func (c Call) End(res *http.Response) {
	if d := c.client.discovery; d != nil {
		d.calls.Add(-1)
	}
	if c.login != nil {
		c.client.endLogin(c.login, res)
	}
}
