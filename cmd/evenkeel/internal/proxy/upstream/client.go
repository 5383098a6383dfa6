// Package upstream holds the proxy's side of each service that it calls: the
// transports, the addresses and their health, and the guards.
package upstream

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/h3"
)

const (
	// maxReplyHead is four times the limit for a request's, because Set-Cookie can be large.
	maxReplyHead = 256 << 10
	// continueWait is how long a body waits for an upstream that ignores Expect.
	continueWait = time.Second
)

// Kind is what a request needs of its connection.
type Kind uint8

// These are the kinds of request.
const (
	Ordinary Kind = iota
	GRPC          // The request needs HTTP/2.
	Upgrade       // The request needs HTTP/1.1.
)

// Client is the connections to one service. It is one transport, but for the
// kinds of request that the service's usual protocol cannot carry, and for logins.
type Client struct {
	identity string          // It spells out every setting that the transports were made from.
	config   config.Upstream // Only the fields that identity covers are current.
	tls      config.Material
	zone     []netip.Prefix
	host     string         // The URLs that the transports are given have this host.
	literal  netip.AddrPort // It is the URL's IP address, if that is what is dialled.

	byKind    [3]*evenkeel.Transport
	tunnelled *evenkeel.Transport // It is nil unless an egress proxy reads the others' requests.
	logins    idleLogins
	discovery *discovery // It is nil if the transports look the URL's host up.
	egress    egress

	// Dialer opens every connection of an egress listener's client, and is nil in others.
	Dialer *net.Dialer

	// Transports has each shared transport once, under a suffix for its name.
	Transports map[string]*evenkeel.Transport
}

// NewClient returns a client for c, which is old if that would be no different.
// Addresses in the networks of zone are preferred.
func NewClient(c config.Upstream, tls config.Material, zone []netip.Prefix, old *Client) *Client {
	if c.Egress != nil {
		return newDestinationClient(c, old)
	}
	host := c.URL.Host
	if ip, err := netip.ParseAddr(c.URL.Hostname()); err == nil && (c.Addresses != nil || c.Kubernetes.Name != "") {
		host, tls = placeholderHost(ip, config.Endpoint(c.URL).Port), withServerName(tls, c.URL.Hostname())
	}
	identity := fmt.Sprintln(c.URL.Scheme, c.URL.Host, host, c.Protocol, c.HTTP3, tls.Sum, c.ConnectTimeout, c.BodyIdleTimeout, zone, choosesAddresses(c), hasSocket(c), c.Kubernetes)
	if old != nil && old.identity == identity {
		return old
	}
	client := &Client{identity: identity, config: c, tls: tls, zone: zone, host: host, Transports: map[string]*evenkeel.Transport{}}
	if choosesAddresses(c) {
		client.discovery = newDiscovery()
		client.inheritService(old)
	} else {
		client.egress = egressFor(c.URL)
	}
	if ip, err := netip.ParseAddr(c.URL.Hostname()); err == nil && host == c.URL.Host && client.egress == (egress{}) {
		client.literal = netip.AddrPortFrom(ip, config.Endpoint(c.URL).Port)
	}
	usual := client.add("", c.Protocol)
	usual.HTTP3 = http3Of(c.HTTP3, host)
	client.byKind = [3]*evenkeel.Transport{usual, usual, usual}
	if c.Protocol == config.HTTP2 {
		client.byKind[Upgrade] = client.add("/upgrade", config.HTTP1)
	} else if c.Protocol == config.Auto && c.URL.Scheme == "http" {
		client.byKind[GRPC] = client.add("/grpc", config.HTTP2)
	}
	if client.egress.readsRequests(c.URL) {
		client.tunnelled = newTransport(c, config.HTTP1, tls)
		client.tunnelled.DialContext = client.egress.tunnel
		client.Transports["/tunnel"] = client.tunnelled
	}
	return client
}

// choosesAddresses reports whether the proxy chooses an upstream's addresses itself.
func choosesAddresses(c config.Upstream) bool {
	return c.Addresses != nil || c.Kubernetes.Name != "" || c.Health != config.Health{}
}

// placeholderHost is a name for an IP address, for which a transport would never ask
// its resolver. It is only shown: neither DNS, Host nor TLS gets it.
func placeholderHost(ip netip.Addr, port uint16) string {
	label := strings.NewReplacer(".", "-", ":", "-").Replace(ip.WithZone("").StringExpanded())
	return fmt.Sprintf("%s.addresses.invalid:%d", label, port)
}

// withServerName returns m with a name to verify, for URLs that have another host.
func withServerName(m config.Material, name string) config.Material {
	m.Config = cmp.Or(m.Config.Clone(), new(tls.Config))
	m.Config.ServerName = cmp.Or(m.Config.ServerName, name)
	return m
}

func (c *Client) add(suffix string, p config.Protocol) *evenkeel.Transport {
	t := newTransport(c.config, p, c.tls)
	t.Proxy = c.egress.proxy
	if c.discovery != nil {
		t.Resolver = c.discovery
	}
	if c.zone != nil || c.config.Kubernetes.Zone != "" {
		t.PreferAddr = c.inZone
	}
	c.Transports[suffix] = t
	return t
}

// inZone reports whether an address is in the proxy's own zone.
func (c *Client) inZone(a netip.AddrPort) bool {
	return inNetworks(c.zone, a.Addr()) || c.discovery != nil && c.discovery.service.inZone(a, c.config.Kubernetes.Zone)
}

// newTransport returns one that connects directly, whatever the environment says.
func newTransport(c config.Upstream, p config.Protocol, tls config.Material) *evenkeel.Transport {
	t := &evenkeel.Transport{
		Proxy:                  http.ProxyURL(nil),
		OnProxyConnectResponse: checkTunnel,
		TLSClientConfig:        tls.Config.Clone(),
		DisableCompression:     true,
		DialTimeout:            c.ConnectTimeout,
		BodyIdleTimeout:        max(c.BodyIdleTimeout, 0),
		ExpectContinueTimeout:  continueWait,
		MaxResponseHeaderBytes: maxReplyHead,
	}
	if hasSocket(c) {
		t.DialContext = dialSocketOrTCP
	}
	if p != config.Auto {
		t.Protocols = new(http.Protocols)
		t.Protocols.SetHTTP1(p == config.HTTP1)
		t.Protocols.SetHTTP2(p == config.HTTP2 && c.URL.Scheme == "https")
		t.Protocols.SetUnencryptedHTTP2(p == config.HTTP2 && c.URL.Scheme == "http")
	}
	return t
}

func http3Of(when config.HTTP3, host string) evenkeel.HTTP3 {
	known, _ := h3.Origin("https://" + host) // The config has checked it.
	switch when {
	case config.HTTP3Auto:
		return h3.New()
	case config.HTTP3Known:
		return h3.New(known)
	case config.HTTP3Always:
		return h3.New(known, h3.Always())
	}
	return evenkeel.HTTP3{}
}

// Retire lets the connections go once they are idle. Unlike Close, it still
// serves a request that was routed before the client was replaced.
func (c *Client) Retire() {
	c.stop()
	for _, t := range c.Transports {
		t.CloseIdleConnections()
	}
}

// Close refuses new requests and lets those under way finish.
func (c *Client) Close() {
	c.stop()
	for _, t := range c.Transports {
		t.Close()
	}
}

// stop ends what the client keeps going by itself.
func (c *Client) stop() {
	c.logins.close()
	if c.discovery != nil {
		c.discovery.service.close()
	}
}

func inNetworks(networks []netip.Prefix, ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(ip) })
}
