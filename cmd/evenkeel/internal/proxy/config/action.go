package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Redirect answers with a Location.
type Redirect struct {
	To     Template
	Status int
}

// Respond answers with a fixed reply.
type Respond struct {
	Status int
	Body   string
}

// Share is an upstream's part of a split.
type Share struct {
	Upstream string
	Weight   int
}

// actionFields are the keys that say what becomes of a route's requests. They
// must follow those of its path.
func actionFields(r *Route, upstreams []string) []field {
	return []field{
		optional("upstream", value(&r.Upstream, oneOf("upstream", upstreams))),
		optional("split", func(n node) { r.Split = decodeSplit(n, upstreams) }),
		optional("redirect", func(n node) { r.Redirect = decodeRedirect(n, r.Names()) }),
		optional("respond", func(n node) { r.Respond = decodeRespond(n) }),
		optional("rewrite", value(&r.Rewrite, pointer(func(s string) (string, error) { return parseRewrite(s, r) }))),
		optional("max_body", value(&r.MaxBody, parseSize)),
	}
}

// checkAction sees that the route at n has one action, and no key that this would ignore.
func checkAction(n node, r *Route) {
	action := ""
	var forwarding []node
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i].Value
		at := node{d: n.d, key: key, line: n.Content[i].Line}
		switch key {
		case "upstream", "split", "redirect", "respond":
			if action != "" {
				at.failf("the route has %s already; keep one of upstream, split, redirect and respond", action)
			}
			action = key
		case "rewrite", "preserve_host", "request_headers", "timeout", "attempt_timeout", "retries", "breaker":
			forwarding = append(forwarding, at)
		}
	}
	if action == "" {
		n.failf(`"upstream" is missing; add it, or split, redirect or respond`)
	}
	if r.Redirect != nil || r.Respond != nil {
		for _, n := range forwarding {
			n.failf("a route with %s sends nothing upstream; remove this key", action)
		}
	}
	r.Name = cmp.Or(r.Name, r.Upstream, action)
}

// Upstreams names those that the route sends requests to.
func (r *Route) Upstreams() []string {
	if r.Upstream != "" {
		return []string{r.Upstream}
	}
	var names []string
	for _, share := range r.Split {
		names = append(names, share.Upstream)
	}
	return names
}

func decodeSplit(n node, upstreams []string) []Share {
	var split []Share
	before, total := len(n.d.errs), 0
	n.entries(func(name string, n node) {
		share := Share{Upstream: name}
		if _, err := oneOf("upstream", upstreams)(name); err != nil {
			n.failf("%w", err)
		}
		value(&share.Weight, between(0, 1_000_000))(n)
		split, total = append(split, share), total+share.Weight
	})
	if total == 0 && len(n.d.errs) == before {
		n.failf("no upstream has a share; give one a weight above zero, as in {stable: 9, canary: 1}")
	}
	return split
}

func decodeRedirect(n node, names []string) *Redirect {
	r := &Redirect{Status: http.StatusFound}
	to := value(&r.To, func(s string) (Template, error) { return parseLocation(s, names) })
	if n.Kind == yaml.ScalarNode {
		to(n)
		return r
	}
	n.fields(
		required("to", to),
		optional("status", value(&r.Status, func(s string) (int, error) {
			if !slices.Contains([]string{"301", "302", "303", "307", "308"}, s) {
				return 0, fmt.Errorf("write 301, 302, 303, 307 or 308, not %q", truncate(s))
			}
			return strconv.Atoi(s)
		})),
	)
	return r
}

// locationStart is a URL up to the end of its host and port, or the start of a relative one.
var locationStart = regexp.MustCompile(`^(?:(?:(?i:https?:)|\{scheme\}:)?//([^/?#]+?)(?:[/?#]|\{uri\}|$)|\.{0,2}/(?:[^/]|$)|\{uri\})`)

