// Package route matches requests to routes, and refuses those paths that the
// proxy and an upstream could read in different ways.
package route

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/internal/proxy/config"
)

// What Match returns in place of a route's index.
const (
	NotFound  = -1
	Ambiguous = -2
)

// Table finds the most specific route for a request: by host (exact, then the
// longest wildcard, then any), then by the longest path, then by method.
type Table struct {
	byHost map[string][]entry // keys are "example.com", ".example.com" and ""
	named  bool               // some route has hosts
}

type entry struct {
	path    string
	methods []string
	guarded bool
	index   int
}

// NewTable indexes the routes of a listener.
func NewTable(routes []config.Route) *Table {
	t := &Table{byHost: map[string][]entry{}}
	for i, r := range routes {
		e := entry{r.Path, r.Methods, r.Auth != nil, i}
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
			return cmp.Or(len(b.path)-len(a.path), a.rank()-b.rank())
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
	index, skipped := NotFound, -1
	t.each(host, func(e *entry) bool {
		if !onBoundary(path, len(e.path)) || !e.allows(method) {
			return true
		}
		if path[:len(e.path)] != e.path {
			// Many servers ignore case, so /ADMIN must not slip past /admin's
			// auth by way of a shorter route.
			if e.guarded && strings.EqualFold(path[:len(e.path)], e.path) {
				skipped = max(skipped, len(e.path))
			}
			return true
		}
		if index = e.index; skipped > len(e.path) || skipped == len(e.path) && !e.guarded {
			index = Ambiguous
		}
		return false
	})
	return index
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
		if under(path, e.path) {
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

// onBoundary reports whether the first n bytes of path are whole segments.
func onBoundary(path string, n int) bool {
	return len(path) == n || len(path) > n && path[n] == '/'
}

func under(path, prefix string) bool {
	return strings.HasPrefix(path, prefix) && onBoundary(path, len(prefix))
}
