package upstream

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// Pools and health checks know a replica by an IP address and port. So a Unix
// socket is given an address that leads nowhere (RFC 6666), whose zone is its path.
var socketStandIn = netip.MustParseAddr("100::")

const socketPort = 1

func socketAddr(target config.HostPort) netip.AddrPort {
	return netip.AddrPortFrom(socketStandIn.WithZone(target.Host), socketPort)
}

// ShowAddr returns an address as the config has it, if it stands for a Unix socket.
func ShowAddr(addr string) string {
	if rest, ok := strings.CutPrefix(addr, "[100::%unix:"); ok {
		path, _, _ := strings.Cut(rest, "]")
		return "unix:" + path
	}
	return addr
}

// ShowAddrPort is ShowAddr for an address whose port may be zero, for not known.
func ShowAddrPort(addr netip.AddrPort) string {
	if addr.Port() == 0 {
		return addr.Addr().String()
	}
	return ShowAddr(addr.String())
}

func hasSocket(c config.Upstream) bool {
	return slices.ContainsFunc(c.Addresses, config.HostPort.IsSocket)
}

// dialAddr connects to an address that discovery has given.
func dialAddr(ctx context.Context, dialer *net.Dialer, addr string) (net.Conn, error) {
	if path, ok := strings.CutPrefix(ShowAddr(addr), "unix:"); ok {
		return dialer.DialContext(ctx, "unix", path)
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

func dialSocketOrTCP(ctx context.Context, _, addr string) (net.Conn, error) {
	return dialAddr(ctx, new(net.Dialer), addr)
}
