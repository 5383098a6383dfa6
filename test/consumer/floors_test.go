package consumer

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// pinned holds the versions that testdata/service has chosen.
var pinned = map[string]string{
	"google.golang.org/grpc":              "v1.72.0",
	"go.opentelemetry.io/otel":            "v1.36.0",
	"go.opentelemetry.io/otel/metric":     "v1.36.0",
	"github.com/prometheus/client_golang": "v1.22.0",
}

// The go command fetches the service's modules as it does the project's own,
// from the module cache or else from GOPROXY.
func TestAServiceKeepsItsVersions(t *testing.T) {
	t.Parallel()
	library, err := filepath.Abs(checkout)
	check(t, err)
	for name, packages := range map[string][]string{
		"the transport": {"."},
		"every package": {".", "admit", "h3", "metrics", "metrics/debug", "metrics/otel", "metrics/prom"},
	} {
		t.Run(name, func(t *testing.T) {
			sh := shell{t, t.TempDir(), []string{"GOWORK=off", "GOSUMDB=off"}}
			check(t, os.CopyFS(sh.dir, os.DirFS("testdata/service")))
			source := "package main\n"
			for _, p := range packages {
				source += fmt.Sprintf("import _ %q\n", path.Join(modulePath, p))
			}
			check(t, os.WriteFile(filepath.Join(sh.dir, "evenkeel.go"), []byte(source), 0o600))

			sh.run("go", "mod", "edit", "-replace", modulePath+"="+library)
			sh.run("go", "mod", "tidy")
			for module, want := range pinned {
				if got := sh.run("go", "list", "-m", "-f", "{{.Version}}", module); got != want {
					t.Errorf("%s went from %s to %s", module, want, got)
				}
			}
			if got := sh.run("go", "run", "."); got != "1.72.0 1.36.0" {
				t.Errorf("the service runs with gRPC and OpenTelemetry at %s", got)
			}
		})
	}
}

func TestTheLibraryDoesNotRequireGRPC(t *testing.T) {
	t.Parallel()
	graph := shell{t, checkout, []string{"GOWORK=off"}}.run("go", "mod", "graph")
	if !strings.Contains(graph, modulePath+" golang.org/x/net@") {
		t.Fatalf("the graph was not understood:\n%s", graph)
	}
	for edge := range strings.Lines(graph) {
		if strings.Contains(edge, " google.golang.org/grpc@") {
			t.Errorf("the module graph has the edge %s", edge)
		}
	}
}
