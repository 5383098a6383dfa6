package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// A Lab runs scenarios, one at a time.
type Lab struct {
	options  Options
	identity server.Identity
	progress func(done, total int, doing string)
}

// New returns a lab. It calls progress before each step of a scenario.
func New(options Options, progress func(done, total int, doing string)) (*Lab, error) {
	identity, err := server.NewIdentity()
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	options.Runs = max(1, options.Runs)
	return &Lab{options, identity, progress}, nil
}

// Capacity is C, or zero if no scenario has needed it.
func (l *Lab) Capacity() float64 { return l.options.Capacity }

// Run runs a scenario. It returns one result, or one for each cell of a grid.
func (l *Lab) Run(ctx context.Context, sc Scenario) ([]*Result, error) {
	contenders, err := Choose(sc, l.options.Contenders)
	if err != nil {
		return nil, err
	}
	variants := []Variant{{Options: l.options}}
	if sc.Grid != nil && l.options.Sweep.Or(false) {
		variants = sc.Grid(&l.options)
	}
	groups := slices.Collect(slices.Chunk(contenders, 1))
	if sc.InTurns {
		groups = [][]Contender{contenders}
	}
	done, total := 0, len(variants)*l.options.Runs*len(groups)
	if sc.UsesCapacity && l.options.Capacity == 0 {
		done, total = 1, total+1
		l.progress(0, total, "measuring what this machine can carry")
		l.options.Capacity, err = l.measureCapacity(ctx)
		if err != nil {
			return nil, explain(ctx, "measure C", err)
		}
	}

	var results []*Result
	for _, v := range variants {
		v.Options.Capacity = 0
		if sc.UsesCapacity {
			v.Options.Capacity = l.options.Capacity
		}
		r := &Result{Scenario: sc, Variant: v.Label, Options: v.Options}
		for _, c := range contenders {
			r.Rows = append(r.Rows, Row{Contender: c})
		}
		// Runs are interleaved, so that a drift in the machine hits all alike.
		for run := range l.options.Runs {
			var trials []*Trial
			for _, group := range groups {
				doing := r.Title() + ": " + group[0].Title
				if sc.InTurns {
					doing = r.Title() + ": all contenders, in turns"
				}
				if l.options.Runs > 1 {
					doing += fmt.Sprintf(", run %d of %d", run+1, l.options.Runs)
				}
				l.progress(done, total, doing)
				done++
				some, err := runGroup(l.stage(ctx, sc.Name, v.Options), sc, group)
				if errors.Is(err, ErrSkip) {
					return []*Result{{Scenario: sc, Skipped: err.Error()}}, nil
				} else if err != nil {
					return nil, explain(ctx, doing, err)
				}
				trials = append(trials, some...)
			}
			for i, t := range trials {
				r.Rows[i].Trials = append(r.Rows[i].Trials, t)
			}
		}
		for _, c := range contenders {
			if c.Name != Evenkeel.Name {
				r.Compare(Evenkeel.Name, c.Name)
			}
		}
		if sc.Judge != nil {
			r.judge()
		}
		results = append(results, r)
	}
	return results, nil
}

// runGroup runs contenders that are alive together: one, unless they take turns.
func runGroup(s *Stage, sc Scenario, group []Contender) ([]*Trial, error) {
	if sc.InTurns {
		return runInTurns(s, sc, group)
	}
	t, err := s.Step(func(s *Stage) (*Trial, error) { return sc.Run(s, group[0]) })
	return []*Trial{t}, err
}

func (l *Lab) stage(ctx context.Context, scenario string, o Options) *Stage {
	return &Stage{Options: o, Context: ctx, Identity: l.identity, scenario: scenario}
}

func explain(ctx context.Context, doing string, err error) error {
	if ctx.Err() != nil { // The error says only that a child was killed.
		return errors.New("interrupted")
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// Choose returns the scenario's contenders that have one of the names, or all
// of them if there are no names.
func Choose(sc Scenario, names []string) ([]Contender, error) {
	var chosen []Contender
	var known []string
	for _, c := range sc.Contenders {
		known = append(known, c.Name)
		if len(names) == 0 || slices.Contains(names, c.Name) {
			chosen = append(chosen, c)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s has none of those contenders; it has %s", sc.Name, strings.Join(known, ", "))
	}
	return chosen, nil
}

// This work defines C, and the cost scenarios share it.
const (
	Workers    = 32
	ReplyBytes = 256
)

// measureCapacity finds C: the closed-loop rate of net/http with a large pool.
func (l *Lab) measureCapacity(ctx context.Context) (float64, error) {
	t, err := l.stage(ctx, "capacity", Options{}).Step(func(s *Stage) (*Trial, error) {
		srv, err := s.Origin(server.Listen{}, server.Behavior{ReplyBytes: ReplyBytes})
		if err != nil {
			return nil, err
		}
		return s.Drive(Contender{Client: load.Pooled}, load.Plan{
			URLs: srv.URLs(), Want: load.Want{Protocol: 1, Bytes: ReplyBytes},
			Workers: Workers, Warmup: time.Second, Duration: 2 * time.Second,
		})
	})
	if err != nil {
		return 0, err
	}
	if t.Get(Goodput) == 0 {
		return 0, fmt.Errorf("no request succeeded: %s", strings.Join(t.Notes, "; "))
	}
	return t.Get(Goodput), nil
}
