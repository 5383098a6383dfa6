package upstream

import (
	"context"
	"net/netip"
	"slices"

	"evenkeel.example/evenkeel/kube"
)

// service is a Kubernetes Service as a source of addresses.
type service struct {
	watch *kube.Watch
	err   error // It is why there is no watch.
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
	if s != nil && s.err == nil {
		s.watch.Close()
	}
}
