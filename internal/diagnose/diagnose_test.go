package diagnose

import (
	"strings"
	"testing"
)

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		`h3=":443"; ma=60 é`:     `h3=":443"; ma=60 é`,
		"a\x1b[2J\r\nb":          `a\x1b[2J\r\nb`,
		"\u009b31m\u202e\xff":    `\u009b31m\u202e` + "\uFFFD",
		strings.Repeat("é", 201): strings.Repeat("é", 200) + "...",
	} {
		if got := Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestColourOnlyOnATerminalThatWantsIt(t *testing.T) {
	for _, c := range []struct {
		terminal bool
		noColor  string
		want     bool
	}{{true, "", true}, {true, "1", false}, {false, "", false}} {
		t.Setenv("NO_COLOR", c.noColor)
		p := Page{colour: wantsColour(c.terminal)}
		p.Findings([]Finding{{ID: "id"}})
		if got := strings.Contains(p.String(), "\x1b"); got != c.want {
			t.Errorf("%+v: colour is %v", c, got)
		}
	}
}
