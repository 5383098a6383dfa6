package scenario

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/admit"
	"evenkeel.example/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/internal/lab/server"
)

const (
	// The sweep starts at chainFirst times C and doubles every two steps. It ends
	// after two steps in a row with under chainHolds in time, so its last step is
	// at twice the highest rate that held.
	chainFirst = 0.07
	chainSteps = 14
	chainHolds = 0.9
)

var (
	highestRate = lab.Figure{Key: "highest_rate_per_s", Title: "highest rate with 90% in time", Unit: lab.PerSecond}
	peakGoodput = lab.Figure{Key: "peak_goodput_per_s", Title: "most good replies", Unit: lab.PerSecond}
	keptAtTwice = lab.Figure{Key: "kept_at_twice", Title: "of that, at twice the rate", Unit: lab.Ratio}
	middleBusy  = lab.Figure{Key: "middle_busy", Title: "middle's CPU there", Unit: lab.Share}
)

// Here a contender's client is the middle tier's.
var (
	transportAlone = lab.Contender{Name: "transport", Title: "Evenkeel without admit", Client: load.Evenkeel}
	withAdmit      = lab.Contender{Name: lab.Evenkeel.Name, Title: "Evenkeel with admit", Client: load.Evenkeel}
)

func chain() lab.Scenario {
	return lab.Scenario{
		Name: "chain", Summary: "a one-core middle tier calls a backend that has the storm's faults, at a rising rate",
		Contenders: []lab.Contender{lab.Default, lab.Tuned, transportAlone, withAdmit}, UsesCapacity: true,
		Columns: []lab.Figure{highestRate, peakGoodput, keptAtTwice, middleBusy},
		Run:     runChain,
		Judge: func(r *lab.Result) []lab.Check {
			best, tuned := r.Get(lab.Default.Name, highestRate), r.Get(lab.Tuned.Name, highestRate)
			if math.IsNaN(best) || tuned > best {
				best = tuned
			}
			return []lab.Check{
				lab.AtLeast("Evenkeel's highest rate against net/http's best", ours(r, highestRate)/best, 2, lab.Ratio),
				lab.AtLeast("Evenkeel's good replies at twice that rate, against its peak", ours(r, keptAtTwice), 0.6, lab.Ratio),
			}
		},
	}
}

// runChain returns the last step of the sweep, with the figures of the whole.
func runChain(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	var (
		t             *lab.Trial
		curve         []lab.Point
		highest, peak float64
		failures      int
	)
	first := s.Rate.Or(chainFirst * s.Capacity)
	for rate := first; failures < 2 && len(curve) < chainSteps; rate *= math.Sqrt2 {
		var err error
		if t, err = s.Step(func(s *lab.Stage) (*lab.Trial, error) { return chainStep(s, c, rate) }); err != nil {
			return nil, err
		}
		curve, peak = append(curve, t.Point()), max(peak, t.Get(lab.Goodput))
		if t.Get(lab.InTime) >= chainHolds {
			highest, failures = rate, 0
		} else {
			failures++
		}
	}
	t.Curve = curve
	t.Work = fmt.Sprintf("From %s, 41%% more at each step, for %v after %v not counted, with a deadline of %v.",
		lab.PerSecond.Format(first), t.Plan.Duration, t.Plan.Warmup, t.Plan.Deadline)
	t.Set(peakGoodput, peak)
	if highest == 0 {
		t.Notes = append(t.Notes, "it did not hold even the first rate; give a lower one with --rate")
		return t, nil
	}
	t.Set(highestRate, highest)
	if failures == 2 {
		t.Set(keptAtTwice, t.Get(lab.Goodput)/peak)
	}
	return t, nil
}

func chainStep(s *lab.Stage, c lab.Contender, rate float64) (*lab.Trial, error) {
	place, deadline := s.ThreeTiers(), s.Deadline.Or(inTime)
	backend, err := s.Origin(server.Listen{}, StormFaults(s.Options))
	if err != nil {
		return nil, err
	}
	middle, err := lab.StartTier(s, middleTier, place, server.Listen{Cleartext: true}, middleConfig{
		Client: c.Client, Trust: s.Identity.Certificate, Backend: backend.URLs()[0], Deadline: deadline,
		Rounds: roundsFor(s.Think.Or(0)), Guard: c.Name == withAdmit.Name,
	})
	if err != nil {
		return nil, err
	}
	// Every middle tier has the same caller, one that starts no storm of its own.
	c.Client = load.Evenkeel
	t, err := s.Drive(c, load.Plan{
		URLs: middle.URLs(), Want: load.Want{Protocol: 1, Bytes: lab.ReplyBytes},
		Rate: rate, Warmup: warmup, Duration: s.Duration.Or(1500 * time.Millisecond), Deadline: deadline,
	})
	if err != nil {
		return nil, err
	}
	t.Stats = t.Logs[1].Stats
	t.Set(middleBusy, t.Logs[1].Busy(t.Outcome.From, t.Outcome.To))
	return t, nil
}

type middleConfig struct {
	Client   load.Client
	Trust    []byte
	Backend  string
	Deadline time.Duration
	Rounds   int // of burn, for each request
	Guard    bool
}

// middleTier answers each request with the reply to one call of its own.
var middleTier = server.NewTier("middle", func(c middleConfig, site *server.Site) error {
	template, err := http.NewRequest(http.MethodGet, c.Backend, nil)
	if err != nil {
		return err
	}
	transport := c.Client.Transport(load.Setup{Trust: c.Trust})
	if t, ok := transport.(interface{ Stats() evenkeel.Stats }); ok {
		site.Stats = t.Stats
	}
	site.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), c.Deadline)
		defer cancel()
		burn(c.Rounds)
		resp, err := transport.RoundTrip(template.WithContext(ctx))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		w.Header()["Content-Type"] = resp.Header["Content-Type"]
		w.WriteHeader(resp.StatusCode)
		_, _ = w.Write(body) // the caller counts a failure
	})
	if c.Guard {
		site.Server.Handler = admit.Handler(site.Server.Handler)
	}
	return nil
})
