package route

import (
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// A tree holds routes by the segments of their paths, so that a lookup's time
// does not grow with their number. It ignores letter case, so as to give the
// routes that a path nearly matches too.
type tree struct {
	entries     []*entry // Their paths end here.
	literal     map[string]*tree
	longest     int // No key of literal is longer.
	placeholder *tree
}

func (t *tree) add(e *entry) {
	for _, segment := range e.segments {
		t = t.branch(strings.ToLower(segment))
	}
	t.entries = append(t.entries, e)
}

func (t *tree) branch(segment string) *tree {
	if segment == config.AnySegment {
		if t.placeholder == nil {
			t.placeholder = new(tree)
		}
		return t.placeholder
	}
	if t.literal == nil {
		t.literal = map[string]*tree{}
	}
	if t.literal[segment] == nil {
		t.literal[segment] = new(tree)
		t.longest = max(t.longest, len(segment))
	}
	return t.literal[segment]
}

// collect appends the entries whose segments path begins with.
func (t *tree) collect(found []*entry, path string) []*entry {
	for t != nil {
		found = append(found, t.entries...)
		if path == "" || t.literal == nil && t.placeholder == nil {
			break
		}
		rest := after(path, 1)
		if t.placeholder != nil {
			found = t.placeholder.collect(found, rest)
		}
		t, path = t.child(path[1:len(path)-len(rest)]), rest
	}
	return found
}

// child folds the segment on the stack, unless it is very long.
func (t *tree) child(segment string) *tree {
	if len(segment) > t.longest {
		return nil
	}
	var room [64]byte
	lower := append(room[:0], segment...)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c | 0x20
		}
	}
	return t.literal[string(lower)]
}
