package peer

import (
	"net/netip"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
)

// Across returns a site at the far end of a new emulated link. Only the site's
// Dial reaches it.
func Across(t testing.TB, config link.Config) Site {
	t.Helper()
	l := linktest.New(t, config)
	return Site{Addr: l.B.Addr, Do: l.B.Do, Dial: l.A.DialContext}
}

// Isolated returns the loopback of a new network namespace. Only the site's Dial
// reaches it.
func Isolated(t testing.TB) Site {
	t.Helper()
	host := linktest.New(t, link.Config{}).B
	return Site{Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Do: host.Do, Dial: host.DialContext}
}
