package route

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// kind is how a route matches paths. The lower one wins.
type kind int8

const (
	byExactPath kind = iota
	byRegex
	byPrefix
)

// An entry is a route in a table.
type entry struct {
	prefix
	kind   kind
	ending string         // It is what follows the segments of an exact path: a slash or nothing.
	folded *regexp.Regexp // It is a guarded route's regex, without regard to letter case.

	route       *config.Route
	guarded     bool // The route keeps some callers, or all, from what is behind it.
	index, rank int  // These are its places in the file and in the order of precedence.
}

func newEntry(r *config.Route, index int) *entry {
	path := strings.TrimSuffix(r.Path, "/")
	e := &entry{prefix: newPrefix(path), kind: byPrefix, ending: r.Path[len(path):], route: r, index: index}
	e.guarded = r.Guarded() || r.Respond != nil && r.Respond.Status >= http.StatusBadRequest
	if r.Exact {
		e.kind = byExactPath
	} else if r.Regex != nil {
		e.kind = byRegex
		if e.guarded {
			e.folded = regexp.MustCompile("(?i)" + r.Regex.String())
		}
	}
	return e
}

func (e *entry) accepts(method string, header http.Header) bool {
	return e.route.Allows(method) && e.hasHeaders(header)
}

func (e *entry) hasHeaders(header http.Header) bool {
	for _, want := range e.route.MatchHeaders {
		if !slices.Contains(header[want.Name], want.Value) {
			return false
		}
	}
	return true
}

// matches takes a decoded path for a regex, and otherwise a normal form.
func (e *entry) matches(path string) bool {
	switch e.kind {
	case byRegex:
		return e.route.Regex.MatchString(path)
	case byExactPath:
		return e.covers(path) && after(path, len(e.segments)) == e.ending
	}
	return e.covers(path)
}

// nearlyMatches is matches as on the many servers that ignore letter case, or a final slash.
func (e *entry) nearlyMatches(path string) bool {
	switch e.kind {
	case byRegex:
		other, slash := strings.CutSuffix(path, "/")
		if !slash {
			other += "/"
		}
		return e.folded.MatchString(path) || other != "" && e.folded.MatchString(other)
	case byExactPath:
		return e.coversFolded(path) && len(after(path, len(e.segments))) <= len("/")
	}
	return e.coversFolded(path)
}

// bypasses reports whether taking e avoids the guard of a route that a request
// nearly matched. So /ADMIN cannot slip past /admin, unless the config itself
// gives that spelling a route.
func (e *entry) bypasses(skipped *entry) bool {
	if e.kind == byPrefix && skipped.kind == byPrefix {
		return !skipped.coversFolded(e.shape) || e.compare(&skipped.prefix) >= 0 && !e.guarded
	}
	return e.kind != byExactPath || !e.literal || skipped.kind == byPrefix
}
