package route

import (
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// A prefix is the path of a route: whole segments, each literal or a placeholder.
type prefix struct {
	shape    string
	segments []string
	literal  bool // It has no placeholder.
}

func newPrefix(path string) prefix {
	shape := config.Shape(path)
	segments := strings.Split(shape, "/")[1:]
	return prefix{shape, segments, !slices.Contains(segments, config.AnySegment)}
}

// compare puts the prefix with more segments first. Of two with as many, the
// first to have a literal where the other has a placeholder comes first.
func (p *prefix) compare(q *prefix) int {
	if longer := len(q.segments) - len(p.segments); longer != 0 {
		return longer
	}
	for i, segment := range p.segments {
		switch mine, theirs := segment == config.AnySegment, q.segments[i] == config.AnySegment; {
		case theirs && !mine:
			return -1
		case mine && !theirs:
			return 1
		}
	}
	return 0
}

// covers reports whether path begins with the prefix.
func (p *prefix) covers(path string) bool {
	if p.literal {
		return under(path, p.shape)
	}
	return p.walk(path, func(a, b string) bool { return a == b })
}

// coversFolded is covers without regard to letter case.
func (p *prefix) coversFolded(path string) bool { return p.walk(path, strings.EqualFold) }

// walk compares segment by segment. A placeholder takes an empty segment too,
// as on some servers, but not the nothing that follows a final slash.
func (p *prefix) walk(path string, equal func(a, b string) bool) bool {
	for _, want := range p.segments {
		if len(path) <= len("/") {
			return false
		}
		path = path[1:]
		end := strings.IndexByte(path, '/')
		if end < 0 {
			end = len(path)
		}
		if want != config.AnySegment && !equal(path[:end], want) {
			return false
		}
		path = path[end:]
	}
	return true
}

// under reports whether path begins with the whole segments of literal.
func under(path, literal string) bool {
	return strings.HasPrefix(path, literal) && (len(path) == len(literal) || path[len(literal)] == '/')
}
