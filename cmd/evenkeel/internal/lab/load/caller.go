package load

import (
	"context"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

// Taking turns is a role of its own, so that a build which cannot refuses at once.
var (
	callerRole = child.NewRole("caller", call)
	turnsRole  = child.NewRole("caller in turns", call)
)

// call is the child's side of a [Caller].
func call(parent *child.Pipe) error {
	var plan Plan
	if err := parent.Receive(&plan); err != nil {
		return err
	}
	r, err := newRun(&plan)
	if err != nil {
		return err
	}
	r.parent = parent
	var generatorBusy float64
	if plan.Rate > 0 {
		generatorBusy, err = measureGenerator(plan)
		if err != nil {
			return err
		}
	}
	if err := parent.Send(true); err != nil {
		return err
	}
	var wall time.Time
	if err := parent.Receive(&wall); err != nil {
		return err
	}
	outcome, err := r.execute(time.Now().Add(time.Until(wall))) // This moves the start onto the monotonic clock.
	if err != nil {
		return err
	}
	outcome.GeneratorBusy = generatorBusy
	return parent.Send(outcome)
}

// A Caller is a process that is ready to carry out a plan.
type Caller struct{ *child.Process }

// Start starts a caller and waits until it is ready.
func Start(ctx context.Context, at child.Place, plan Plan) (Caller, error) {
	if err := plan.Validate(); err != nil {
		return Caller{}, err
	}
	role := callerRole
	if plan.Turn > 0 {
		role = turnsRole
	}
	p, err := role.Start(ctx, at)
	if err != nil {
		return Caller{}, err
	}
	if err := p.Send(plan); err != nil {
		return Caller{}, err
	}
	return Caller{p}, p.Receive(new(bool))
}

// Run carries out the plan from the given start. The caller then exits.
func (c Caller) Run(start time.Time) (*Outcome, error) {
	if err := c.Begin(start); err != nil {
		return nil, err
	}
	return c.outcome()
}

// Begin gives the start. For a plan with turns it stands in place of Run.
func (c Caller) Begin(start time.Time) error { return c.Send(start) }

// TakeTurn returns when the next turn has had its last reply.
func (c Caller) TakeTurn() error {
	if err := c.Send(true); err != nil {
		return err
	}
	return c.Receive(new(bool))
}

// EndTurns follows the plan's last turn. The caller then exits.
func (c Caller) EndTurns() (*Outcome, error) {
	if err := c.Send(true); err != nil {
		return nil, err
	}
	return c.outcome()
}

func (c Caller) outcome() (*Outcome, error) {
	outcome := new(Outcome)
	return outcome, c.Receive(outcome)
}

// measureGenerator runs an open loop briefly against a client that does nothing, and
// returns the share of a core that this took.
func measureGenerator(plan Plan) (busy float64, err error) {
	plan.Client, plan.Profile = idleClient, ""
	plan.Warmup, plan.Duration = 30*time.Millisecond, 120*time.Millisecond
	r, err := newRun(&plan)
	if err != nil {
		return 0, err
	}
	outcome, err := r.execute(time.Now())
	if err != nil {
		return 0, err
	}
	return outcome.Busy(), nil
}
