package consumer

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// implied are the packages that a fragment may use without importing them.
var implied = strings.Fields(`bytes context crypto/tls crypto/x509 encoding/json errors fmt io log log/slog net net/http
	net/http/httputil net/netip net/url os strings time
	. ./admit ./h3 ./kube ./metrics ./metrics/debug ./metrics/otel ./metrics/prom
	github.com/prometheus/client_golang/prometheus go.opentelemetry.io/otel/metric
	go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp`)

// given are the variables that a fragment may use without declaring them.
const given = `var (
	ctx context.Context
	req *http.Request
	client *http.Client
	old *http.Transport
	transport, replacement *evenkeel.Transport
	handler http.Handler
	mux, adminMux *http.ServeMux
	refused prometheus.Counter
	meterProvider metric.MeterProvider
)`

// library holds the types of the packages that examples can import.
type library map[string]*types.Package

func (l library) Import(path string) (*types.Package, error) {
	if l[path] == nil {
		return nil, errors.New("add it to the list in examples_test.go")
	}
	return l[path], nil
}

func loadLibrary(t *testing.T) library {
	patterns := slices.Clone(implied)
	for i, p := range patterns {
		if p[0] == '.' {
			patterns[i] = path.Join(modulePath, p)
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, patterns...)
	check(t, err)
	l := library{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		}
		l[p.PkgPath] = p.Types
	}
	return l
}

var leadingImports = regexp.MustCompile(`^(?:\s*import (?:\([^)]*\)|.*)\n)*`)

// compile checks a block that is a whole file, or declarations, or statements.
func (l library) compile(b block) error {
	from := func(skipped string) string {
		return fmt.Sprintf("\n//line %s:%d\n", b.page, b.line+strings.Count(skipped, "\n"))
	}
	if _, err := parser.ParseFile(token.NewFileSet(), "", b.text, parser.PackageClauseOnly); err == nil {
		return l.check(from("")+b.text, false)
	}
	imports := leadingImports.FindString(b.text)
	head := "package example" + from("") + imports
	for path := range l {
		if !strings.Contains(imports, `"`+path+`"`) {
			head += fmt.Sprintf("import %q\n", path)
		}
	}
	head += given
	body := from(imports) + b.text[len(imports):]
	if _, err := parser.ParseFile(token.NewFileSet(), "", head+body, 0); err == nil {
		return l.check(head+body, true)
	}
	return l.check(head+"\nfunc _() (_ error) {"+body+"return\n}", true)
}

func (l library) check(source string, fragment bool) error {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, 0)
	if err != nil {
		return err
	}
	var faults []error
	config := types.Config{Importer: l, Error: func(err error) {
		// A fragment leaves the use of its variables to the reader.
		if !fragment || !strings.Contains(err.Error(), "and not used") {
			faults = append(faults, err)
		}
	}}
	_, _ = config.Check("example", files, []*ast.File{file}, nil)
	return errors.Join(faults...)
}

func TestGoExamplesCompile(t *testing.T) {
	t.Parallel()
	l := loadLibrary(t)
	for _, b := range blocks(t, "go") {
		if filepath.Base(b.page) == "libraries.md" {
			continue // test/clients/recipes runs these, with the libraries that they need.
		}
		if err := l.compile(b); err != nil {
			t.Error(err)
		}
	}
	for text, want := range map[string]string{
		"t := &evenkeel.Transport{}\nt.MaxIdleConns = 2\n":              "page.md:11: t.MaxIdleConns undefined",
		"import \"net/http\"\n\nvar _ http.Handler = transport\n":       "page.md:12: cannot use transport",
		"client.Do(request)\n":                                          "undefined: request",
		"if true {\n":                                                   "expected",
		"package main\n\nfunc main() { _ = http.DefaultClient }\n":      "undefined: http",
		"package main\n\nimport \"os\"\n\nfunc main() { println(1) }\n": "imported and not used",
	} {
		if err := l.compile(block{"page.md", 10, text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the faulty example\n%sgave %v, want %q", text, err, want)
		}
	}
}
