package upstream

import (
	"maps"
	"net"
	"net/netip"
	"slices"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// OwnZone is the zone that c names, or else the first by name that holds an
// address of this host. It is empty if there is none.
func OwnZone(c *config.Config) string {
	if c.Zone != "" || c.Zones == nil {
		return c.Zone
	}
	own, _ := net.InterfaceAddrs() // Without them, no zone is preferred.
	for _, name := range slices.Sorted(maps.Keys(c.Zones)) {
		for _, addr := range own {
			if p, err := netip.ParsePrefix(addr.String()); err == nil && inNetworks(c.Zones[name], p.Addr()) {
				return name
			}
		}
	}
	return ""
}
