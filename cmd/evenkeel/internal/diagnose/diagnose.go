// Package diagnose holds what the probe and sockets commands share: findings,
// and how they are printed.
package diagnose

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Finding is a fault that a command found. Scripts match on its keys and its ID,
// which never change.
type Finding struct {
	ID string `json:"id"`
	// Peer is the host:port that was dialled.
	Peer     string `json:"peer"`
	Evidence string `json:"evidence"`
	Advice   string `json:"advice"`
}

// Report is a command's result. It is also marshalled as JSON.
type Report interface {
	Print(*Page)
}

// Write prints r as one line of JSON, or as text for people.
func Write(w io.Writer, r Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r)
	}
	p := Page{colour: wantsColour(IsTerminal(w))}
	r.Print(&p)
	_, err := io.WriteString(w, p.String())
	return err
}

// IsTerminal reports whether w is a terminal that obeys escape sequences.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

func wantsColour(terminal bool) bool { return terminal && os.Getenv("NO_COLOR") == "" }

// Clean makes someone else's text safe to show: one line of at most 200
// characters, with whatever a terminal might act on written as an escape.
func Clean(s string) string {
	const maxRunes = 200
	var b strings.Builder
	for i, r := range []rune(s) {
		switch {
		case i == maxRunes:
			return b.String() + "..."
		case unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Style is an SGR parameter.
type Style string

// These are the styles in use.
const (
	Bold   Style = "1"
	Green  Style = "32"
	Yellow Style = "1;33"
	Cyan   Style = "36"
)

// Page gathers a report's text, so that it reaches a terminal in one write.
type Page struct {
	strings.Builder
	colour bool
}

// Linef adds a line.
func (p *Page) Linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// Paint returns s in a style, if the page has colour.
func (p *Page) Paint(style Style, s string) string {
	if !p.colour {
		return s
	}
	return "\x1b[" + string(style) + "m" + s + "\x1b[0m"
}

// Wrap adds text after a label, folded to 80 columns with a hanging indent.
func (p *Page) Wrap(label, text string) {
	line, empty := label, true
	for word := range strings.FieldsSeq(text) {
		if !empty && len(line)+1+len(word) > 80 {
			p.Linef("%s", line)
			line = strings.Repeat(" ", len(label))
		}
		line, empty = line+" "+word, false
	}
	p.Linef("%s", line)
}

// Findings adds the section that ends every report.
func (p *Page) Findings(all []Finding) {
	if len(all) == 0 {
		p.Linef("\n%s", p.Paint(Green, "No findings."))
	}
	advised := make(map[string]string) // It maps each advice to the first peer that got it.
	for _, f := range all {
		p.Linef("\n%s  %s", p.Paint(Yellow, f.ID), f.Peer)
		p.Wrap("  Evidence:", f.Evidence)
		if peer, repeated := advised[f.Advice]; repeated {
			p.Wrap("  Advice:  ", "As for "+peer+".")
		} else {
			p.Wrap("  Advice:  ", f.Advice)
			advised[f.Advice] = f.Peer
		}
	}
}
