package lab

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// scripted takes 20 turns, and logs when it starts, takes one and is cleared.
func scripted(events *[]string, failing string) Scenario {
	return Scenario{Contenders: Usual(), InTurns: true, Run: func(s *Stage, c Contender) (*Trial, error) {
		*events = append(*events, "start")
		s.Cleanup(func() { *events = append(*events, "end") })
		for turn := 0; s.awaitTurn(); turn++ {
			switch {
			case turn == 20:
				return &Trial{Work: c.Name}, nil
			case turn == 5 && c.Name == failing:
				return nil, errors.New("broken")
			}
			*events = append(*events, c.Name)
		}
		return nil, errAbandoned
	}}
}

func TestAllAreAliveThroughEveryRound(t *testing.T) {
	var events []string
	r := runLab(t, Options{Runs: 1}, scripted(&events, ""))[0]
	rounds := slices.Collect(slices.Chunk(events, 3))
	if len(rounds) != 22 || strings.Join(rounds[0], " ") != "start start start" || strings.Join(rounds[21], " ") != "end end end" {
		t.Fatalf("ran %v", rounds)
	}
	first := map[string]bool{}
	for _, round := range rounds[1:21] {
		first[round[0]] = true
		if !slices.Equal(slices.Sorted(slices.Values(round)), []string{"default", "evenkeel", "tuned"}) {
			t.Errorf("a round was %v", round)
		}
	}
	if len(first) != 3 {
		t.Errorf("only %v ever went first", first)
	}
	for _, row := range r.Rows {
		if got := row.Trials[0].Work; got != row.Contender.Name {
			t.Errorf("%s has the trial of %s", row.Contender.Name, got)
		}
	}
}

func TestOneFailureClearsEveryStage(t *testing.T) {
	var events []string
	_, err := runInTurns(&Stage{}, scripted(&events, "tuned"), Usual())
	if err == nil || err.Error() != "net/http, tuned: broken" || strings.Count(strings.Join(events, " "), "end") != 3 {
		t.Errorf("got %v after %v", err, events)
	}
}

func TestRatiosAreTakenRoundByRound(t *testing.T) {
	row := func(c Contender, good int, runs ...[]int) Row {
		r := Row{Contender: c}
		for _, run := range runs {
			trial := new(Trial)
			for _, cpu := range run {
				trial.Turns = append(trial.Turns, load.Turn{Good: good, CPU: time.Duration(cpu) * time.Second})
			}
			r.Trials = append(r.Trials, trial)
		}
		return r
	}
	// The host's speed swings, and the ratios are 1, 2, 3, 4 and 50.
	r := &Result{Rows: []Row{
		row(Evenkeel, 2, []int{20, 4, 60}, []int{8, 100}),
		row(Tuned, 1, []int{10, 1, 10}, []int{1, 1}),
		row(Default, 0, []int{1, 1, 1}, []int{1, 1}),
	}}
	const want = "x: 3.00x, quartiles 2.00x and 4.00x (target: at most 3.50x)"
	if c := r.Compare("evenkeel", "tuned").AtMost("x", 3.5); c.String() != want || c.Verdict() != Met {
		t.Errorf("%q is %s", c, c.Verdict())
	}
	for _, against := range []string{"default", "absent"} {
		if c := r.Compare("evenkeel", against); !math.IsNaN(c.Median) || c.AtMost("x", 1).Verdict() != Unchecked {
			t.Errorf("against %s, which had no good reply: %+v", against, c)
		}
	}
	if r.Compare("evenkeel", "tuned"); len(r.Ratios) != 1 || r.Ratios[0].Rounds != 5 {
		t.Errorf("listed %+v", r.Ratios)
	}
}
