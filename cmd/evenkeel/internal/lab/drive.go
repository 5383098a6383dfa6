package lab

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// startDelay lets every process hear of the start before it comes.
const startDelay = 20 * time.Millisecond

// Drive has the contender carry out the plan, and returns the usual figures.
// It fills in the plan's client and trust. A stage can drive once.
func (s *Stage) Drive(c Contender, plan load.Plan) (*Trial, error) {
	plan.Client = c.Client
	plan.KeepSamples = plan.KeepSamples || s.KeepSamples
	if !s.Caller.KeepProxy {
		plan.Setup.Trust = s.Identity.Certificate
	}
	plan.Profile = s.ProfilePath(c.Name)
	if s.awaitTurn != nil {
		plan.Turn = TurnLength
	}
	if c.Via != nil {
		if err := c.Via(s, &plan); err != nil {
			return nil, err
		}
	}
	at := s.Caller
	at.Build = c.Build
	caller, err := load.Start(s.Context, at, plan)
	if err != nil && c.Build != "" {
		return nil, fmt.Errorf("%s is not a build whose lab takes turns: %w", c.Build, err)
	} else if err != nil {
		return nil, err
	}
	defer caller.Stop()

	t := &Trial{Figures: map[string]float64{}, Plan: plan, Notes: s.notes, Start: time.Now().Add(startDelay)}
	for _, srv := range s.servers {
		if err := srv.Begin(t.Start, plan.Length()); err != nil {
			return nil, err
		}
	}
	if plan.Turn > 0 {
		err = s.takeTurns(caller, t)
	} else {
		t.Outcome, err = caller.Run(t.Start)
	}
	if err != nil {
		return nil, err
	}
	t.Stats = t.Outcome.Stats
	for _, srv := range s.servers {
		log, err := srv.End()
		if err != nil {
			return nil, err
		}
		t.Logs = append(t.Logs, log)
		if t.Stats == nil {
			t.Stats = log.Stats
		}
	}
	t.Work = describe(&plan, s.Capacity)
	t.measure()
	t.findLimits(s)
	return t, nil
}

func describe(p *load.Plan, capacity float64) string {
	var work string
	switch {
	case p.Rate > 0 && capacity > 0:
		work = fmt.Sprintf("%s requests a second (%.2g C) for %v", grouped(p.Rate), p.Rate/capacity, p.Duration)
	case p.Rate > 0:
		work = fmt.Sprintf("%s requests a second for %v", grouped(p.Rate), p.Duration)
	case p.Turn > 0:
		_, turns := p.Turns()
		work = fmt.Sprintf("%d callers in a closed loop; the contenders alternate, for %d turns of %v each", p.Workers, turns, p.Turn)
	case p.Workers > 0:
		work = fmt.Sprintf("%d callers in a closed loop for %v", p.Workers, p.Duration)
	case p.Waves > 1:
		work = fmt.Sprintf("%d waves of %d requests", p.Waves, len(p.URLs))
	case len(p.URLs) > 1:
		work = fmt.Sprintf("%d requests at once", len(p.URLs))
	default:
		work = "One request"
	}
	if p.Warmup > 0 {
		work += fmt.Sprintf(", after %v not counted", p.Warmup)
	}
	if p.Deadline > 0 {
		work += fmt.Sprintf(", with a deadline of %v", p.Deadline)
	}
	return work + "."
}

// measure sets the figures that every scenario has.
func (t *Trial) measure() {
	o := t.Outcome
	seconds, good := o.Active().Seconds(), float64(o.Counts[load.InTime])
	t.Set(InTime, o.Counts.Share(load.InTime))
	t.Set(Offered, float64(o.Counts.Total())/seconds)
	t.Set(Goodput, good/seconds)
	t.Set(Errors, float64(o.Counts.Errors()))
	t.Set(Refused, float64(o.Counts[load.Refused]))
	t.Set(CPU, float64(o.CPU.Microseconds())/good)
	t.Set(Allocations, float64(o.Allocations)/good)
	t.Set(CallerBusy, o.Busy())
	if t.Plan.Rate > 0 {
		t.Set(Unsent, o.Counts.Share(load.Unsent))
		t.Set(GeneratorBusy, o.GeneratorBusy)
	}
	if q := o.Samples.Between(o.From, o.To).Quantiles(t.Plan.Deadline, 0.5, 0.99); q != nil {
		t.Set(P50, InMillis(q[0]))
		t.Set(P99, InMillis(q[1]))
	}
	if len(t.Logs) > 0 {
		log := t.Logs[0]
		t.Set(ServerBusy, t.serverBusy())
		t.Set(Dials, float64(log.Last().Accepted))
		t.Set(FullHandshakes, float64(log.Last().Full))
		t.Set(ResumedHandshakes, float64(log.Last().Resumed))
		var peak int64
		for _, tick := range log.Ticks {
			peak = max(peak, tick.Open)
		}
		t.Set(PeakConns, float64(peak))
	} else if t.Plan.TraceDials {
		t.Set(Dials, float64(len(o.Dials)))
	}
	if t.Stats != nil {
		var nudges uint64
		for _, origin := range t.Stats.Origins {
			nudges += origin.Nudges
		}
		t.Set(Nudges, float64(nudges))
	}

	if n := o.Counts[load.Wrong]; n > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("%s replies had the wrong length or protocol", grouped(float64(n))))
	}
	if len(o.Errors) > 0 {
		commonest := slices.MaxFunc(slices.Sorted(maps.Keys(o.Errors)), func(a, b string) int { return o.Errors[a] - o.Errors[b] })
		t.Notes = append(t.Notes, fmt.Sprintf("%s failed with: %s", grouped(float64(o.Errors[commonest])), commonest))
	}
}

// serverBusy is the share of its cores that the first server used while
// requests were counted.
func (t *Trial) serverBusy() float64 {
	o := t.Outcome
	return min(1, t.Logs[0].Busy(o.From, o.To)*(o.To-o.From).Seconds()/o.Active().Seconds())
}

// InMillis converts a time for a figure whose unit is [Millis].
func InMillis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
