package evenkeel

import (
	"context"
	"net/netip"
)

// A Resolver finds the addresses of a host. [*net.Resolver] is one.
//
// It is asked again in the background while an origin is in use, as often as
// once a second, and with "ip" as the network. It is also asked before a request
// fails for want of an address, and with DisableKeepAlives before each dial. An
// error or an empty answer leaves the last good answer in force, while the origin
// has connections. All of an origin's requests share its answers and errors, so a
// guard that tells callers apart belongs in the dialer.
//
// It may send requests through the same transport, with the context that it is
// given. If one is to the host that it was asked about, DNS resolves that.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// An EndpointResolver is a [Resolver] for service discovery. The transport calls
// LookupEndpoints instead of LookupNetIP, with the host and port of the URL, and
// does so every second while the origin has connections. Replicas may differ in
// port, and each answer is taken to name all of them. A new replica may be dialled
// before any request needs it, so DialContext then gets no request's values.
type EndpointResolver interface {
	Resolver
	LookupEndpoints(ctx context.Context, host string, port uint16) ([]netip.AddrPort, error)
}
