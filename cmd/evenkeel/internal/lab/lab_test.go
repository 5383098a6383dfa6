package lab

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

func runLab(t *testing.T, o Options, sc Scenario) []*Result {
	t.Helper()
	l := &Lab{options: o, progress: func(int, int, string) {}}
	results, err := l.Run(t.Context(), sc)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestRunsAreInterleavedAndSummedUp(t *testing.T) {
	var events []string
	values := []float64{9, 1, 2, 1, 5, 1}
	r := runLab(t, Options{Runs: 3, Contenders: []string{"evenkeel", "tuned"}}, Scenario{
		Contenders: Usual(), Columns: []Figure{P99},
		Run: func(s *Stage, c Contender) (*Trial, error) {
			events = append(events, c.Name)
			s.Cleanup(func() { events = append(events, "end") })
			trial := &Trial{Figures: map[string]float64{P99.Key: values[0], Errors.Key: values[0]}}
			values = values[1:]
			return trial, nil
		},
	})[0]
	if want := slices.Repeat([]string{"tuned", "end", "evenkeel", "end"}, 3); !slices.Equal(events, want) {
		t.Errorf("ran %v", events)
	}
	if median, worst, typical := r.Get("tuned", P99), r.Get("tuned", Errors), r.Typical(r.Rows[0]).Get(P99); median != 5 || worst != 9 || typical != 5 {
		t.Errorf("of 9, 2 and 5: median %v, worst %v, typical run %v", median, worst, typical)
	}
	if v := r.Get("default", P99); !math.IsNaN(v) {
		t.Errorf("a contender that did not run has %v", v)
	}
}

func TestAScenarioThatCannotRunIsSkipped(t *testing.T) {
	r := runLab(t, Options{Runs: 1}, Scenario{Contenders: Usual(), Run: func(*Stage, Contender) (*Trial, error) {
		return nil, fmt.Errorf("%w: no link", ErrSkip)
	}})[0]
	if !strings.Contains(r.Skipped, "no link") || r.Rows != nil {
		t.Errorf("got %+v", r)
	}
}

func TestChecks(t *testing.T) {
	for _, c := range []struct {
		check Check
		want  Verdict
		text  string
	}{
		{AtLeast("x", 0.95, 0.95, Share), Met, "x: 95.0% (target: at least 95.0%)"},
		{AtLeast("x", 0.94999, 0.95, Share), Missed, "x: just under 95.0% (target: at least 95.0%)"},
		{AtMost("x", 1234567, 0, Count), Missed, "x: 1,234,567 (target: at most 0)"},
		{AtMost("x", 0.5, 1.1, Ratio), Met, "x: 0.50x (target: at most 1.10x)"},
		{AtMost("x", math.NaN(), 100, Millis), Unchecked, "x: - (target: at most 100 ms)"},
	} {
		if got := c.check.Verdict(); got != c.want || c.check.String() != c.text {
			t.Errorf("%q is %s; want %q, %s", c.check, got, c.text, c.want)
		}
	}
}

func TestATargetIsNotMetOnInconclusiveRuns(t *testing.T) {
	for _, c := range []struct {
		limited string
		runs    int
		want    []Verdict
	}{
		{"evenkeel", 3, []Verdict{Inconclusive, Inconclusive, Missed}},
		{"evenkeel", 2, []Verdict{Inconclusive, Inconclusive, Missed}},
		{"evenkeel", 1, []Verdict{Met, Met, Missed}},
		{"tuned", 3, []Verdict{Met, Inconclusive, Missed}},
		{"default", 3, []Verdict{Met, Met, Missed}},
	} {
		left := c.runs
		r := runLab(t, Options{Runs: 3}, Scenario{
			Contenders: Usual(),
			Run: func(_ *Stage, who Contender) (*Trial, error) {
				trial := &Trial{Figures: map[string]float64{P99.Key: 5}}
				if who.Name == c.limited && left > 0 {
					trial.Limits = []string{"the server was the limit"}
					left--
				}
				return trial, nil
			},
			Judge: func(r *Result) []Check {
				ours := r.Get("evenkeel", P99)
				return []Check{AtMost("alone", ours, 9, Millis), AtMost("against tuned", ours/r.Get("tuned", P99), 1, Ratio), AtMost("strict", ours, 1, Millis)}
			},
		})[0]
		var got []Verdict
		for _, check := range r.Checks {
			got = append(got, check.Verdict())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("with %d of %s's three runs inconclusive: %v, want %v", c.runs, c.limited, got, c.want)
		}
	}
}

func TestLimitsNameWhatWasFull(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		outcome           load.Outcome
		server            server.Tick
		shared, isSubject bool
		limit, note       string
	}{
		"only the caller is full": {outcome: load.Outcome{CPU: s}, server: server.Tick{CPU: s / 2}},
		"heavy generator":         {outcome: load.Outcome{GeneratorBusy: 0.6}, limit: "it alone needs 60.0%"},
		"busy machine":            {outcome: load.Outcome{Stalled: s / 10}, limit: "off the CPU for 10.0%"},
		"full server":             {server: server.Tick{CPU: s}, limit: "the server was the limit"},
		"full on purpose":         {server: server.Tick{CPU: s}, isSubject: true},
		"full of handshakes":      {server: server.Tick{CPU: s, Accepted: 900, Full: 800}, note: "900 new connections a second"},
		"shared core":             {outcome: load.Outcome{CPU: s / 2}, server: server.Tick{CPU: s / 2}, shared: true, limit: "the caller and the server"},
	} {
		o := c.outcome
		o.To, o.Metered, o.Cores, o.Counts = s, s, 1, load.Counts{load.InTime: 1, load.TimedOut: 1}
		c.server.At = s
		trial := &Trial{Plan: load.Plan{Rate: 2}, Outcome: &o, Logs: []*server.Log{{Cores: 1, Ticks: []server.Tick{{}, c.server}}}}
		stage := &Stage{ServerIsSubject: c.isSubject}
		if !c.shared {
			stage.Caller = child.Place{Cores: []int{1}}
		}
		trial.findLimits(stage)
		for _, said := range [][2]string{{strings.Join(trial.Limits, "\n"), c.limit}, {strings.Join(trial.Notes, "\n"), c.note}} {
			if got, want := said[0], said[1]; !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s: said %q, want %q", name, got, want)
			}
		}
	}
}
