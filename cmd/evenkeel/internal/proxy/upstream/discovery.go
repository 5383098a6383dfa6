package upstream

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// discovery tells a transport where its upstream is. It outlives reloads, so
// that a change of addresses keeps the connections to those that stay.
type discovery struct {
	dns     evenkeel.Resolver
	log     *slog.Logger
	service *service // Unless nil, it takes the place of targets. It is set before any use.

	// checked is the latest result of the health checks, or nil if there is none.
	checked atomic.Pointer[healthResult]

	// calls counts the requests under way, and used says that one has begun since the last lookup.
	calls atomic.Int64
	used  atomic.Bool

	mu         sync.Mutex // It guards the fields below.
	targets    []config.HostPort
	lastGood   map[config.HostPort][]netip.AddrPort
	failing    map[config.HostPort]error // It has the targets whose last lookup failed.
	answer     []netip.AddrPort          // It is the last lookup's for these targets, or nil.
	answeredAt time.Time
}

// idleAnswerLife is how long an answer is kept while no request could gain from a
// new one. Behind a pod's search list, one lookup can be eight queries.
const idleAnswerLife = 10 * time.Second

// healthResult is the outcome of a round of health checks.
type healthResult struct {
	healthy  []netip.AddrPort
	failures map[netip.AddrPort]int   // It counts each address's failures in a row.
	errs     map[netip.AddrPort]error // It says why each unhealthy address failed its last check.
}

func (v *healthResult) failing() bool {
	for _, failures := range v.failures {
		if failures > 0 {
			return true
		}
	}
	return false
}

var _ evenkeel.EndpointResolver = (*discovery)(nil)

func newDiscovery() *discovery {
	return &discovery{dns: net.DefaultResolver, log: slog.New(slog.DiscardHandler)}
}

// setTargets sets the hosts to look up, and reports whether they changed.
func (d *discovery) setTargets(targets []config.HostPort) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed := !slices.Equal(targets, d.targets)
	d.targets = targets
	if changed {
		d.answer = nil
	}
	return changed
}

func (d *discovery) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	return d.dns.LookupNetIP(ctx, network, host)
}

// LookupEndpoints returns the healthy addresses, or all if none is known to be.
func (d *discovery) LookupEndpoints(ctx context.Context, _ string, _ uint16) ([]netip.AddrPort, error) {
	if d.service != nil {
		return d.service.endpoints(ctx, d.checked.Load())
	}
	if v := d.checked.Load(); v != nil && len(v.healthy) > 0 {
		return slices.Clone(v.healthy), nil
	}
	return d.resolve(ctx)
}

// hasAddress reports, without a lookup, whether an address may still take requests.
func (d *discovery) hasAddress(addr netip.AddrPort) bool {
	if d.service != nil {
		addrs, _ := d.service.endpoints(context.Background(), d.checked.Load()) // Only its first answer is waited for.
		return slices.Contains(addrs, addr)
	}
	if v := d.checked.Load(); v != nil && len(v.healthy) > 0 {
		return slices.Contains(v.healthy, addr)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.targets, func(t config.HostPort) bool { return slices.Contains(d.lastGood[t], addr) })
}

// resolve returns the addresses of all targets. While the upstream is idle and
// no check is failing, they may be those of an earlier lookup.
func (d *discovery) resolve(ctx context.Context) ([]netip.AddrPort, error) {
	if d.service != nil {
		return d.service.endpoints(ctx, nil)
	}
	v := d.checked.Load()
	wanted := d.used.Swap(false) || d.calls.Load() > 0 || v != nil && v.failing()
	d.mu.Lock()
	answer, age := d.answer, time.Since(d.answeredAt)
	d.mu.Unlock()
	if answer != nil && age < idleAnswerLife && !wanted {
		return slices.Clone(answer), nil
	}
	return d.lookUp(ctx)
}

// lookUp asks for the addresses of all targets. A name whose lookup fails
// keeps its last answer, unless the failure says that the name is gone.
func (d *discovery) lookUp(ctx context.Context) ([]netip.AddrPort, error) {
	d.mu.Lock()
	targets, lastGood := d.targets, d.lastGood
	d.mu.Unlock()

	found, errs := make([][]netip.AddrPort, len(targets)), make([]error, len(targets))
	var lookups sync.WaitGroup
	for i, target := range targets {
		if target.IsSocket() {
			found[i] = []netip.AddrPort{socketAddr(target)}
			continue
		}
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
	if !errors.Is(ctx.Err(), context.Canceled) {
		d.noteLookups(targets, errs)
	}

	good := make(map[config.HostPort][]netip.AddrPort, len(targets))
	for i, target := range targets {
		good[target] = found[i]
	}
	all := slices.Concat(found...)
	slices.SortFunc(all, netip.AddrPort.Compare)
	all = slices.Compact(all)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastGood = good
	if slices.Equal(targets, d.targets) {
		d.answer, d.answeredAt = all, time.Now()
	}
	if len(all) == 0 {
		d.answer = nil
		return nil, errors.Join(errs...)
	}
	return slices.Clone(all), nil
}

// noteLookups keeps the targets' errors, and logs when one begins to fail or works again.
func (d *discovery) noteLookups(targets []config.HostPort, errs []error) {
	failing := map[config.HostPort]error{}
	for i, err := range errs {
		if err != nil {
			failing[targets[i]] = err
		}
	}
	d.mu.Lock()
	before := d.failing
	d.failing = failing
	d.mu.Unlock()
	for i, target := range targets {
		if errs[i] != nil && before[target] == nil {
			d.log.Warn(lookupFailed, "name", target.Host, "error", errs[i])
		} else if errs[i] == nil && before[target] != nil {
			d.log.Info(lookupOK, "name", target.Host)
		}
	}
}
