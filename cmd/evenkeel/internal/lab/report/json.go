package report

import (
	"encoding/json"
	"io"
	"math"
	"slices"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

type jsonReport struct {
	Machine   machine        `json:"machine"`
	Capacity  float64        `json:"capacity_per_s,omitempty"`
	Scenarios []jsonScenario `json:"scenarios"`
}

type jsonScenario struct {
	Name       string          `json:"name"`
	Variant    string          `json:"variant,omitempty"`
	Skipped    string          `json:"skipped,omitempty"`
	Work       string          `json:"work,omitempty"`
	Contenders []jsonContender `json:"contenders,omitempty"`
	Ratios     []jsonRatio     `json:"cpu_ratios,omitempty"`
	Checks     []jsonCheck     `json:"checks,omitempty"`
	Limits     []string        `json:"limits,omitempty"`
	Notes      []string        `json:"notes,omitempty"`
}

type jsonContender struct {
	Name    string               `json:"name"`
	Figures map[string]float64   `json:"figures"`
	Runs    []map[string]float64 `json:"runs,omitempty"`
	Curve   []lab.Point          `json:"curve,omitempty"`
	Stats   *evenkeel.Stats      `json:"stats,omitempty"`
}

type jsonRatio struct {
	Of        string     `json:"of"`
	Against   string     `json:"against"`
	Median    float64    `json:"median"`
	Quartiles [2]float64 `json:"quartiles"`
	Rounds    int        `json:"rounds"`
}

type jsonCheck struct {
	What      string      `json:"what"`
	Verdict   lab.Verdict `json:"verdict"`
	Value     *float64    `json:"value,omitempty"`
	Quartiles []float64   `json:"quartiles,omitempty"`
	AtLeast   *float64    `json:"at_least,omitempty"`
	AtMost    *float64    `json:"at_most,omitempty"`
}

// JSON writes the report as one object.
func (rep *Report) JSON(w io.Writer) error {
	out := jsonReport{Machine: thisMachine(), Capacity: rep.Capacity}
	for _, r := range rep.Results {
		s := jsonScenario{Name: r.Scenario.Name, Variant: r.Variant, Skipped: r.Skipped, Limits: limits(r), Notes: notes(r)}
		for _, row := range r.Rows {
			s.Work = work(r)
			s.Contenders = append(s.Contenders, contenderJSON(r, row))
		}
		for _, c := range r.Ratios {
			s.Ratios = append(s.Ratios, jsonRatio{c.Of.Name, c.Against.Name, c.Median, [2]float64{c.Lower, c.Upper}, c.Rounds})
		}
		for _, c := range r.Checks {
			check := jsonCheck{What: c.What, Verdict: c.Verdict(), Value: finite(c.Value), AtLeast: finite(c.Bound)}
			if c.Spread != nil {
				check.Quartiles = []float64{c.Spread.Lower, c.Spread.Upper}
			}
			if c.Ceiling {
				check.AtLeast, check.AtMost = nil, check.AtLeast
			}
			s.Checks = append(s.Checks, check)
		}
		out.Scenarios = append(out.Scenarios, s)
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(out)
}

func contenderJSON(r *lab.Result, row lab.Row) jsonContender {
	typical := r.Typical(row)
	c := jsonContender{Name: row.Contender.Name, Figures: map[string]float64{}, Curve: typical.Curve, Stats: typical.Stats}
	known := slices.Concat(r.Scenario.Columns, []lab.Figure{lab.Errors, lab.Refused})
	for _, t := range row.Trials {
		for key := range t.Figures {
			worst := slices.ContainsFunc(known, func(f lab.Figure) bool { return f.Key == key && f.Worst })
			c.Figures[key] = row.Get(lab.Figure{Key: key, Worst: worst})
		}
		if len(row.Trials) > 1 {
			c.Runs = append(c.Runs, t.Figures)
		}
	}
	return c
}

func finite(v float64) *float64 {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return &v
}
