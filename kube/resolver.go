package kube

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// A Resolver is for the Resolver field of an Evenkeel transport. It sends the
// requests for each key to the endpoints of that key's watch, and leaves other
// hosts to DNS. Do not change it once it is in use.
//
// A key is the host of the URLs, with their port unless that is 80 or 443. A URL
// with a key's host and another port is an error: the watch is of one port.
type Resolver map[string]*Watch

// LookupEndpoints returns the addresses for a URL's host and port.
func (r Resolver) LookupEndpoints(ctx context.Context, host string, port uint16) ([]netip.AddrPort, error) {
	w, err := r.find(host, strconv.Itoa(int(port)))
	if err != nil {
		return nil, err
	}
	if w != nil {
		return w.Endpoints(ctx)
	}
	ips, err := r.LookupNetIP(ctx, "ip", host)
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip, port)
	}
	return addrs, err
}

// find returns nil for a host that no key has.
func (r Resolver) find(host, port string) (found *Watch, err error) {
	for key, w := range r {
		keyHost, keyPort, _ := strings.Cut(key, ":")
		switch {
		case strings.Contains(key, "/"):
			return nil, fmt.Errorf("kube: the resolver's key %q must be a host, or a host and port", key)
		case !strings.EqualFold(strings.TrimSuffix(keyHost, "."), strings.TrimSuffix(host, ".")):
		case keyPort == port:
			return w, nil
		case keyPort == "" && (port == "80" || port == "443"):
			found = w
		default:
			err = fmt.Errorf("kube: the resolver has no watch for port %s of %s; add the key %q", port, host, net.JoinHostPort(host, port))
		}
	}
	if found != nil {
		return found, nil
	}
	return nil, err
}

// LookupNetIP asks DNS. Endpoints have ports of their own, so only
// LookupEndpoints returns them.
func (Resolver) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, network, host)
}

// InZone returns a function for a transport's PreferAddr, which picks out the
// endpoints in a zone. An empty zone picks none.
func (r Resolver) InZone(zone string) func(netip.AddrPort) bool {
	return func(addr netip.AddrPort) bool {
		for _, w := range r {
			if zone != "" && w != nil && w.Zone(addr) == zone {
				return true
			}
		}
		return false
	}
}
