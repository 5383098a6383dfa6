// Package route matches requests to routes, and refuses those paths that the
// proxy and an upstream could read in different ways.
package route

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// Match returns these in place of a route's index.
const (
	NotFound  = -1
	Ambiguous = -2
)

// Table finds the most specific route for a request: by host (exact, then the
// longest wildcard, then any), then by the path with the most segments, a literal
// one before a placeholder, then by method.
type Table struct {
	byHost map[string][]entry // The keys have the forms "example.com", ".example.com" and "".
	named  bool               // Some route has hosts.
}

type entry struct {
	prefix
	methods []string
	guarded bool
	index   int
}

// NewTable indexes the routes of a listener.
func NewTable(routes []config.Route) *Table {
	t := &Table{byHost: map[string][]entry{}}
	for i, r := range routes {
		e := entry{newPrefix(r.Path), r.Methods, r.Guarded(), i}
		for _, host := range r.Hosts {
			host = strings.TrimPrefix(host, "*")
			t.byHost[host], t.named = append(t.byHost[host], e), true
		}
		if r.Hosts == nil {
			t.byHost[""] = append(t.byHost[""], e)
		}
	}
	for _, entries := range t.byHost {
		slices.SortStableFunc(entries, func(a, b entry) int {
			return cmp.Or(a.compare(&b.prefix), a.rank()-b.rank())
		})
	}
	return t
}

// rank puts a route that names HEAD before one that only implies it by GET.
func (e entry) rank() int {
	switch {
	case e.methods == nil:
		return 2
	case slices.Contains(e.methods, http.MethodHead):
		return 0
	}
	return 1
}

// allows ignores letter case, because some servers do.
func (e *entry) allows(method string) bool {
	for _, m := range e.methods {
		if strings.EqualFold(m, method) || m == http.MethodGet && strings.EqualFold(method, http.MethodHead) {
			return true
		}
	}
	return e.methods == nil
}

// Match returns the index of the route for a request, whose path is as it was
// on the wire. The result is Ambiguous if a normalised form of the path would
// take another route.
func (t *Table) Match(method, host, path string) int {
	if t.named {
		host = bareHost(host)
	}
	if isNormal(path) {
		return t.find(method, host, path)
	}
	forms := normalForms(path)
	index := t.find(method, host, forms[0])
	for _, form := range forms[1:] {
		if t.find(method, host, form) != index {
			return Ambiguous
		}
	}
	return index
}

func (t *Table) find(method, host, path string) int {
	index := NotFound
	var skipped []*entry // These routes would have won, but for letter case.
	t.each(host, func(e *entry) bool {
		if !e.covers(path) {
			if e.guarded && e.coversFolded(path) && e.allows(method) {
				skipped = append(skipped, e)
			}
			return true
		}
		if !e.allows(method) {
			return true
		}
		index = e.index
		if slices.ContainsFunc(skipped, e.bypasses) {
			index = Ambiguous
		}
		return false
	})
	return index
}

// bypasses reports whether taking e avoids the auth of a route that a request
// missed by letter case alone. Many servers ignore case, so /ADMIN must not
// slip past /admin, unless the config itself gives that spelling a route.
func (e *entry) bypasses(skipped *entry) bool {
	return !skipped.coversFolded(e.shape) || e.compare(&skipped.prefix) >= 0 && !e.guarded
}

// each visits the routes for a host, best first, until visit returns false.
func (t *Table) each(host string, visit func(*entry) bool) {
	if !t.named {
		host = ""
	}
	for {
		entries := t.byHost[host]
		for i := range entries {
			if !visit(&entries[i]) {
				return
			}
		}
		if host == "" {
			return
		}
		if dot := strings.IndexByte(host[1:], '.'); dot >= 0 {
			host = host[1+dot:]
		} else {
			host = ""
		}
	}
}

// Methods lists those that some route would accept for this host and path.
func (t *Table) Methods(host, path string) []string {
	var methods []string
	path = normalForms(path)[0]
	t.each(bareHost(host), func(e *entry) bool {
		if e.covers(path) {
			methods = append(methods, e.methods...)
		}
		return true
	})
	if slices.Contains(methods, http.MethodGet) {
		methods = append(methods, http.MethodHead)
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}

// bareHost is a Host header in the form of a route's hosts.
func bareHost(host string) string {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		host, _, _ = strings.Cut(inner, "]")
	} else {
		host, _, _ = strings.Cut(host, ":")
	}
	return strings.ToLower(strings.TrimRight(host, "."))
}
