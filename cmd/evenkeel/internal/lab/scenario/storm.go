package scenario

import (
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const (
	slowShare = 0.03
	// stormMargin is how far below the share of fast replies the target lies.
	stormMargin = 0.02
)

// goodputInC is goodput as a multiple of C.
var goodputInC = lab.Figure{Key: "goodput_in_c", Title: "good replies ÷ C", Unit: lab.Ratio}

// StormFaults is the server of the storm: replies take 0.1 to 1.1 ms, and 3%
// take 50 ms more.
func StormFaults(o lab.Options) server.Behavior {
	b := fastServer()
	b.SlowShare, b.SlowBy = o.Slow.Or(slowShare), 50*time.Millisecond
	return b
}

func fastServer() server.Behavior {
	return server.Behavior{ReplyBytes: lab.ReplyBytes, ThinkMin: 100 * time.Microsecond, ThinkMax: 1100 * time.Microsecond}
}

// stormWork is a steady rate against a server with some slow replies.
type stormWork struct {
	rate     float64 // It is a multiple of C.
	slowBy   time.Duration
	protocol int
}

func storm() lab.Scenario {
	return stormWork{0.5, 50 * time.Millisecond, 1}.scenario("storm",
		"3% of replies miss their deadline; the other 97% should still get through")
}

func stormHang() lab.Scenario {
	return stormWork{0.25, 2 * time.Second, 1}.scenario("storm-hang",
		"a storm in which the slow replies hang for 2 s")
}

func stormH2() lab.Scenario {
	return stormWork{0.5, 50 * time.Millisecond, 2}.scenario("storm-h2", "the storm on HTTP/2")
}

func overload() lab.Scenario {
	sc := stormWork{2, 50 * time.Millisecond, 1}.scenario("overload",
		"the storm at twice the rate that net/http can carry without faults")
	sc.Columns = append([]lab.Figure{goodputInC}, sc.Columns...)
	sc.Judge = func(r *lab.Result) []lab.Check {
		return []lab.Check{lab.AtLeast("Evenkeel's replies in time, against C", ofEvenkeel(r, goodputInC), 0.8, lab.Ratio)}
	}
	return sc
}

func (w stormWork) scenario(name, summary string) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary, Contenders: lab.Usual(), UsesCapacity: true,
		Columns: []lab.Figure{lab.InTime, lab.Goodput, lab.Dials, lab.CallerBusy, lab.ServerBusy},
		Run:     w.run,
		Judge: func(r *lab.Result) []lab.Check {
			target := 1 - r.Options.Slow.Or(slowShare) - stormMargin
			return []lab.Check{lab.AtLeast("Evenkeel's replies in time", ofEvenkeel(r, lab.InTime), target, lab.Share)}
		},
	}
}

func (w stormWork) run(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	var curve []lab.Point
	if s.Sweep.Or(false) {
		for _, inC := range []float64{0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2} {
			t, err := s.Step(func(s *lab.Stage) (*lab.Trial, error) { return w.at(s, c, inC*s.Capacity, 2*time.Second) })
			if err != nil {
				return nil, err
			}
			curve = append(curve, t.Point())
		}
	}
	t, err := w.at(s, c, s.Rate.Or(w.rate*s.Capacity), 4*time.Second)
	if err != nil {
		return nil, err
	}
	t.Curve = curve
	t.Set(goodputInC, t.Get(lab.Goodput)/s.Capacity)
	return t, nil
}

func (w stormWork) at(s *lab.Stage, c lab.Contender, rate float64, length time.Duration) (*lab.Trial, error) {
	faults := StormFaults(s.Options)
	faults.SlowBy = w.slowBy
	srv, err := s.Origin(server.Listen{HTTP2: w.protocol == 2}, faults)
	if err != nil {
		return nil, err
	}
	return s.Drive(c, load.Plan{
		URLs: srv.URLs(), Want: load.Want{Protocol: w.protocol, Bytes: lab.ReplyBytes},
		Rate: rate, Warmup: warmup, Duration: s.Duration.Or(length), Deadline: s.Deadline.Or(inTime),
	})
}
