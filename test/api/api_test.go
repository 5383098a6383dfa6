// Package api holds the public packages to the API that testdata records.
package api

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

var record = flag.Bool("record", false, "record the present API in testdata, whether or not it is compatible")

const modulePath = "evenkeel.example/evenkeel"

// library holds the types of packages, by path.
type library map[string]*types.Package

func (l library) Import(path string) (*types.Package, error) {
	if l[path] == nil {
		return nil, fmt.Errorf("no public package imports %s any more", path)
	}
	return l[path], nil
}

// load returns the public packages, and those with all that they import.
func load(t *testing.T) (public, all library) {
	listed, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports, Dir: "../.."}, "./...")
	check(t, err)
	var own, paths []string
	for _, p := range listed {
		if p.Name != "main" && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			own = append(own, p.PkgPath)
			paths = slices.AppendSeq(append(paths, p.PkgPath), maps.Keys(p.Imports))
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: "../.."}, paths...)
	check(t, err)
	public, all = library{}, library{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		}
		all[p.PkgPath] = p.Types
		if slices.Contains(own, p.PkgPath) {
			public[p.PkgPath] = p.Types
		}
	}
	return public, all
}

// fileOf names a package's record: evenkeel.txt, evenkeel.metrics.prom.txt.
func fileOf(path string) string {
	return filepath.Join("testdata", "evenkeel"+strings.ReplaceAll(strings.TrimPrefix(path, modulePath), "/", ".")+".txt")
}

func (l library) parse(t *testing.T, path, source string) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, fileOf(path), source, 0)
	check(t, err)
	p, err := (&types.Config{Importer: l, IgnoreFuncBodies: true}).Check(path, files, []*ast.File{file}, nil)
	check(t, err)
	return p
}

// compare returns what would break a user of before, and what was added.
func compare(before, now *types.Package) (broken, added []string) {
	for _, change := range apidiff.Changes(before, now).Changes {
		if change.Compatible {
			added = append(added, change.Message)
		} else {
			broken = append(broken, change.Message)
		}
	}
	return broken, added
}

func TestAPI(t *testing.T) {
	public, all := load(t)
	if *record {
		check(t, os.RemoveAll("testdata"))
		check(t, os.Mkdir("testdata", 0o755))
		for path, p := range public {
			check(t, os.WriteFile(fileOf(path), outline(t, p), 0o644))
		}
	}
	const cure = "; record it with: go -C test test ./api -record"
	recorded, _ := filepath.Glob("testdata/*.txt")
	for _, path := range slices.Sorted(maps.Keys(public)) {
		recorded = slices.DeleteFunc(recorded, func(file string) bool { return file == fileOf(path) })
		source, err := os.ReadFile(fileOf(path))
		if err != nil {
			t.Errorf("%s is new"+cure, path)
			continue
		}
		broken, added := compare(all.parse(t, path, string(source)), public[path])
		for _, change := range broken {
			t.Errorf("incompatible change in %s: %s", path, change)
		}
		// What is not recorded could be removed again unnoticed.
		if len(added) > 0 && len(broken) == 0 {
			t.Errorf("%s has grown (%s)"+cure, path, strings.Join(added, "; "))
		}
	}
	for _, file := range recorded {
		t.Errorf("incompatible change: the package of %s is gone", file)
	}
}

func TestChangesAreNoticed(t *testing.T) {
	const before = `package p
		type Mode uint8
		const Fast Mode = 1
		const Name = "a"
		var Default *Client
		type Source interface{ Get() int }
		type Sealed interface{ seal() }
		type Option func(*options)
		type options struct{ n int }
		type Key struct{ A int; b string }
		type Client struct{ Limit int; hook func() }
		func (*Client) Close() error
		func New(...Option) *Client`
	var none library
	baseline := none.parse(t, "p", string(outline(t, none.parse(t, "p", before))))
	for _, c := range []struct {
		old, new      string
		broken, added bool
	}{
		{"", "", false, false},
		{"hook func()", "hooks []func()", false, false},
		{"Limit int;", "Limit, More int;", false, true},
		{"Limit int;", "Limit int64;", true, false},
		{"Limit int;", "", true, false},
		{"Mode = 1", "Mode = 2", true, false},
		{"Default *Client", "Default Client", true, false},
		{"Get() int", "Get() int; Put()", true, false},
		{"b string", "b []string", true, false},
		{"Close() error", "Close()", true, false},
		{"New(...Option)", "New([]Option)", true, false},
	} {
		broken, added := compare(baseline, none.parse(t, "p", strings.Replace(before, c.old, c.new, 1)))
		if (broken != nil) != c.broken || (added != nil) != c.added {
			t.Errorf("%q to %q: broken %q, added %q", c.old, c.new, broken, added)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
