package upstream

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"

	"evenkeel.example/evenkeel/kube"
)

// service is a Kubernetes Service as a source of addresses.
type service struct {
	watch *kube.Watch
	err   error // It is why there is no watch.

	clients atomic.Int32 // So many use it. A reload has two for a moment.
}

// share returns s for one more client.
func (s *service) share() *service {
	s.clients.Add(1)
	return s
}

// inheritService gives c the watch of the client that it replaces, if they are for
// one Service. A renewed certificate then does not need the API server to be up.
func (c *Client) inheritService(old *Client) {
	if old == nil || old.discovery == nil || old.config.Kubernetes.Service != c.config.Kubernetes.Service {
		return
	}
	if s := old.discovery.service; s != nil && s.err == nil {
		c.discovery.service = s.share()
	}
}

// endpoints are those that Kubernetes calls ready, less those that have failed the
// proxy's own checks, unless that would leave none. So a new one does not wait for a check.
func (s *service) endpoints(ctx context.Context, checked *healthResult) ([]netip.AddrPort, error) {
	if s.err != nil {
		return nil, s.err
	}
	all, err := s.watch.Endpoints(ctx)
	if checked == nil {
		return all, err
	}
	well := slices.DeleteFunc(slices.Clone(all), func(a netip.AddrPort) bool { return checked.failures[a] == maxFailures })
	if len(well) == 0 {
		return all, err
	}
	return well, nil
}

func (s *service) inZone(a netip.AddrPort, zone string) bool {
	return s != nil && s.err == nil && zone != "" && s.watch.Zone(a) == zone
}

func (s *service) close() {
	if s != nil && s.err == nil && s.clients.Add(-1) == 0 {
		s.watch.Close()
	}
}
