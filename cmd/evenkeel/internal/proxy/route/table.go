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

// Table finds the route for a request. It goes by host (exact, then the longest
// wildcard, then any), and then by path: an exact one, a regex in the order of
// the file, the prefix with the most segments. Method and headers decide between
// routes of the same path.
type Table struct {
	byHost  map[string]*site // The keys have the forms "example.com" and ".example.com".
	anyHost site
}

// A site holds the routes of one host pattern.
type site struct {
	paths   tree
	regexes []*entry
}

// NewTable indexes the routes of a listener.
func NewTable(routes []config.Route) *Table {
	entries := make([]*entry, len(routes))
	for i := range routes {
		entries[i] = newEntry(&routes[i], i)
	}
	slices.SortStableFunc(entries, func(a, b *entry) int {
		if a.kind != b.kind || a.kind == byRegex {
			return int(a.kind - b.kind)
		}
		return cmp.Or(a.compare(&b.prefix), config.CompareConditions(a.route, b.route))
	})
	t := &Table{byHost: map[string]*site{}}
	for rank, e := range entries {
		e.rank = rank
		for _, host := range e.route.Hosts {
			host = strings.TrimPrefix(host, "*")
			if t.byHost[host] == nil {
				t.byHost[host] = new(site)
			}
			t.byHost[host].add(e)
		}
		if e.route.Hosts == nil {
			t.anyHost.add(e)
		}
	}
	return t
}

func (s *site) add(e *entry) {
	if e.kind == byRegex {
		s.regexes = append(s.regexes, e)
	} else {
		s.paths.add(e)
	}
}

// Match returns the index of the route for a request, whose path is as it was
// on the wire. The result is Ambiguous if a normalised form of the path would
// take another route.
func (t *Table) Match(method, host, path string, header http.Header) int {
	if len(t.byHost) > 0 {
		host = BareHost(host)
	}
	if isNormal(path) {
		return t.find(method, host, path, header)
	}
	forms := normalForms(path)
	index := t.find(method, host, forms[0], header)
	for _, form := range forms[1:] {
		if t.find(method, host, form, header) != index {
			return Ambiguous
		}
	}
	return index
}

func (t *Table) find(method, host, path string, header http.Header) int {
	index := NotFound
	var skipped []*entry // These routes would have won, but for letter case or a final slash.
	t.each(host, path, func(s *site, e *entry, path string) bool {
		if !e.accepts(method, header) {
			return true
		}
		if !e.matches(path) {
			if e.guarded && e.nearlyMatches(path) {
				skipped = append(skipped, e)
			}
			return true
		}
		if e.kind == byRegex {
			e = s.bestOfRegex(e, method, header)
		}
		index = e.index
		if slices.ContainsFunc(skipped, e.bypasses) {
			index = Ambiguous
		}
		return false
	})
	return index
}

// bestOfRegex lets method and headers decide among the routes with best's expression.
func (s *site) bestOfRegex(best *entry, method string, header http.Header) *entry {
	for _, e := range s.regexes {
		if e.route.Regex.Written == best.route.Regex.Written && config.CompareConditions(e.route, best.route) < 0 && e.accepts(method, header) {
			best = e
		}
	}
	return best
}

// A visitor is given a route, and the path in the spelling that this compares.
type visitor func(s *site, e *entry, path string) (more bool)

// each visits the routes that may match a host and path, best first.
func (t *Table) each(host, path string, visit visitor) {
	for len(t.byHost) > 0 && host != "" {
		if s := t.byHost[host]; s != nil && !s.each(path, visit) {
			return
		}
		dot := strings.IndexByte(host[1:], '.')
		if dot < 0 {
			break
		}
		host = host[1+dot:]
	}
	t.anyHost.each(path, visit)
}

func (s *site) each(path string, visit visitor) (more bool) {
	var room [16]*entry
	found := s.paths.collect(room[:0], path)
	slices.SortFunc(found, func(a, b *entry) int { return a.rank - b.rank })
	for ; len(found) > 0 && found[0].kind == byExactPath; found = found[1:] {
		if !visit(s, found[0], path) {
			return false
		}
	}
	if s.regexes != nil {
		plain := decode(path)
		for _, e := range s.regexes {
			if !visit(s, e, plain) {
				return false
			}
		}
	}
	for _, e := range found {
		if !visit(s, e, path) {
			return false
		}
	}
	return true
}

// Methods lists those that some route would accept for this request.
func (t *Table) Methods(host, path string, header http.Header) []string {
	var methods []string
	t.each(BareHost(host), normalForms(path)[0], func(_ *site, e *entry, path string) bool {
		if e.hasHeaders(header) && e.matches(path) {
			methods = append(methods, e.route.Methods...)
		}
		return true
	})
	if slices.Contains(methods, http.MethodGet) {
		methods = append(methods, http.MethodHead)
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}

// BareHost is a Host header in the form of a route's hosts.
func BareHost(host string) string {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		host, _, _ = strings.Cut(inner, "]")
	} else {
		host, _, _ = strings.Cut(host, ":")
	}
	return strings.ToLower(strings.TrimRight(host, "."))
}
