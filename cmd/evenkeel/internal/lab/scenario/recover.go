package scenario

import (
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const (
	holdFrom  = warmup + time.Second
	holdUntil = holdFrom + time.Second
	recovered = holdUntil + 250*time.Millisecond
)

var (
	inTimeBefore = lab.Figure{Key: "in_time_before", Title: "in time before", Unit: lab.Share}
	inTimeAfter  = lab.Figure{Key: "in_time_after", Title: "in time from 250 ms after", Unit: lab.Share}
)

func recovery() lab.Scenario {
	return lab.Scenario{
		Name: "recover", Summary: "the server holds every reply for one second, then recovers",
		Contenders: lab.Usual(), UsesCapacity: true,
		Columns: []lab.Figure{inTimeAfter, inTimeBefore, lab.Dials, lab.CallerBusy, lab.ServerBusy},
		Run:     runRecovery,
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{lab.AtLeast("Evenkeel's replies in time from 250 ms after", ofEvenkeel(r, inTimeAfter), 0.98, lab.Share)}
		},
	}
}

func runRecovery(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	behavior := fastServer()
	behavior.HoldFrom, behavior.HoldUntil = holdFrom, holdUntil
	srv, err := s.Origin(server.Listen{}, behavior)
	if err != nil {
		return nil, err
	}
	deadline, end := s.Deadline.Or(inTime), recovered+s.Duration.Or(2750*time.Millisecond)
	t, err := s.Drive(c, load.Plan{
		URLs: srv.URLs(), Want: load.Want{Protocol: 1, Bytes: lab.ReplyBytes},
		Rate: s.Rate.Or(0.25 * s.Capacity), Warmup: warmup, Duration: end - warmup, Deadline: deadline,
	})
	if err != nil {
		return nil, err
	}
	samples := t.Outcome.Samples
	t.Set(inTimeBefore, samples.Between(warmup, holdFrom-deadline).Counts().Share(load.InTime))
	t.Set(inTimeAfter, samples.Between(recovered, end).Counts().Share(load.InTime))
	return t, nil
}
