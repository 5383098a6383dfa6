package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	library = "evenkeel.example/evenkeel"
	module  = library + "/cmd/evenkeel"
)

// under reports whether pkg lies in one of the trees below prefix.
func under(pkg, prefix string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", prefix+"/"+tree+"/") })
}

// brokenRule names the rule, if any, against pkg importing dep.
func brokenRule(pkg, dep string) string {
	switch {
	case under(dep, library+"/internal", "leaktest", "memnet", "testcert", "simtest") && !strings.HasSuffix(pkg, "test"):
		return "only tests use the test helpers"
	case pkg == module+"/internal/lab/server": // It plays the other end of a connection.
	case pkg == module+"/internal/proxy/inbound" && dep == library+"/internal/pool": // It reclaims descriptors.
	case under(dep, library+"/internal", "h1", "h2", "h3", "pool"):
		return "the commands use the public API"
	}
	return ""
}

func TestImportRules(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	var stderr strings.Builder
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		pkg, deps, _ := strings.Cut(line, " ")
		imports[pkg] = strings.Fields(deps)
		for _, dep := range imports[pkg] {
			if rule := brokenRule(pkg, dep); rule != "" {
				t.Errorf("%s imports %s, but %s", pkg, dep, rule)
			}
		}
	}
	if !slices.Contains(imports[module+"/internal/proxy"], library) {
		t.Errorf("the listing was not understood:\n%s", out)
	}
}
