package evenkeel

import (
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strconv"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/pool"
)

// names decides who resolves a host, and does it where that is the transport.
type names struct {
	pool              *pool.Pool
	resolver          Resolver
	ownDialer, ownTLS bool
	local             netip.Addr // If it is valid, only its family can be reached.
}

// lookup identifies a call of the user's resolver.
type lookup struct {
	pool *pool.Pool
	host string
}

// isDNS reports whether the resolver is package net's, which fires the DNS trace
// hooks itself, and whose lookups load a shared server.
func (n names) isDNS() bool {
	_, ok := n.resolver.(*net.Resolver)
	return ok || n.resolver == nil
}

// unresolved says why the transport does not resolve a route's host, if so.
func (n names) unresolved(r dial.Route) string {
	_, notIP := netip.ParseAddr(r.Host)
	switch {
	case r.Proxy != nil:
		return "the proxy resolves the name"
	case notIP == nil || r.Host == "":
		return "the URL names one IP address"
	case n.ownTLS && r.TLS:
		return "DialTLSContext resolves the name"
	case n.ownDialer && n.resolver == nil:
		return "DialContext resolves the name; set Dialer in its place, or Resolver too, to balance over the addresses"
	}
	return ""
}

// lookup gives at least one address, or an error as package net would.
func (n names) lookup(ctx context.Context, host, port string) ([]netip.AddrPort, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return nil, &net.AddrError{Err: "invalid port", Addr: port}
	}
	var trace *httptrace.ClientTrace
	if !n.isDNS() {
		trace = httptrace.ContextClientTrace(ctx)
	}
	if trace != nil && trace.DNSStart != nil {
		trace.DNSStart(httptrace.DNSStartInfo{Host: host})
	}
	answer, err := n.ask(ctx, host, uint16(number))
	var usable []netip.AddrPort
	for _, addr := range answer {
		if addr.IsValid() {
			usable = append(usable, netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()))
		}
	}
	if _, isDNS := errors.AsType[*net.DNSError](err); err != nil && !isDNS {
		err = &net.DNSError{Err: err.Error(), Name: host, UnwrapErr: err, IsTimeout: errors.Is(err, context.DeadlineExceeded)}
	} else if err == nil && len(usable) == 0 {
		err = &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	if trace != nil && trace.DNSDone != nil {
		info := httptrace.DNSDoneInfo{Err: err}
		for _, addr := range usable {
			info.Addrs = append(info.Addrs, net.IPAddr{IP: addr.Addr().AsSlice(), Zone: addr.Addr().Zone()})
		}
		trace.DNSDone(info)
	}
	return n.reachable(usable), err
}

// reachable leaves out the family that the local address rules out. If that is
// all of them, they stay, so that the dial fails in package net's words.
func (n names) reachable(addrs []netip.AddrPort) []netip.AddrPort {
	sameFamily := func(addr netip.AddrPort) bool { return addr.Addr().BitLen() == n.local.BitLen() }
	if !slices.ContainsFunc(addrs, sameFamily) {
		return addrs
	}
	return slices.DeleteFunc(addrs, func(addr netip.AddrPort) bool { return !sameFamily(addr) })
}

func (n names) ask(ctx context.Context, host string, port uint16) ([]netip.AddrPort, error) {
	resolver := n.resolver
	if this := (lookup{n.pool, host}); carriedBy(ctx).lookup == this {
		resolver = nil // It has sent a request through us to the very host that it was asked about.
	} else if resolver != nil {
		ctx = context.WithValue(ctx, carriedKey{}, &carried{lookup: this})
	}
	switch r := resolver.(type) {
	case EndpointResolver:
		return r.LookupEndpoints(ctx, host, port)
	case nil:
		resolver = net.DefaultResolver
	}
	ips, err := lookupIP(ctx, resolver, host)
	answer := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		answer[i] = netip.AddrPortFrom(ip, port)
	}
	return answer, err
}

// lookupIP keeps the zone of a link-local address, which the LookupNetIP of
// package net drops in some versions of Go.
func lookupIP(ctx context.Context, resolver Resolver, host string) (ips []netip.Addr, err error) {
	dns, ok := resolver.(*net.Resolver)
	if !ok {
		return resolver.LookupNetIP(ctx, "ip", host)
	}
	found, err := dns.LookupIPAddr(ctx, host)
	for _, addr := range found {
		ip, _ := netip.AddrFromSlice(addr.IP) // An invalid one is left out later.
		ips = append(ips, ip.WithZone(addr.Zone))
	}
	return ips, err
}
