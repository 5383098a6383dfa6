package evenkeel

import (
	"context"
	"net/netip"
)

// A Resolver finds the addresses of a host. [*net.Resolver] is one.
//
// It is asked again in the background while an origin is in use, as often as
// once a second, and with "ip" as the network. An error or an empty answer
// leaves the last good answer in force.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// An EndpointResolver is a [Resolver] for discovery in which the replicas of
// a service differ in port too. The transport then calls LookupEndpoints
// instead of LookupNetIP, with the host and port of the URL.
type EndpointResolver interface {
	Resolver
	LookupEndpoints(ctx context.Context, host string, port uint16) ([]netip.AddrPort, error)
}