// parseLocation reads where a redirect leads. names are those of the route's path.
func parseLocation(s string, names []string) (Template, error) {
	t := NewTemplate(s)
	if err := cmp.Or(refuseNginxVariable(s), refuseNumberedGroup(s), t.check(slices.Concat(names, requestNames))); err != nil {
		return nil, err
	}
	for _, name := range t.Names() {
		if slices.Contains(names, name) && slices.Contains(requestNames, name) {
			return nil, fmt.Errorf("{%s} is both a part of the path and a placeholder of the proxy's; rename it in the path", name)
		}
	}
	start := locationStart.FindStringSubmatch(s)
	if start == nil {
		return nil, fmt.Errorf("%q is neither a URL nor a path; begin it with https://, http:// or /", truncate(s))
	}
	for _, name := range NewTemplate(start[1]).Names() {
		if name != Host {
			return nil, fmt.Errorf("with {%s} in its host, callers could lead others to any site; put a slash before it", name)
		}
	}
	sample := t.Fill(func(name string) string {
		if name == URI {
			return "/"
		}
		return "x"
	})
	if _, err := url.Parse(sample); err != nil || strings.ContainsAny(sample, ` {}\`) {
		return nil, fmt.Errorf("%q is not a URL; write one such as https://example.com/new, with %%20 for a space", truncate(s))
	}
	return t, nil
}

func refuseNumberedGroup(s string) error {
	if group := numberedGroup.FindString(s); group != "" {
		return fmt.Errorf("%s is a group by number; name it in path_regex, as in (?P<id>...), and write {id}, or write %%24 for a plain $", group)
	}
	return nil
}

// parseRewrite reads what replaces the part of a path that r matches. Only a
// whole path keeps a final slash.
func parseRewrite(s string, r *Route) (string, error) {
	t := NewTemplate(s)
	if err := cmp.Or(refuseNumberedGroup(s), t.check(r.Names())); err != nil {
		return "", err
	}
	sample := t.Fill(func(string) string { return "x" })
	if foreignSyntax(sample) != "" {
		return "", fmt.Errorf("%q has a pattern or a variable; write plain text, with {name} for a part of the route's path, "+
			"and escape a character that is meant as it stands, as in %%24 for $", truncate(s))
	}
	if _, err := parsePrefix(s); err != nil {
		return "", err
	}
	for i := 0; i < len(t); i += 2 {
		t[i] = escapePath(decoded(t[i]))
	}
	if r.Exact || r.Regex != nil {
		return t.String(), nil
	}
	return strings.TrimSuffix(t.String(), "/"), nil
}

func decodeRespond(n node) *Respond {
	r := &Respond{Status: http.StatusOK}
	n.fields(
		optional("status", value(&r.Status, between(200, 599))),
		optional("body", text(&r.Body, func(s string) (string, error) {
			if s != "" && slices.Contains([]int{http.StatusNoContent, http.StatusResetContent, http.StatusNotModified}, r.Status) {
				return "", fmt.Errorf("a reply of status %d has no body; remove it", r.Status)
			}
			return s, nil
		})),
	)
	return r
}

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d{1,2})?)\s*([a-z]*)$`)
	// A letter alone counts in powers of two, as in nginx.
	sizeUnits = map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
		"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40,
	}
)

// parseSize reads a limit in bytes, and returns zero for none.
func parseSize(s string) (int64, error) {
	if strings.EqualFold(s, "none") {
		return 0, nil
	}
	if m := sizePattern.FindStringSubmatch(strings.ToLower(s)); m != nil {
		number, _ := strconv.ParseFloat(m[1], 64) // One that is too large is infinite.
		if number == 0 {
			return 0, errors.New("zero could mean no body or no limit; write none for no limit")
		}
		if size := number * sizeUnits[m[2]]; size >= 1 && size < 1<<62 {
			return int64(size), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size; write one such as 512KiB, 10MiB or 1GB", truncate(s))
}

var headerLike = regexp.MustCompile(`(?i)^(authorization|cookie|\w+(-\w+)+)$`)

// decodePer reads what a rate limit counts by.
func decodePer(n node, limit *RateLimit) {
	if n.Kind == yaml.MappingNode {
		n.fields(required("header", value(&limit.Header, parseMatchedName)))
		limit.PerClient = true
		return
	}
	value(&limit.Header, func(s string) (string, error) {
		switch {
		case strings.EqualFold(s, "client"):
			return "", nil
		case !headerLike.MatchString(s) || strings.EqualFold(s, "client-ip"):
			return "", fmt.Errorf("write client, or a header as in {header: X-Api-Key}, not %q", truncate(s))
		}
		return parseMatchedName(s)
	})(n)
	limit.PerClient = true
}
