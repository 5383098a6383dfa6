package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Place is where a setting was given: a file and line, or a flag.
type Place struct {
	Source string
	Line   int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.Source
	}
	return fmt.Sprintf("%s:%d", p.Source, p.Line)
}

func (p Place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// suggest says how to fix a word that is not among the known ones.
func suggest(word string, known []string) string {
	if len(known) == 0 {
		return "none is defined"
	}
	best, least := "", 3 // More than two edits make a different word.
	for _, k := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(truncate(word)), strings.ToLower(k)); d < least && d < len(k) {
			best, least = k, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(known, ", ")
}

// truncate shortens a value for a message.
func truncate(s string) string {
	if len(s) > 80 {
		return s[:80] + "..."
	}
	return s
}
