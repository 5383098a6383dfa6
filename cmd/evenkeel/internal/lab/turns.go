package lab

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// A shared host's speed can halve within seconds. Turns this short meet much
// the same host, and the median of sixty repeats within a few hundredths.
const (
	TurnLength = 60 * time.Millisecond
	// AllTurns is the counted time of one contender.
	AllTurns = 60 * TurnLength
)

var errAbandoned = errors.New("another contender has failed")

// runInTurns runs the scenario once for all contenders. Each has a stage of its
// own, and all are alive together, but only one goes on at a time: from one
// call of its stage's awaitTurn to the next.
func runInTurns(base *Stage, sc Scenario, contenders []Contender) ([]*Trial, error) {
	trials := make([]*Trial, len(contenders))
	errs := make([]error, len(contenders))
	resume := make([]func() (struct{}, bool), len(contenders))
	var running []int
	for i, c := range contenders {
		var stop func()
		resume[i], stop = iter.Pull(func(yield func(struct{}) bool) {
			trials[i], errs[i] = base.Step(func(s *Stage) (*Trial, error) {
				s.awaitTurn = func() bool { return yield(struct{}{}) }
				return sc.Run(s, c)
			})
		})
		defer stop()
		running = append(running, i)
	}
	// The order changes with each round, so that nobody always follows the same
	// neighbour, and inherits its cache and its unfinished work.
	order := rand.New(rand.NewPCG(1, 1))
	for len(running) > 0 {
		var still []int
		for _, i := range running {
			if _, waits := resume[i](); waits {
				still = append(still, i)
			} else if errs[i] != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].Title, errs[i])
			}
		}
		order.Shuffle(len(still), func(a, b int) { still[a], still[b] = still[b], still[a] })
		running = still
	}
	return trials, nil
}

// takeTurns has the caller carry out the trial's plan as this stage's turns
// come, and fills in the trial's Outcome and Turns.
func (s *Stage) takeTurns(caller load.Caller, t *Trial) (err error) {
	if err := caller.Begin(t.Start); err != nil {
		return err
	}
	warmup, counted := t.Plan.Turns()
	var readings []time.Duration // They are the subject's CPU before the first turn, and after each.
	for n := range 1 + warmup + counted {
		if n > 0 {
			if err := caller.TakeTurn(); err != nil {
				return err
			}
		}
		if s.Subject != nil {
			cpu, err := s.Subject.CPU()
			if errors.Is(err, errors.ErrUnsupported) {
				return errNeedsLinux
			} else if err != nil {
				return s.Subject.Explain(err)
			}
			readings = append(readings, cpu)
		}
		if !s.awaitTurn() {
			return errAbandoned
		}
	}
	if t.Outcome, err = caller.EndTurns(); err != nil {
		return err
	}
	t.Turns = slices.Clone(t.Outcome.Turns)
	if s.Subject != nil {
		for i := range t.Turns {
			t.Turns[i].CPU = readings[warmup+i+1] - readings[warmup+i]
		}
	}
	return nil
}
