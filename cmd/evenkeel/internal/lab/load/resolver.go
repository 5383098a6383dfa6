package load

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// An Answer is what every name resolves to from some time in the run onward.
type Answer struct {
	From  time.Duration
	Addrs []netip.Addr
}

// resolver gives the answer in force, rotated by one at each lookup as most
// DNS servers do.
type resolver struct {
	Setup
	lookups atomic.Uint64
}

func (s Setup) resolver() *resolver { return &resolver{Setup: s} }

func (r *resolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	addrs := r.Answers[0].Addrs
	for _, a := range r.Answers[1:] {
		if r.elapsed != nil && a.From <= r.elapsed() {
			addrs = a.Addrs
		}
	}
	if len(addrs) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	first := (r.lookups.Add(1) - 1) % uint64(len(addrs))
	return slices.Concat(addrs[first:], addrs[:first]), nil
}
