// Package report writes the lab's results as text, JSON, CSV, HTML and plots.
package report

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// A Report is all the results of one run of the lab.
type Report struct {
	// Capacity is C, or zero if no scenario used it.
	Capacity float64
	Results  []*lab.Result
}

// machine describes where the lab runs.
type machine struct {
	Go     string `json:"go"`
	OS     string `json:"os"`
	Arch   string `json:"arch"`
	Cores  int    `json:"cores"`
	Pinned bool   `json:"pinned"`
}

func thisMachine() machine {
	return machine{runtime.Version(), runtime.GOOS, runtime.GOARCH, len(child.Cores()), child.Pins}
}

func (m machine) String() string {
	return fmt.Sprintf("%s on %s/%s, %d cores", m.Go, m.OS, m.Arch, m.Cores)
}

// table returns a result's column titles and then a line for each contender.
func table(r *lab.Result) [][]string {
	lines := [][]string{{""}}
	for _, f := range r.Scenario.Columns {
		lines[0] = append(lines[0], f.Title)
	}
	for _, row := range r.Rows {
		line := []string{row.Contender.Title}
		for _, f := range r.Scenario.Columns {
			line = append(line, f.Unit.Format(row.Get(f)))
		}
		lines = append(lines, line)
	}
	return lines
}

// tables are the result's figures, and then its ratios and its sweep if it has any.
func tables(r *lab.Result) [][][]string {
	return slices.DeleteFunc([][][]string{table(r), ratioTable(r), curveTable(r)}, func(lines [][]string) bool { return len(lines) < 2 })
}

func ratioTable(r *lab.Result) [][]string {
	lines := [][]string{{"CPU a request, turn by turn", "median", "quartiles"}}
	for _, c := range r.Ratios {
		lines = append(lines, []string{
			c.Of.Title + " ÷ " + c.Against.Title, lab.Ratio.Format(c.Median), lab.Ratio.Format(c.Lower) + " to " + lab.Ratio.Format(c.Upper),
		})
	}
	return lines
}

// work says what was offered, and what the figures are.
func work(r *lab.Result) string {
	text := r.Rows[0].Trials[0].Work
	if c := r.Options.Capacity; c > 0 {
		text += fmt.Sprintf(" C, the rate that net/http carries here without faults, is %s.", lab.PerSecond.Format(c))
	}
	if runs := len(r.Rows[0].Trials); runs > 1 {
		text += fmt.Sprintf(" Medians of %d runs; for errors, the worst.", runs)
	}
	return text
}

// conclusion sums a result up in a sentence.
func conclusion(r *lab.Result) string {
	headline := r.Scenario.Columns[0]
	var parts []string
	for _, row := range slices.Backward(r.Rows) {
		part := fmt.Sprintf("%s for %s", headline.Unit.Format(row.Get(headline)), row.Contender.Title)
		if row.Inconclusive() {
			part += " (inconclusive)"
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("%s: %s.", capitalised(headline.Title), strings.Join(parts, "; "))
}

// limits gathers what made any run inconclusive.
func limits(r *lab.Result) (all []string) {
	for _, row := range r.Rows {
		for run, t := range row.Trials {
			who := row.Contender.Title
			if len(row.Trials) > 1 {
				who += fmt.Sprintf(", run %d", run+1)
			}
			for _, limit := range t.Limits {
				all = append(all, who+": "+limit)
			}
		}
	}
	return all
}

// notes gathers the result's notes and those of each contender's typical run.
// One that every contender has is given once.
func notes(r *lab.Result) []string {
	all := slices.Clone(r.Notes)
	for _, row := range r.Rows {
		for _, note := range r.Typical(row).Notes {
			lacks := func(other lab.Row) bool { return !slices.Contains(r.Typical(other).Notes, note) }
			if slices.ContainsFunc(r.Rows, lacks) {
				note = row.Contender.Title + ": " + note
			}
			if !slices.Contains(all, note) {
				all = append(all, note)
			}
		}
	}
	if slices.ContainsFunc(r.Rows, func(row lab.Row) bool { return row.Contender.Name == lab.Tuned.Name }) {
		all = append(all, load.TunedMeans)
	}
	if slices.Contains(r.Scenario.Columns, lab.P99) && slices.ContainsFunc(r.Rows, func(row lab.Row) bool { return row.Get(lab.Errors) > 0 }) {
		all = append(all, "in percentiles, a failed request counts as at least the deadline")
	}
	return all
}

func capitalised(s string) string {
	if s == "" || strings.HasPrefix(s, "p99") || strings.HasPrefix(s, "p50") {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}
