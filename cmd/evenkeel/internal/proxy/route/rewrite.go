package route

import (
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// A Rewriter makes the path that is sent upstream from one that its route matches.
type Rewriter struct {
	route    *config.Route
	to       config.Template // It takes the place of the leading segments, or of the whole path.
	segments int
	whole    bool
}

// NewRewriter returns one for a route whose upstream has this base path, or nil
// if paths stay as they are.
func NewRewriter(r *config.Route, base string) *Rewriter {
	if r.Rewrite == nil {
		if base == "" {
			return nil
		}
		return &Rewriter{route: r, to: config.Template{base}}
	}
	w := &Rewriter{r, config.NewTemplate(base + *r.Rewrite), strings.Count(r.Path, "/"), r.Exact || r.Regex != nil}
	if !w.whole && len(w.to) == 1 && w.to[0] == r.Path {
		return nil
	}
	return w
}

// Rewrite keeps byte for byte whatever it takes from path. It fails if some
// normalised form of the result would lead elsewhere than the rewrite says.
func (w *Rewriter) Rewrite(path string) (string, bool) {
	rest := ""
	if !w.whole {
		rest = after(path, w.segments)
	}
	if len(w.to) > 1 {
		return w.fill(Parts(w.route, path), rest)
	}
	path = w.to[0] + rest
	if path == "" {
		return "/", true
	}
	if w.whole || isNormal(path) {
		return path, true
	}
	escapes := func(form string) bool { return !under(form, w.to[0]) }
	return path, !slices.ContainsFunc(normalForms(path), escapes)
}

// fill allows no dot segment at all, since a part may be any piece of a segment.
func (w *Rewriter) fill(parts map[string]string, rest string) (string, bool) {
	for i := 1; i < len(w.to); i += 2 {
		// A parameter would swallow the text that follows it in its segment.
		if next := w.to[i+1]; next != "" && next[0] != '/' && strings.Contains(decode(parts[w.to[i]]), ";") {
			return "", false
		}
	}
	path := w.to.Fill(func(name string) string { return parts[name] }) + rest
	return path, isNormal(path) || !slices.ContainsFunc(normalForms(path), hasDotSegment)
}

func hasDotSegment(path string) bool {
	return strings.Contains(path+"/", "/./") || strings.Contains(path+"/", "/../")
}

// Parts returns what each {name} or named group of a route stands for in a path
// that the route matches, spelt as it is there.
func Parts(r *config.Route, path string) map[string]string {
	parts := map[string]string{}
	if r.Regex == nil {
		have := strings.Split(path, "/")
		for i, segment := range strings.Split(r.Path, "/") {
			if strings.HasPrefix(segment, "{") {
				parts[strings.Trim(segment, "{}")] = have[i]
			}
		}
		return parts
	}
	// skip returns the offset in path of a byte of its decoded form.
	skip := func(bytes int) (offset int) {
		for range bytes {
			_, width := firstByte(path[offset:])
			offset += width
		}
		return offset
	}
	at := r.Regex.FindStringSubmatchIndex(decode(path))
	for i, name := range r.Regex.SubexpNames() {
		if name != "" && at[2*i] >= 0 {
			parts[name] = path[skip(at[2*i]):skip(at[2*i+1])]
		}
	}
	return parts
}
