package scenario

import (
	"math"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

var allDone = lab.Figure{Key: "done_ms", Title: "all done in", Unit: lab.Millis}

func cold() lab.Scenario {
	return lab.Scenario{
		Name: "cold", Summary: "200 requests at once to a distant server, with no connections yet",
		Contenders: lab.Usual(), UsesLink: true,
		Columns: []lab.Figure{allDone, lab.P50, lab.Dials, lab.Errors},
		Run:     runCold,
		Judge: func(r *lab.Result) []lab.Check {
			best, tuned := r.Get(lab.Default.Name, allDone), r.Get(lab.Tuned.Name, allDone)
			if math.IsNaN(best) || tuned < best {
				best = tuned
			}
			return []lab.Check{
				lab.AtMost("Evenkeel's time against net/http's best", ofEvenkeel(r, allDone)/best, 1.4, lab.Ratio),
				noErrors(r),
			}
		},
	}
}

func runCold(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	rtt, think := s.RTT.Or(60*time.Millisecond), s.Think.Or(300*time.Millisecond)
	if err := s.Distance(rtt, 0); err != nil {
		return nil, err
	}
	srv, err := s.Origin(server.Listen{}, server.Behavior{ReplyBytes: lab.ReplyBytes, ThinkMin: think, ThinkMax: think})
	if err != nil {
		return nil, err
	}
	t, err := s.Drive(c, load.Plan{
		URLs: slices.Repeat(srv.URLs(), 200), Want: load.Want{Protocol: 1, Bytes: lab.ReplyBytes},
		Waves: 1, Deadline: s.Deadline.Or(longDeadline),
	})
	if err != nil {
		return nil, err
	}
	t.Work += " RTT " + rtt.String() + "; replies take " + think.String() + "."
	t.Set(allDone, lab.InMillis(t.Outcome.Samples.Quantiles(t.Plan.Deadline, 1)[0]))
	return t, nil
}
