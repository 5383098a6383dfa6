package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/overlap"
)

// HeaderMatch is a header that a request must have, with exactly this value.
type HeaderMatch struct{ Name, Value string }

// Regex is the value of path_regex.
type Regex struct {
	Written string
	*regexp.Regexp
}

// matchFields are the keys that name a route, and say which requests it takes.
func matchFields(r *Route) []field {
	given := ""
	path := func(decode func(node)) func(node) {
		return func(n node) {
			if given != "" {
				n.failf("the route has %s already; keep one, or make two routes", given)
			}
			given = n.key
			decode(n)
		}
	}
	return []field{
		optional("name", value(&r.Name, parseName)),
		optional("hosts", list(&r.Hosts, parseHostPattern)),
		optional("methods", list(&r.Methods, parseMethod)),
		optional("path", path(value(&r.Path, parseRoutePath))),
		optional("path_exact", path(func(n node) {
			r.Exact = true
			value(&r.Path, parseExactPath)(n)
		})),
		optional("path_regex", path(value(&r.Regex, parseRegex))),
		optional("match_headers", func(n node) {
			headerEntries(n, parseMatchedName, func(name string, n node) {
				match := HeaderMatch{Name: name}
				text(&match.Value, parseMatchedValue)(n)
				r.MatchHeaders = append(r.MatchHeaders, match)
			})
			slices.SortFunc(r.MatchHeaders, func(a, b HeaderMatch) int { return cmp.Compare(a.Name, b.Name) })
		}),
	}
}

func parseExactPath(s string) (string, error) {
	if restOfPath.MatchString(s) {
		return "", fmt.Errorf("%q ends in a wildcard; remove it and write path, which matches all that is below it", truncate(s))
	}
	path, err := parseRoutePath(s)
	if strings.HasSuffix(s, "/") {
		path += "/"
	}
	return path, err
}

var (
	percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	regexModifier = regexp.MustCompile(`^~\*?\s*[\^/\\(]`)
)

func parseRegex(s string) (*Regex, error) {
	if regexModifier.MatchString(s) {
		return nil, fmt.Errorf("%q begins with a modifier; remove the ~, and write (?i) in place of ~*", truncate(s))
	}
	if _, err := regexp.Compile(s); err != nil {
		if fault, ok := errors.AsType[*syntax.Error](err); ok {
			err = fmt.Errorf("%s at %q", fault.Code, truncate(fault.Expr))
		}
		return nil, fmt.Errorf("%w; write an expression in RE2's syntax, which has no lookaround or back-references, in single quotes", err)
	}
	if escape := percentEscape.FindString(s); escape != "" {
		return nil, fmt.Errorf("%q has %s, but it is matched against the decoded path; write the character itself", truncate(s), escape)
	}
	// A dot matches a newline too, or %0A would take a path past the route.
	re, err := regexp.Compile("(?s)" + s)
	if err != nil {
		return nil, err
	}
	if _, possible := overlap.Find([]*overlap.Pattern{overlap.MustCompile(re.String())}, nil); !possible {
		return nil, fmt.Errorf("%q matches no path; a path begins with a slash, as in ^/api/", truncate(s))
	}
	return &Regex{s, re}, nil
}

func parseMatchedName(s string) (string, error) {
	name, err := parseHeaderName(s)
	switch name {
	case "Host":
		return "", errors.New("the host is matched by the route's hosts; write that key")
	case "Transfer-Encoding", "Trailer", "Expect":
		return "", fmt.Errorf("%s is not the same in each version of HTTP; remove it", name)
	}
	return name, err
}

func parseMatchedValue(s string) (string, error) {
	s, err := parseHeaderValue(s)
	if err == nil && (s == "*" || strings.ContainsAny(s[:1], "^~") || strings.Contains(s, ".*")) {
		err = errors.New("a value is compared as it stands, and this looks like a pattern; give each value a route of its own")
	}
	return s, err
}

// Names are those of the placeholders in a route's path, or of its regex's groups.
func (r *Route) Names() []string {
	if r.Regex != nil {
		return slices.DeleteFunc(slices.Clone(r.Regex.SubexpNames()), func(name string) bool { return name == "" })
	}
	return NewTemplate(r.Path).Names()
}

// Pattern is equal for routes that match the same paths and headers.
func (r *Route) Pattern() string {
	pattern := Shape(r.Path)
	if r.Regex != nil {
		pattern = "~" + r.Regex.Written
	} else if r.Exact {
		pattern = "=" + pattern
	}
	if r.MatchHeaders != nil {
		pattern += fmt.Sprintf(" %q", r.MatchHeaders)
	}
	return pattern
}

// CompareConditions orders routes that have the same path, the winner first: one
// that has methods, then the one with more headers, and then one that names HEAD,
// which the other may only imply by GET.
func CompareConditions(a, b *Route) int {
	first := func(mine, theirs bool) int {
		switch {
		case mine == theirs:
			return 0
		case mine:
			return -1
		}
		return 1
	}
	return cmp.Or(first(a.Methods != nil, b.Methods != nil), len(b.MatchHeaders)-len(a.MatchHeaders),
		first(slices.Contains(a.Methods, http.MethodHead), slices.Contains(b.Methods, http.MethodHead)))
}

// Allows reports whether the route takes a method. It ignores letter case,
// because some servers do.
func (r *Route) Allows(method string) bool {
	for _, m := range r.Methods {
		if strings.EqualFold(m, method) || m == http.MethodGet && strings.EqualFold(method, http.MethodHead) {
			return true
		}
	}
	return r.Methods == nil
}
