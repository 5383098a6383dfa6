package scenario

import (
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const (
	churnPause = 200 * time.Millisecond
	// churnThink is long enough for the requests of a wave to overlap.
	churnThink = 20 * time.Millisecond
	// churnReply is too long to arrive in one read with its head.
	churnReply = 8 << 10
)

var (
	laterDials = lab.Figure{Key: "later_dials", Title: "connections after wave 1", Unit: lab.Count}
	churnShare = lab.Figure{Key: "later_dials_share", Title: "requests that dialled", Unit: lab.Share}
)

func churn() lab.Scenario {
	return lab.Scenario{
		Name: "churn", Summary: "waves of 100 requests to one host and 10 to each of 50 others, some bodies unread",
		Contenders: lab.Usual(),
		Columns:    []lab.Figure{churnShare, laterDials, lab.Dials, lab.P99, lab.Errors},
		Run:        runChurn,
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{
				lab.AtMost("Evenkeel's new connections after the first wave, against requests", ofEvenkeel(r, churnShare), 0.01, lab.Share),
				noErrors(r),
			}
		},
	}
}

func noErrors(r *lab.Result) lab.Check {
	return lab.AtMost("Evenkeel's errors", ofEvenkeel(r, lab.Errors), 0, lab.Count)
}

func runChurn(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	think := s.Think.Or(churnThink)
	srv, err := s.Origin(server.Listen{Ports: 51}, server.Behavior{ReplyBytes: churnReply, ThinkMin: think, ThinkMax: think})
	if err != nil {
		return nil, err
	}
	hosts := srv.URLs()
	var wave []string
	for range 10 {
		wave = slices.Concat(wave, slices.Repeat(hosts[:1], 10), hosts[1:])
	}
	t, err := s.Drive(c, load.Plan{
		URLs: wave, Request: load.Request{UnreadEvery: 7}, Want: load.Want{Protocol: 1, Bytes: churnReply},
		Waves: max(2, int(s.Duration.Or(5*time.Second)/(churnPause+think))), Pause: churnPause, Deadline: s.Deadline.Or(longDeadline),
	})
	if err != nil {
		return nil, err
	}
	later, log := t.Outcome.Samples[len(wave):], t.Logs[0]
	dials := float64(log.Last().Accepted - log.At(later[0].Due()).Accepted)
	t.Set(laterDials, dials)
	t.Set(churnShare, dials/float64(len(later)))
	return t, nil
}
