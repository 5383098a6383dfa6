// Package upstream holds the proxy's side of each service that it calls: the
// transports, the addresses and their health, and the guards.
package upstream

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/h3"
	"evenkeel.example/evenkeel/internal/proxy/config"
)

const (
	// maxReplyHead is four times the limit for a request's, for Set-Cookie's sake.
	maxReplyHead = 256 << 10
	// continueWait is how long a body waits for an upstream that ignores Expect.
	continueWait = time.Second
)

// Kind is what a request needs of its connection.
type Kind uint8

// The kinds of request.
const (
	Ordinary Kind = iota
	GRPC          // needs HTTP/2
	Upgrade       // needs HTTP/1.1
)

// Client is the connections to one service. It is one transport, but for the
// kinds of request that the service's usual protocol cannot carry.
type Client struct {
	identity  string // all that its transports were made from
	byKind    [3]*evenkeel.Transport
	discovery *discovery // nil if the transports look the URL's host up
	egress    egress

	// Transports has each transport once, under a suffix for its name.
	Transports map[string]*evenkeel.Transport
}

// NewClient returns a client for c, which is old if that would be no different.
// Addresses in the networks of zone are preferred.
func NewClient(c config.Upstream, tls config.Material, zone []netip.Prefix, old *Client) *Client {
	discovers := c.Addresses != nil || c.Health != config.Health{}
	identity := fmt.Sprint(c.URL.Scheme, config.Endpoint(c.URL), c.Protocol, c.HTTP3, tls.Sum, c.ConnectTimeout, c.BodyIdleTimeout, zone, discovers)
	if old != nil && old.identity == identity {
		return old
	}
	client := &Client{identity: identity, Transports: map[string]*evenkeel.Transport{}}
	if discovers {
		client.discovery = newDiscovery()
	} else {
		client.egress = egressFor(c.URL)
	}
	add := func(suffix string, p config.Protocol) *evenkeel.Transport {
		t := newTransport(c, p, tls)
		t.Proxy = client.egress.proxy
		if discovers {
			t.Resolver = client.discovery
		}
		if zone != nil {
			t.PreferAddr = func(a netip.AddrPort) bool { return within(zone, a.Addr()) }
		}
		client.Transports[suffix] = t
		return t
	}
	usual := add("", c.Protocol)
	usual.HTTP3 = http3Of(c)
	client.byKind = [3]*evenkeel.Transport{usual, usual, usual}
	if c.Protocol == config.HTTP2 {
		client.byKind[Upgrade] = add("/upgrade", config.HTTP1)
	} else if c.Protocol == config.Auto && c.URL.Scheme == "http" {
		client.byKind[GRPC] = add("/grpc", config.HTTP2)
	}
	return client
}

func newTransport(c config.Upstream, p config.Protocol, tls config.Material) *evenkeel.Transport {
	t := &evenkeel.Transport{
		TLSClientConfig:        tls.Config.Clone(),
		DisableCompression:     true,
		DialTimeout:            c.ConnectTimeout,
		BodyIdleTimeout:        max(c.BodyIdleTimeout, 0),
		ExpectContinueTimeout:  continueWait,
		MaxResponseHeaderBytes: maxReplyHead,
	}
	if p != config.Auto {
		t.Protocols = new(http.Protocols)
		t.Protocols.SetHTTP1(p == config.HTTP1)
		t.Protocols.SetHTTP2(p == config.HTTP2 && c.URL.Scheme == "https")
		t.Protocols.SetUnencryptedHTTP2(p == config.HTTP2 && c.URL.Scheme == "http")
	}
	return t
}

func http3Of(c config.Upstream) evenkeel.HTTP3 {
	known, _ := h3.Origin("https://" + c.URL.Host) // the config has checked it
	switch c.HTTP3 {
	case config.HTTP3Auto:
		return h3.New()
	case config.HTTP3Known:
		return h3.New(known)
	case config.HTTP3Always:
		return h3.New(known, h3.Always())
	}
	return evenkeel.HTTP3{}
}

// RoundTrip sends a request.
func (c *Client) RoundTrip(req *http.Request, kind Kind) (*http.Response, error) {
	return c.byKind[kind].RoundTrip(req)
}

// Retire lets the connections go once they are idle. Unlike Close, it still
// serves a request that was routed before the client was replaced.
func (c *Client) Retire() {
	for _, t := range c.Transports {
		t.CloseIdleConnections()
	}
}

// Close refuses new requests and lets those under way finish.
func (c *Client) Close() {
	for _, t := range c.Transports {
		t.Close()
	}
}

func within(networks []netip.Prefix, ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(ip) })
}
