package evenkeel_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "evenkeel.example/evenkeel"

// under reports whether a package is one of the trees, or lies in one. Ours are
// named as from the top of the module, and the package there is "root".
func under(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

var (
	engines = []string{"./internal/h1", "./internal/h2", "./internal/h3"}
	// x/text is what x/net/idna needs.
	light = []string{"./internal", "golang.org/x/net", "golang.org/x/sys", "golang.org/x/text"}
)

// brokenRule names the rule, if any, against pkg linking dep.
func brokenRule(pkg, dep string) string {
	switch {
	case under(dep, "./cmd"):
		return "a library links no command"
	case pkg == "./internal/simtest": // It holds the rig for tests of the whole transport.
	case pkg == "root" && !under(dep, light...):
		return "the root package needs only the standard library, x/net and x/sys"
	case pkg == "./shim" && dep != "root" && !under(dep, light...):
		return "the shim needs nothing that the root package does not"
	case under(pkg, "./admit", "./kube") && !under(dep, "./internal/deadline", "./internal/push"):
		return "admit and kube need only the standard library"
	case dep == "./internal/follow" && under(pkg, "./internal"):
		return "only the root package and the shim change a transport that is in use"
	case under(dep, "github.com/quic-go") && !under(pkg, "./h3", "./internal/h3"):
		return "quic-go is linked only by those who ask for HTTP/3"
	case under(pkg, "root", "./internal") && (dep == "root" || under(dep, "./admit", "./h3", "./kube", "./metrics", "./shim")):
		return "imports point down"
	case under(pkg, "./internal/pool", "./internal/dial", "./internal/tune", "./internal/exchange", "./internal/message") && under(dep, engines...):
		return "the pool and what lies beneath it know no engine"
	case under(pkg, engines...) && under(dep, "./internal/pool"):
		return "no engine knows the pool"
	case under(pkg, "./internal/tune") && under(dep, "./internal/pool", "./internal/dial", "./internal/sock"):
		return "policy does no I/O"
	case under(dep, "./internal/leaktest", "./internal/memnet", "./internal/testcert", "./internal/simtest") && !strings.HasSuffix(pkg, "test"):
		return "only tests use the test helpers"
	}
	return ""
}

// The command's module has a test of the same name for its own rules.
func TestImportRules(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f",
		`{{if not .Standard}}{{.ImportPath}}|{{join .Deps " "}}{{end}}`, "./...")
	var complaint strings.Builder
	list.Stderr = &complaint
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &complaint)
	}
	text := strings.NewReplacer(module+"/", "./", module, "root").Replace(string(out))
	links := map[string][]string{}
	for line := range strings.Lines(text) {
		pkg, deps, _ := strings.Cut(line, "|")
		if pkg != "root" && !under(pkg, ".") {
			continue
		}
		links[pkg] = strings.Fields(deps)
		for _, dep := range links[pkg] {
			first, _, _ := strings.Cut(dep, "/")
			if standard := dep != "root" && !strings.Contains(first, "."); standard {
				continue
			}
			if rule := brokenRule(pkg, dep); rule != "" {
				t.Errorf("%s links %s, but %s", pkg, dep, rule)
			}
		}
	}
	if !slices.Contains(links["root"], "./internal/pool") || !slices.Contains(links["./h3"], "./internal/h3") {
		t.Errorf("the listing was not understood:\n%s", text)
	}
}
