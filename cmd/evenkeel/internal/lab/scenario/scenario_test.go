package scenario

import (
	"slices"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

type figures = map[lab.Figure]float64

func verdicts(sc lab.Scenario, byContender map[string]figures) (all []lab.Verdict) {
	r := &lab.Result{Scenario: sc}
	for name, values := range byContender {
		t := &lab.Trial{Figures: map[string]float64{}}
		for f, v := range values {
			t.Set(f, v)
			if f == lab.CPU {
				t.Turns = []load.Turn{{Good: 1, CPU: time.Duration(v) * time.Microsecond}}
			}
		}
		r.Rows = append(r.Rows, lab.Row{Contender: lab.Contender{Name: name}, Trials: []*lab.Trial{t}})
	}
	for _, c := range sc.Judge(r) {
		all = append(all, c.Verdict())
	}
	return all
}

func TestNothingIsMetWithoutFigures(t *testing.T) {
	seen := map[string]bool{}
	for _, sc := range All() {
		if seen[sc.Name] || len(sc.Columns) == 0 || sc.Summary == "" {
			t.Errorf("%s needs a name of its own, columns and a summary", sc.Name)
		}
		seen[sc.Name] = true
		if got := verdicts(sc, nil); slices.Contains(got, lab.Met) {
			t.Errorf("%s with no contenders: %v", sc.Name, got)
		}
	}
}

func TestTargetsLieWhereTheyShould(t *testing.T) {
	for _, c := range []struct {
		sc          lab.Scenario
		figure      lab.Figure
		meets, miss float64
		others      map[string]figures
	}{
		{storm(), lab.InTime, 0.951, 0.949, nil},
		{stormHang(), lab.InTime, 0.951, 0.949, nil},
		{stormH2(), lab.InTime, 0.951, 0.949, nil},
		{overload(), goodputInC, 0.8, 0.79, nil},
		{recovery(), inTimeAfter, 0.98, 0.979, nil},
		{cost(), lab.CPU, 59, 61, map[string]figures{"tuned": {lab.CPU: 100}}},
		{cost(), lab.CPU, 50, 51, map[string]figures{"tuned": {lab.CPU: 100}, Fasthttp: {lab.CPU: 50}}},
		{costClient(), lab.CPU, 84, 86, map[string]figures{"tuned": {lab.CPU: 100}}},
		{costH2(), lab.CPU, 50, 51, map[string]figures{"tuned": {lab.CPU: 100}}},
		{churn(), churnShare, 0.01, 0.011, nil},
		{cold(), allDone, 139, 141, map[string]figures{"default": {allDone: 200}, "tuned": {allDone: 100}}},
		{loss(), lab.P99, 45, 46, map[string]figures{"http1": {lab.P99: 100}}},
		{loss(), repeats, 0, 1, nil},
		{clean(), lab.PeakConns, 2, 3, nil},
		{upload(), throughput, 90, 89, map[string]figures{"http1": {throughput: 100}}},
		{scaling(), cpuGrowth, 1.5, 1.51, nil},
		{soakScenario(), soakRepeated, 0, 1, nil},
		{soakScenario(), soakWhole, 0.5, 0.49, nil},
		{failover(), lateErrors, 0, 1, nil},
		{failover(), unevenness, 0.2, 0.21, nil},
		{slowReplica(), lab.P99, 25, 26, map[string]figures{"round-robin": {lab.P99: 50}}},
	} {
		for value, want := range map[float64]lab.Verdict{c.meets: lab.Met, c.miss: lab.Missed} {
			all := map[string]figures{lab.Evenkeel.Name: {c.figure: value}}
			for name, f := range c.others {
				all[name] = f
			}
			got := slices.DeleteFunc(verdicts(c.sc, all), func(v lab.Verdict) bool { return v == lab.Unchecked })
			if !slices.Equal(got, []lab.Verdict{want}) {
				t.Errorf("%s with %s of %v: %v, want %s", c.sc.Name, c.figure.Key, value, got, want)
			}
		}
	}
}

func TestFailoverJudgesOnlyItsPhases(t *testing.T) {
	const s = time.Second
	trial := &lab.Trial{
		Figures: map[string]float64{},
		Outcome: &load.Outcome{Samples: load.Samples{{DueMicros: 0.5e6, Result: load.InTime}, {DueMicros: 1.5e6}, {DueMicros: 2.5e6}}},
		Logs: []*server.Log{{Ticks: []server.Tick{
			{Requests: []int64{0, 0, 0}},
			{At: s, Requests: []int64{100, 100, 100}},
			{At: 2 * s, Requests: []int64{900, 100, 100}},
			{At: 3 * s, Requests: []int64{900, 225, 175}},
		}}},
	}
	judgePhases(trial, []phase{{"a", 0, s, []int{0, 1, 2}}, {"b", 2 * s, 3 * s, []int{1, 2}}})
	if failed, off := trial.Get(lateErrors), trial.Get(unevenness); failed != 1 || off != 0.25 {
		t.Errorf("%v errors and %v from even, want 1 and 0.25", failed, off)
	}
}
