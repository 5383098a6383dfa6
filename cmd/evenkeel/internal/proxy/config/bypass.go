package config

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/overlap"
)

// maxOpenings bounds the open routes that one comparison allows for. To ignore
// the rest can only ask for an `auth: none` that is not needed.
const maxOpenings = 16

// checkBypasses refuses the routes of a listener that would let callers avoid
// auth in a way that the file does not show. nodes has each route's node.
func checkBypasses(routes []Route, nodes []node) {
	fromAuth := map[string]int{}
	var guards Route // It has each kind of guard that any route has.
	for i, r := range routes {
		if r.Callers.Identities != nil {
			guards.Callers = r.Callers
		}
		if r.Auth != nil {
			guards.Auth = r.Auth
			for _, name := range r.Auth.Headers {
				fromAuth[name] = nodes[i].line
			}
		}
	}
	leads := sync.OnceValue(func() []string { return leadsOf(routes) })
	for i := range routes {
		r := &routes[i]
		for _, match := range r.MatchHeaders {
			if line, ok := fromAuth[match.Name]; ok && match.Name != "Authorization" && match.Name != "Cookie" {
				nodes[i].failf("%s comes from the auth service on line %d, but a route is chosen before auth, so any caller could send it; remove it from match_headers", match.Name, line)
			}
			if slices.ContainsFunc(r.Edits.Request, func(e HeaderEdit) bool { return e.Name == match.Name && e.Derived() }) {
				nodes[i].failf("request_headers sets %s, but a route is chosen before that, so any caller could send it; remove it from match_headers", match.Name)
			}
		}
		if r.Regex == nil || r.NoAuth || r.lacks(&guards) == "" {
			continue
		}
		if guarded, example, ok := takenFrom(routes, leads(), i); ok {
			what := "may take requests"
			if example != "" {
				what = fmt.Sprintf("takes requests such as %q", truncate(example))
			}
			nodes[i].failf("this path_regex %s from the route on line %d, and so past its %[3]s; give this route %[3]s too, or write `auth: none` if they may pass",
				what, nodes[guarded].line, r.lacks(&routes[guarded]))
		}
	}
}

// lacks names a key by which other turns callers away and r does not, if there is one.
// Neither kind of guard stands in for the other.
func (r *Route) lacks(other *Route) string {
	switch {
	case other.Auth != nil && r.Auth == nil:
		return "auth"
	case other.Callers.Identities != nil && r.Callers.Identities == nil:
		return "allow_callers"
	}
	return ""
}

// leadsOf returns the text that each route's paths begin with, up to any character
// beyond ASCII, in lower case and without a final slash. Most pairs of routes are
// told apart by this alone.
func leadsOf(routes []Route) []string {
	leads := make([]string, len(routes))
	for i, r := range routes {
		lead, _, _ := strings.Cut(r.Path, "{")
		lead = decoded(lead)
		if r.Regex != nil {
			lead = overlap.MustCompile(r.Regex.String()).Lead()
		}
		if end := strings.IndexFunc(lead, func(c rune) bool { return c > unicode.MaxASCII }); end >= 0 {
			lead = lead[:end]
		}
		leads[i] = strings.ToLower(strings.TrimSuffix(lead, "/"))
	}
	return leads
}

// takenFrom finds a guarded route that loses some request to the regex route at index.
func takenFrom(routes []Route, leads []string, index int) (guarded int, example string, ok bool) {
	r := &routes[index]
	pattern := overlap.MustCompile(r.Regex.String())
	var near []int
	var open []*Route
	for i := range routes {
		other := &routes[i]
		switch {
		case !strings.HasPrefix(leads[i], leads[index]) && !strings.HasPrefix(leads[index], leads[i]) || !pattern.MayBegin(leads[i]):
		case r.lacks(other) != "":
			near = append(near, i)
		case other.Guarded():
		case other.Regex == nil && other.Methods == nil && other.MatchHeaders == nil && len(open) < maxOpenings:
			open = append(open, other)
		}
	}
	for _, i := range near {
		g := &routes[i]
		if !outranks(r, g, index < i) {
			continue
		}
		// What an open route takes from g anyway is not under its auth.
		var except []*overlap.Pattern
		for _, o := range open {
			if g.Regex == nil && !g.Exact && slices.Equal(o.Hosts, g.Hosts) && (o.Exact || strings.Count(o.Path, "/") > strings.Count(g.Path, "/")) {
				except = append(except, overlap.MustCompile(expression(o)))
			}
		}
		for _, spelling := range looseExpressions(g) {
			if example, ok := overlap.Find([]*overlap.Pattern{pattern, overlap.MustCompile(spelling)}, except); ok {
				return i, example, true
			}
		}
	}
	return 0, "", false
}

// outranks reports whether the regex route r would win some request that g
// matches too, if their paths allowed it.
func outranks(r, g *Route, earlier bool) bool {
	if r.Methods != nil && !slices.ContainsFunc(r.Methods, g.Allows) && !slices.ContainsFunc(g.Methods, r.Allows) {
		return false
	}
	winsTie := !g.Exact
	if g.Regex != nil {
		winsTie = earlier
		if order := CompareConditions(r, g); order != 0 && g.Regex.Written == r.Regex.Written {
			winsTie = order < 0
		}
	}
	if g.Hosts == nil {
		return r.Hosts != nil || winsTie
	}
	for _, mine := range r.Hosts {
		for _, theirs := range g.Hosts {
			suffix, wild := strings.CutPrefix(theirs, "*")
			if mine == theirs && winsTie || mine != theirs && wild && strings.HasSuffix(mine, suffix) {
				return true
			}
		}
	}
	return false
}

// expression matches the decoded paths that a route does.
func expression(r *Route) string {
	if r.Regex != nil {
		return r.Regex.String()
	}
	segments := strings.Split(Shape(r.Path), "/")
	for i, segment := range segments {
		switch {
		case segment != AnySegment:
			segments[i] = regexp.QuoteMeta(strings.ToValidUTF8(decoded(segment), "\ufffd"))
		case i < len(segments)-1:
			segments[i] = "[^/]*"
		default:
			segments[i] = "[^/]+"
		}
	}
	if r.Exact {
		return "^" + strings.Join(segments, "/") + "$"
	}
	return "^" + strings.Join(segments, "/") + "(/|$)"
}

// looseExpressions match a route's paths, and those that many servers take for
// the same: in other letter case, or with a final slash more or less.
func looseExpressions(r *Route) []string {
	strict := expression(r)
	loose := "(?i)" + strict
	if r.Exact {
		loose = strings.TrimSuffix(strings.TrimSuffix(loose, "$"), "/") + "/?$"
	}
	if r.Regex != nil && strings.HasSuffix(loose, "$") && !strings.HasSuffix(loose, `\$`) {
		loose = strings.TrimSuffix(loose, "$") + "/?$"
	}
	return []string{strict, loose}
}

// decoded is for the escaped text of a route's Path, which is always valid.
func decoded(path string) string {
	plain, _ := url.PathUnescape(path)
	return plain
}
