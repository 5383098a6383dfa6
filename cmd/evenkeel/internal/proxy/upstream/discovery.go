package upstream

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// discovery tells a transport where its upstream is. It outlives reloads, so
// that a change of addresses keeps the connections to those that stay.
type discovery struct {
	dns evenkeel.Resolver

	// checked is the latest result of the health checks, or nil if there is none.
	checked atomic.Pointer[healthResult]

	mu       sync.Mutex // It guards the fields below.
	targets  []config.HostPort
	lastGood map[config.HostPort][]netip.AddrPort
}

// healthResult is the outcome of a round of health checks.
type healthResult struct {
	healthy  []netip.AddrPort
	failures map[netip.AddrPort]int // It counts each address's failures in a row.
}

var _ evenkeel.EndpointResolver = (*discovery)(nil)

func newDiscovery() *discovery {
	return &discovery{dns: net.DefaultResolver}
}

// setTargets sets the hosts to look up, and reports whether they changed.
func (d *discovery) setTargets(targets []config.HostPort) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed := !slices.Equal(targets, d.targets)
	d.targets = targets
	return changed
}

func (d *discovery) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	return d.dns.LookupNetIP(ctx, network, host)
}

// LookupEndpoints returns the healthy addresses, or all if none is known to be.
func (d *discovery) LookupEndpoints(ctx context.Context, _ string, _ uint16) ([]netip.AddrPort, error) {
	if v := d.checked.Load(); v != nil && len(v.healthy) > 0 {
		return slices.Clone(v.healthy), nil
	}
	return d.resolve(ctx)
}

// hasAddress reports, without a lookup, whether an address may still take requests.
func (d *discovery) hasAddress(addr netip.AddrPort) bool {
	if v := d.checked.Load(); v != nil && len(v.healthy) > 0 {
		return slices.Contains(v.healthy, addr)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.targets, func(t config.HostPort) bool { return slices.Contains(d.lastGood[t], addr) })
}

// resolve returns the addresses of all targets. A name whose lookup fails
// keeps its last answer, unless the failure says that the name is gone.
func (d *discovery) resolve(ctx context.Context) ([]netip.AddrPort, error) {
	d.mu.Lock()
	targets, lastGood := d.targets, d.lastGood
	d.mu.Unlock()

	found, errs := make([][]netip.AddrPort, len(targets)), make([]error, len(targets))
	var lookups sync.WaitGroup
	for i, target := range targets {
		if ip, err := netip.ParseAddr(target.Host); err == nil {
			found[i] = []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), target.Port)}
			continue
		}
		lookups.Go(func() {
			var ips []netip.Addr
			ips, errs[i] = d.dns.LookupNetIP(ctx, "ip", target.Host)
			for _, ip := range ips {
				found[i] = append(found[i], netip.AddrPortFrom(ip.Unmap(), target.Port))
			}
			if dns, ok := errors.AsType[*net.DNSError](errs[i]); errs[i] != nil && (!ok || !dns.IsNotFound) {
				found[i] = lastGood[target]
			}
		})
	}
	lookups.Wait()

	good := make(map[config.HostPort][]netip.AddrPort, len(targets))
	for i, target := range targets {
		good[target] = found[i]
	}
	d.mu.Lock()
	d.lastGood = good
	d.mu.Unlock()

	all := slices.Concat(found...)
	if len(all) == 0 {
		return nil, errors.Join(errs...)
	}
	slices.SortFunc(all, netip.AddrPort.Compare)
	return slices.Compact(all), nil
}
