package lab

import (
	"fmt"
	"math"
	"slices"
)

// Quartiles sum up many values. Half of them lie between Lower and Upper.
type Quartiles struct{ Lower, Median, Upper float64 }

// quartiles are NaN if there are no values.
func quartiles(values []float64) Quartiles {
	sorted := slices.Sorted(slices.Values(values))
	at := func(share float64) float64 {
		if len(sorted) == 0 {
			return math.NaN()
		}
		whole, part := math.Modf(share * float64(len(sorted)-1))
		below := sorted[int(whole)]
		return below + part*(sorted[min(int(whole)+1, len(sorted)-1)]-below)
	}
	return Quartiles{at(0.25), at(0.5), at(0.75)}
}

// A CostRatio compares two contenders' CPU for a good reply, round by round.
type CostRatio struct {
	Of, Against Contender
	Quartiles
	// Rounds counts the rounds, of all runs, in which both had a good reply.
	Rounds int
}

// Compare returns the ratio of the contenders with those names, and lists it in
// r.Ratios. If they did not both take turns, it is NaN and is not listed.
func (r *Result) Compare(of, against string) CostRatio {
	a, b := r.row(of), r.row(against)
	var ratios []float64
	for run := range min(len(a.Trials), len(b.Trials)) {
		ours, theirs := a.Trials[run].Turns, b.Trials[run].Turns
		for i := range min(len(ours), len(theirs)) {
			if x, y := ours[i], theirs[i]; x.Good > 0 && y.Good > 0 && y.CPU > 0 {
				ratios = append(ratios, x.CPU.Seconds()/float64(x.Good)/(y.CPU.Seconds()/float64(y.Good)))
			}
		}
	}
	ratio := CostRatio{a.Contender, b.Contender, quartiles(ratios), len(ratios)}
	listed := slices.ContainsFunc(r.Ratios, func(c CostRatio) bool { return c.Of.Name == of && c.Against.Name == against })
	if ratio.Rounds > 0 && !listed {
		r.Ratios = append(r.Ratios, ratio)
	}
	return ratio
}

// AtMost is a check that the median is not above bound.
func (c CostRatio) AtMost(what string, bound float64) Check {
	check := AtMost(what, c.Median, bound, Ratio)
	if c.Rounds > 0 {
		check.Spread = &c.Quartiles
	}
	return check
}

func (q Quartiles) describe(u Unit) string {
	return fmt.Sprintf("quartiles %s and %s", u.Format(q.Lower), u.Format(q.Upper))
}
