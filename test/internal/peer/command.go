package peer

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Evenkeel builds the evenkeel command and returns its path. Linking takes
// seconds, so call it once and share the result between subtests.
func Evenkeel(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "evenkeel.exe") // Windows needs the suffix, and others ignore it.
	build := exec.Command("go", "build", "-o", path, "evenkeel.example/evenkeel/cmd/evenkeel")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return path
}
