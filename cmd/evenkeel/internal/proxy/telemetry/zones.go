package telemetry

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Zones counts the requests that are sent to upstreams, by the zone of their address.
type Zones struct {
	networks []zoneNetwork // The narrowest come first.
	outside  prometheus.Counter
}

type zoneNetwork struct {
	netip.Prefix
	requests prometheus.Counter
}

// Zones returns the counters for a config's zones, or nil if there are none or m is nil.
func (m *Metrics) Zones(zones map[string][]netip.Prefix, own string) *Zones {
	if m == nil || zones == nil {
		return nil
	}
	z := &Zones{outside: m.zoned.WithLabelValues(own, "")}
	for _, name := range slices.Sorted(maps.Keys(zones)) {
		for _, network := range zones[name] {
			z.networks = append(z.networks, zoneNetwork{network, m.zoned.WithLabelValues(own, name)})
		}
	}
	slices.SortStableFunc(z.networks, func(a, b zoneNetwork) int { return b.Bits() - a.Bits() })
	return z
}

// Count adds a request to the given address.
func (z *Zones) Count(to netip.Addr) {
	to = to.Unmap().WithZone("")
	for _, n := range z.networks {
		if n.Contains(to) {
			n.requests.Inc()
			return
		}
	}
	z.outside.Inc()
}
