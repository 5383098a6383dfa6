package peer

import (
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
