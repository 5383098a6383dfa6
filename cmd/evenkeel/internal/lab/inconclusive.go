package lab

import "slices"

// Inconclusive reports whether so many of the row's runs were inconclusive that
// they can have set its medians.
func (r Row) Inconclusive() bool {
	var n int
	for _, t := range r.Trials {
		if len(t.Limits) > 0 {
			n++
		}
	}
	return n > 0 && 2*n >= len(r.Trials)
}

// judge checks the targets, and marks those that rest on an inconclusive
// contender: the ones that come out otherwise when it is left out.
func (r *Result) judge() {
	r.Checks = r.Scenario.Judge(r)
	for i, row := range r.Rows {
		if !row.Inconclusive() {
			continue
		}
		rest := &Result{Scenario: r.Scenario, Variant: r.Variant, Options: r.Options, Rows: slices.Delete(slices.Clone(r.Rows), i, i+1)}
		without := r.Scenario.Judge(rest)
		for j, c := range r.Checks {
			same := func(other Check) bool {
				return other.What == c.What && other.Value == c.Value && other.Bound == c.Bound
			}
			if !slices.ContainsFunc(without, same) {
				r.Checks[j].doubtful = true
			}
		}
	}
}
