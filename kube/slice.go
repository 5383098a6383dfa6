package kube

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// slice is as much of a discovery.k8s.io/v1 EndpointSlice as is used.
type slice struct {
	Metadata    metadata
	AddressType string
	Endpoints   []endpoint
	Ports       []slicePort
}

type metadata struct{ Name, ResourceVersion string }

type endpoint struct {
	Addresses  []string // Only the first has a meaning.
	Conditions struct {
		Ready, Serving *bool // Nil means true.
		Terminating    bool
	}
	Zone string
}

type slicePort struct {
	Name, Protocol string
	Port           int32 // Zero stands for any.
}

func (p slicePort) String() string { return strings.TrimSpace(fmt.Sprintf("%s (%d)", p.Name, p.Port)) }

func (s *slice) tcpPorts() []slicePort {
	return slices.DeleteFunc(slices.Clone(s.Ports), func(p slicePort) bool { return cmp.Or(p.Protocol, "TCP") != "TCP" })
}

// port is the number that want has in this slice, or zero if it has none.
func (s *slice) port(want string) uint16 {
	ports := s.tcpPorts()
	if want == "" && len(ports) == 1 {
		return uint16(ports[0].Port)
	}
	if i := slices.IndexFunc(ports, func(p slicePort) bool { return p.Name == want }); i >= 0 {
		return uint16(ports[i].Port)
	}
	number, err := strconv.ParseUint(want, 10, 16)
	// A headless Service need list no ports.
	if err == nil && (len(s.Ports) == 0 || slices.ContainsFunc(ports, func(p slicePort) bool { return p.Port == 0 || p.Port == int32(number) })) {
		return uint16(number)
	}
	return 0
}

// An answer is what a Service's slices come to. It is not changed once made.
type answer struct {
	addrs []netip.AddrPort
	zones map[netip.AddrPort]string // It has each of addrs.
	err   error                     // It says why addrs is empty.
}

// join returns the ready endpoints, or failing those the ones that still serve as
// they terminate. One that is in several slices is ready if any says so.
//
// A caller with one request at a time stays at the first address, so each seed
// gives another order, and a fleet of such callers is spread.
func join(all map[string]*slice, port string, seed maphash.Seed) *answer {
	ready, draining := map[netip.AddrPort]string{}, map[netip.AddrPort]string{}
	var offered []string
	endpoints, hasPort := 0, false
	for _, name := range slices.Sorted(maps.Keys(all)) {
		s := all[name]
		if s.AddressType != "IPv4" && s.AddressType != "IPv6" {
			continue
		}
		endpoints += len(s.Endpoints)
		number := s.port(port)
		if number == 0 {
			for _, p := range s.tcpPorts() {
				offered = append(offered, p.String())
			}
			continue
		}
		hasPort = true
		for _, e := range s.Endpoints {
			if len(e.Addresses) == 0 {
				continue
			}
			ip, err := netip.ParseAddr(e.Addresses[0])
			addr := netip.AddrPortFrom(ip.Unmap(), number)
			switch c := e.Conditions; {
			case err != nil:
			case c.Ready == nil || *c.Ready:
				ready[addr] = cmp.Or(ready[addr], e.Zone)
			case c.Terminating && (c.Serving == nil || *c.Serving):
				draining[addr] = cmp.Or(draining[addr], e.Zone)
			}
		}
	}
	a := &answer{zones: ready}
	if len(ready) == 0 {
		a.zones = draining
	}
	a.addrs = slices.SortedFunc(maps.Keys(a.zones), func(x, y netip.AddrPort) int {
		return cmp.Or(x.Addr().BitLen()-y.Addr().BitLen(), cmp.Compare(maphash.Comparable(seed, x), maphash.Comparable(seed, y)))
	})
	slices.Sort(offered)
	have := cmp.Or(strings.Join(slices.Compact(offered), ", "), "no TCP port")
	switch {
	case len(a.addrs) > 0:
	case len(all) == 0:
		a.err = errors.New("it has no EndpointSlices; check its name and namespace")
	case endpoints == 0:
		a.err = errors.New("it has no endpoints with an IP address")
	case hasPort:
		a.err = errors.New("none of its endpoints is ready")
	case port == "":
		a.err = fmt.Errorf("a port must be named; its pods have %s", have)
	default:
		a.err = fmt.Errorf("it has no port %q; its pods have %s", port, have)
	}
	return a
}

func (a *answer) equal(b *answer) bool {
	return maps.Equal(a.zones, b.zones) && fmt.Sprint(a.err) == fmt.Sprint(b.err)
}
