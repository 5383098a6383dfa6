package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

const textWidth = 88

// Text writes one result for a terminal.
func Text(w io.Writer, r *lab.Result) error {
	var b strings.Builder
	wrap(&b, "", r.Title()+": "+r.Scenario.Summary)
	if r.Skipped != "" {
		wrap(&b, "  skipped  ", r.Skipped)
	} else {
		wrap(&b, "", work(r))
		for _, lines := range tables(r) {
			b.WriteString("\n")
			columns(&b, lines)
		}
		b.WriteString("\n")
		for _, c := range r.Checks {
			label := string(c.Verdict())
			if c.Verdict() == lab.Missed {
				label = "MISSED"
			}
			wrap(&b, fmt.Sprintf("  %-14s", label), c.String())
		}
		for _, limit := range limits(r) {
			wrap(&b, "  inconclusive  ", limit)
		}
		for _, note := range notes(r) {
			wrap(&b, "  note          ", note)
		}
	}
	_, err := io.WriteString(w, strings.TrimRight(b.String(), "\n")+"\n\n")
	return err
}

// curveTable has goodput by offered load, and only its titles if there was no sweep.
func curveTable(r *lab.Result) [][]string {
	lines := [][]string{{"good replies when offered"}}
	for column, row := range r.Rows {
		lines[0] = append(lines[0], row.Contender.Title)
		for i, p := range r.Typical(row).Curve {
			if i+1 == len(lines) {
				lines = append(lines, append([]string{lab.PerSecond.Format(p.Offered)}, make([]string, len(r.Rows))...))
			}
			cell := lab.PerSecond.Format(p.Goodput)
			if p.Inconclusive {
				cell = "(inconclusive) " + cell
			}
			lines[i+1][column+1] = cell
		}
	}
	return lines
}

// columns sets the first column to the left and the others to the right, which
// text/tabwriter cannot do.
func columns(b *strings.Builder, lines [][]string) {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, line := range lines {
		fmt.Fprintf(b, "  %-*s", widths[0], line[0])
		for i, cell := range line[1:] {
			fmt.Fprintf(b, "  %*s", widths[i+1], cell)
		}
		b.WriteString("\n")
	}
}

// wrap writes a paragraph after a label, with its later lines indented as far.
func wrap(b *strings.Builder, label, text string) {
	b.WriteString(label)
	used := len(label)
	for i, word := range strings.Fields(text) {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case used+1+length > textWidth:
			b.WriteString("\n" + strings.Repeat(" ", len(label)))
			used = len(label)
		default:
			b.WriteString(" ")
			used++
		}
		b.WriteString(diagnose.Clean(word))
		used += length
	}
	b.WriteString("\n")
}
