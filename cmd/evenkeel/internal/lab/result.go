package lab

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// A Trial is one run of one contender.
type Trial struct {
	// Figures are by [Figure.Key]. One that was not measured is absent.
	Figures map[string]float64
	// Work says in a sentence what was offered.
	Work string
	// Limits say why the figures may show the lab's limit, not the
	// contender's. A trial with any is inconclusive.
	Limits []string
	// Notes are other things that a reader should know.
	Notes []string
	// Curve, if the scenario swept the rate, is in rising order.
	Curve []Point
	// Turns are the outcome's, with the CPU of [Stage.Subject] if there was one.
	Turns []load.Turn

	Start   time.Time
	Plan    load.Plan
	Outcome *load.Outcome // It is nil if the scenario does not use [Stage.Drive].
	// Logs has one for each server, in the order in which they were started.
	Logs []*server.Log
	// Stats are Evenkeel's, from the caller or else from a tier.
	Stats *evenkeel.Stats
}

// A Point is one step of a sweep, in requests a second.
type Point struct {
	Offered      float64 `json:"offered_per_s"`
	Goodput      float64 `json:"goodput_per_s"`
	Inconclusive bool    `json:"inconclusive"`
}

// Point returns the trial as a step of a sweep.
func (t *Trial) Point() Point { return Point{t.Get(Offered), t.Get(Goodput), len(t.Limits) > 0} }

// Set records a figure. A value that is not a finite number removes it.
func (t *Trial) Set(f Figure, v float64) {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		delete(t.Figures, f.Key)
	} else {
		t.Figures[f.Key] = v
	}
}

// Get returns a figure, or NaN if it was not measured.
func (t *Trial) Get(f Figure) float64 {
	if v, ok := t.Figures[f.Key]; ok {
		return v
	}
	return math.NaN()
}

// A Row is all the runs of one contender.
type Row struct {
	Contender Contender
	Trials    []*Trial
}

// Get returns a figure over the runs that measured it, or NaN if none did.
func (r Row) Get(f Figure) float64 {
	var values []float64
	for _, t := range r.Trials {
		if v, ok := t.Figures[f.Key]; ok {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	switch n := len(values); {
	case n == 0:
		return math.NaN()
	case f.Worst:
		return values[n-1]
	default:
		return (values[(n-1)/2] + values[n/2]) / 2
	}
}

// A Result is what came of one scenario.
type Result struct {
	Scenario Scenario
	// Variant labels one cell of a grid, and Options are those in force.
	Variant string
	Options Options
	// Skipped, if set, says why there are no rows.
	Skipped string
	Rows    []Row
	Checks  []Check
	// Ratios are those that [Result.Compare] has worked out.
	Ratios []CostRatio
	// Notes may be added to by [Scenario.Judge].
	Notes []string
}

// Title is the scenario's name, with the variant if there is one.
func (r *Result) Title() string {
	if r.Variant == "" {
		return r.Scenario.Name
	}
	return r.Scenario.Name + " (" + r.Variant + ")"
}

// Get returns a figure of the contender with that name, or NaN if it did not
// run. So a [Check] computed from it is then [Unchecked].
func (r *Result) Get(contender string, f Figure) float64 { return r.row(contender).Get(f) }

// row has no trials if the contender did not run.
func (r *Result) row(contender string) Row {
	for _, row := range r.Rows {
		if row.Contender.Name == contender {
			return row
		}
	}
	return Row{}
}

// Typical returns the row's run with the median headline, for notes and Stats.
func (r *Result) Typical(row Row) *Trial { return row.MedianRun(r.Scenario.Columns[0]) }

// MedianRun returns the run that has the median of a figure, or the lower of the
// middle two.
func (r Row) MedianRun(f Figure) *Trial {
	sorted := slices.SortedStableFunc(slices.Values(r.Trials), func(a, b *Trial) int { return cmp.Compare(a.Get(f), b.Get(f)) })
	return sorted[(len(sorted)-1)/2]
}

// Verdict is the outcome of a [Check].
type Verdict string

// These are the verdicts.
const (
	Met    Verdict = "met"
	Missed Verdict = "missed"
	// Inconclusive means that the figure meets the target, but the lab was the limit in its runs.
	Inconclusive Verdict = "inconclusive"
	// Unchecked means that a figure was lacking, as when a contender is left out.
	Unchecked Verdict = "not checked"
)

// A Check compares one value with its target.
type Check struct {
	// What names the value, as in "Evenkeel's replies in time".
	What         string
	Value, Bound float64
	Unit         Unit
	// Ceiling is true if Bound is the most allowed, not the least.
	Ceiling bool
	// Spread is set if Value is a median of turns.
	Spread *Quartiles

	doubtful bool // It is true if the check rests on inconclusive runs.
}

// AtLeast is a check that value is not below bound.
func AtLeast(what string, value, bound float64, u Unit) Check {
	return Check{What: what, Value: value, Bound: bound, Unit: u}
}

// AtMost is a check that value is not above bound.
func AtMost(what string, value, bound float64, u Unit) Check {
	return Check{What: what, Value: value, Bound: bound, Unit: u, Ceiling: true}
}

// Verdict says whether the target was met.
func (c Check) Verdict() Verdict {
	switch {
	case math.IsNaN(c.Value) || math.IsNaN(c.Bound):
		return Unchecked
	case c.Ceiling && c.Value > c.Bound, !c.Ceiling && c.Value < c.Bound:
		return Missed
	case c.doubtful:
		return Inconclusive
	}
	return Met
}

func (c Check) String() string {
	side := "at least"
	if c.Ceiling {
		side = "at most"
	}
	value, bound := c.Unit.Format(c.Value), c.Unit.Format(c.Bound)
	if value == bound && c.Verdict() == Missed { // Rounding hides the miss.
		value = map[bool]string{true: "just over ", false: "just under "}[c.Ceiling] + value
	}
	if c.Spread != nil {
		value += ", " + c.Spread.describe(c.Unit)
	}
	return fmt.Sprintf("%s: %s (target: %s %s)", c.What, value, side, bound)
}
