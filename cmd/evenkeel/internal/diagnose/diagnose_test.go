package diagnose

import (
	"fmt"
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

func TestAdviceIsGivenOnce(t *testing.T) {
	var p Page
	p.Findings([]Finding{{Peer: "a:1", Advice: "Fix it."}, {Peer: "b:2", Advice: "Fix it."}, {Peer: "b:2", Advice: "Wait."}})
	if text := p.String(); strings.Count(text, "Fix it.") != 1 || !strings.Contains(text, "As for a:1.") || !strings.Contains(text, "Wait.") {
		t.Error(text)
	}
}

func TestRedact(t *testing.T) {
	for arg, want := range map[string]string{
		"https://me:hunter2@host/a?key=hunter2": "https://***@host/a?...",
		"https://hunter2@host":                  "https://***@host",
		` me:hun"ter@2@host`:                    " ***@host",
		"--rate=host?to=me:hunter2@other":       "--rate=host?...",
		"https://host/@me":                      "https://host/@me",
		"me@home.html":                          "me@home.html",
		"":                                      "",
	} {
		for _, format := range []string{"unknown %s", "unknown %q"} {
			if got := Redact(fmt.Sprintf(format, arg), []string{"lab", arg}); got != fmt.Sprintf(format, want) {
				t.Errorf("%s became: %s", arg, got)
			}
		}
	}
}
