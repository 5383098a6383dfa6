// Package egress decides what an egress listener may reach.
package egress

import (
	"errors"
	"net/netip"
	"strings"
	"syscall"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// A List has a value for each destination that is allowed.
type List[T any] map[config.Destination]T

// Find returns the value of the most specific item that allows d, which must come
// from config.DestinationOf.
func (l List[T]) Find(d config.Destination) (value T, ok bool) {
	if value, ok = l[d]; ok {
		return value, true
	}
	// No wildcard ends in a number, so none matches an IP address.
	for _, domain, more := strings.Cut(d.Host, "."); more && !ok; _, domain, more = strings.Cut(domain, ".") {
		d.Host = "*." + domain
		value, ok = l[d]
	}
	return value, ok
}

// ErrLocalAddress is Guard's refusal.
var ErrLocalAddress = errors.New("a name that a wildcard allows may not lead to a loopback or link-local address")

// Guard is the Control hook of a dialer for names whose DNS the config's author may
// not control. It sees the very address that is dialled, so no change of a DNS
// answer gets past it.
func Guard(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || local(to.Addr()) {
		return ErrLocalAddress
	}
	return nil
}

var (
	// thisNetwork holds addresses that systems take for this host (RFC 1122, 3.2.1.3).
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	// These networks end in an IPv4 address (RFC 4291, 2.5.5.1, and RFC 6052).
	compatible, translated = netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b::/96")
)

// local reports whether an address, in any of its forms, stays on this host or its link.
func local(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	if compatible.Contains(ip) || translated.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	return !ip.IsGlobalUnicast() || thisNetwork.Contains(ip)
}
