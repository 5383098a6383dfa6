package upstream

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// dialAny connects to one of the service's addresses, for a connection that is
// in no pool. It tries them in random order, those of the own zone first, and
// gives each a share of the connect timeout.
func (c *Client) dialAny(ctx context.Context) (net.Conn, netip.AddrPort, error) {
	d := c.discovery
	if d == nil {
		d = newDiscovery()
		d.setTargets([]config.HostPort{config.Endpoint(c.config.URL)})
	}
	deadline := time.Now().Add(c.config.ConnectTimeout)
	addrs, err := d.LookupEndpoints(ctx, "", 0)
	var near, far []netip.AddrPort
	for _, i := range rand.Perm(len(addrs)) {
		if c.inZone(addrs[i]) {
			near = append(near, addrs[i])
		} else {
			far = append(far, addrs[i])
		}
	}
	for i, addr := range append(near, far...) {
		const maxShares = 3 // Any smaller share could be too short for a distant address.
		dialer := net.Dialer{Timeout: time.Until(deadline) / time.Duration(min(len(addrs)-i, maxShares))}
		var conn net.Conn
		conn, err = dialAddr(ctx, &dialer, addr.String())
		if err == nil {
			return conn, addr, nil
		}
	}
	return nil, netip.AddrPort{}, err
}
