package peer

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Evenkeel builds the evenkeel command and returns its path. Linking takes
// seconds, so call it once and share the result between subtests.
func Evenkeel(t testing.TB) string {
	t.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "evenkeel.example/evenkeel").Output()
	if err != nil {
		t.Fatalf("cannot find the root module: %v", err)
	}
	path := filepath.Join(t.TempDir(), "evenkeel.exe") // Windows needs the suffix, and others ignore it
	build := exec.Command("go", "build", "-o", path, "./cmd/evenkeel")
	build.Dir = strings.TrimSpace(string(root))
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return path
}
