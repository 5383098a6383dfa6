package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

const (
	// maxFailures failures in a row take an address out, so that one lost
	// check does not. One pass brings it in.
	maxFailures = 2
	// unhealthyInterval is the longest wait between checks while no address is
	// healthy, as when a sidecar starts before its program.
	unhealthyInterval = time.Second
	// maxHealthBody is ample for a status page.
	maxHealthBody = 64 << 10
)

// checker tests each address of an upstream.
type checker struct {
	config    config.Upstream
	discovery *discovery
	transport http.RoundTripper
	log       *slog.Logger
}

// check runs until ctx ends.
func check(ctx context.Context, c config.Upstream, material config.Material, d *discovery, log *slog.Logger) {
	// Checks name an address, so the name to verify must be given apart.
	transport := newTransport(c, c.Protocol, withServerName(material, c.URL.Hostname()))
	transport.DisableSalvage = true
	defer transport.Close()

	k := checker{c, d, transport, log}
	for {
		wait := c.Health.Interval
		if !k.round(ctx) {
			wait = min(wait, unhealthyInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// round checks every address once, and reports whether any is healthy.
func (k *checker) round(ctx context.Context) bool {
	before := cmp.Or(k.discovery.checked.Load(), new(healthResult)).failures
	lookup, cancel := context.WithTimeout(ctx, k.config.ConnectTimeout)
	addrs, err := k.discovery.resolve(lookup)
	cancel()
	if err != nil {
		addrs = slices.SortedFunc(maps.Keys(before), netip.AddrPort.Compare)
	}
	errs := make([]error, len(addrs))
	var probes sync.WaitGroup
	for i, addr := range addrs {
		probes.Go(func() { errs[i] = k.probe(ctx, addr) })
	}
	probes.Wait()
	if ctx.Err() != nil || len(addrs) == 0 {
		return false
	}

	v := &healthResult{failures: map[netip.AddrPort]int{}, errs: map[netip.AddrPort]error{}}
	for i, addr := range addrs {
		had, known := before[addr]
		failures := 0
		if errs[i] != nil {
			failures = min(had+1, maxFailures)
			if !known {
				failures = maxFailures // It has never passed.
			}
		}
		v.failures[addr] = failures
		if failures < maxFailures {
			v.healthy = append(v.healthy, addr)
		} else {
			v.errs[addr] = errs[i]
		}
		if failures == maxFailures && had < maxFailures {
			k.log.Warn("address is unhealthy", "upstream", k.config.Name, "address", ShowAddrPort(addr), "error", errs[i])
		} else if failures == 0 && had == maxFailures {
			k.log.Info("address is healthy", "upstream", k.config.Name, "address", ShowAddrPort(addr))
		}
	}
	k.discovery.checked.Store(v)
	return len(v.healthy) > 0
}

func (k *checker) probe(ctx context.Context, addr netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(ctx, k.config.Health.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, k.config.URL.Scheme+"://"+k.config.URL.Host+k.config.Health.Path, nil)
	if err != nil {
		return err
	}
	req.URL.Host = addr.String()
	req.Header.Set("User-Agent", "evenkeel-health")
	res, err := k.transport.RoundTrip(req)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no reply within %v", k.config.Health.Timeout)
	} else if err != nil {
		return err
	}
	// Reading the body keeps the connection. Only the status counts.
	_, _ = io.CopyN(io.Discard, res.Body, maxHealthBody)
	res.Body.Close()
	if res.StatusCode < 200 || res.StatusCode > 399 {
		return fmt.Errorf("status %d", res.StatusCode)
	}
	return nil
}
