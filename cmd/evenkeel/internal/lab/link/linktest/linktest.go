// Package linktest gives tests a link.
package linktest

import (
	"errors"
	"os"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
)

// New returns a link that is closed when the test ends. Where there can be
// none it skips the test with the reason, or fails it if CI=true.
func New(t testing.TB, config link.Config) *link.Link {
	t.Helper()
	l, err := link.New(config)
	if errors.Is(err, link.ErrUnavailable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}
