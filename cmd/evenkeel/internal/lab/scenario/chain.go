package scenario

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/admit"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const (
	// The sweep starts at chainFirst times C and doubles every two steps. A step
	// holds if chainPassShare of its requests are in time.
	chainFirst     = 0.07
	chainSteps     = 14
	chainPassShare = 0.9
	// chainWarm is how many calls at once fill the middle tier's pool before a
	// step, as the lower rates would have done in a service that keeps running.
	chainWarm = 64
)

var (
	highestRate = lab.Figure{Key: "highest_rate_per_s", Title: "highest rate with 90% in time", Unit: lab.PerSecond}
	peakGoodput = lab.Figure{Key: "peak_goodput_per_s", Title: "most good replies", Unit: lab.PerSecond}
	keptAtTwice = lab.Figure{Key: "kept_at_twice", Title: "of that, at twice the rate", Unit: lab.Ratio}
	middleBusy  = lab.Figure{Key: "middle_busy", Title: "middle's CPU at the last step", Unit: lab.Share}
)

// Here a contender's client is the middle tier's.
var (
	transportAlone = lab.Contender{Name: "transport", Title: "Evenkeel without admit", Client: load.Evenkeel}
	withAdmit      = lab.Contender{Name: lab.Evenkeel.Name, Title: "Evenkeel with admit", Client: load.Evenkeel}
)

func chain() lab.Scenario {
	return chainWith("chain", "a one-core middle tier calls a backend that has the storm's faults, at a rising rate", 0)
}

// chainBusy can overload the middle tier on a machine with two cores. In chain,
// the caller and the backend fill the other core first.
func chainBusy() lab.Scenario {
	return chainWith("chain-busy", "chain, with a middle tier that also computes for each request", 200*time.Microsecond)
}

func chainWith(name, summary string, work time.Duration) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary,
		Contenders: []lab.Contender{lab.Default, lab.Tuned, transportAlone, withAdmit}, UsesCapacity: true,
		Columns: []lab.Figure{highestRate, peakGoodput, keptAtTwice, middleBusy},
		Run:     func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) { return runChain(s, c, s.Think.Or(work)) },
		Judge: func(r *lab.Result) []lab.Check {
			best, tuned := r.Get(lab.Default.Name, highestRate), r.Get(lab.Tuned.Name, highestRate)
			if math.IsNaN(best) || tuned > best {
				best = tuned
			}
			return []lab.Check{
				lab.AtLeast("Evenkeel's highest rate against net/http's best", ofEvenkeel(r, highestRate)/best, 2, lab.Ratio),
				lab.AtLeast("Evenkeel's good replies at twice that rate, against its peak", ofEvenkeel(r, keptAtTwice), 0.6, lab.Ratio),
			}
		},
	}
}

// runChain returns the sweep's step at its highest rate, with the figures of the whole.
func runChain(s *lab.Stage, c lab.Contender, work time.Duration) (*lab.Trial, error) {
	steps, highest, err := sweep(s.Rate.Or(chainFirst*s.Capacity), func(rate float64) (*lab.Trial, error) {
		return s.Step(func(s *lab.Stage) (*lab.Trial, error) { return chainStep(s, c, rate, work) })
	})
	if err != nil {
		return nil, err
	}
	t, peak := steps[len(steps)-1], 0.0
	for _, step := range steps {
		t.Curve, peak = append(t.Curve, step.Point()), max(peak, step.Get(lab.Goodput))
	}
	t.Work = fmt.Sprintf("Each step has 41%% more than the last, for %v after %v not counted, with a deadline of %v.",
		t.Plan.Duration, t.Plan.Warmup, t.Plan.Deadline)
	if work > 0 {
		t.Work += fmt.Sprintf(" The middle tier computes for %v a request.", work)
	}
	t.Set(peakGoodput, peak)
	if highest < 0 {
		t.Notes = append(t.Notes, "it held no rate; give a lower one with --rate")
		return t, nil
	}
	t.Set(highestRate, steps[highest].Plan.Rate)
	if highest+2 < len(steps) {
		t.Set(keptAtTwice, steps[highest+2].Get(lab.Goodput)/peak)
	}
	return t, nil
}

// sweep returns its steps in order of rate, and the index of the highest that
// held, or -1. It goes up from first until two in a row fail, or down from
// there if nothing has held by then.
func sweep(first float64, step func(rate float64) (*lab.Trial, error)) (steps []*lab.Trial, highest int, err error) {
	highest = -1
	for rate := first; len(steps) < highest+3 && len(steps) < chainSteps; rate *= math.Sqrt2 {
		t, err := step(rate)
		if err != nil {
			return nil, 0, err
		}
		if t.Get(lab.InTime) >= chainPassShare {
			highest = len(steps)
		}
		steps = append(steps, t)
	}
	for rate := first / math.Sqrt2; highest < 0 && len(steps) < chainSteps/2; rate /= math.Sqrt2 {
		t, err := step(rate)
		if err != nil {
			return nil, 0, err
		}
		steps = slices.Insert(steps, 0, t)
		if t.Get(lab.InTime) >= chainPassShare {
			highest = 0
		}
	}
	return steps, highest, nil
}

func chainStep(s *lab.Stage, c lab.Contender, rate float64, work time.Duration) (*lab.Trial, error) {
	place, deadline := s.ThreeTiers(), s.Deadline.Or(inTime)
	backend, err := s.Origin(server.Listen{}, StormFaults(s.Options))
	if err != nil {
		return nil, err
	}
	middle, err := lab.StartTier(s, middleTier, place, server.Listen{Cleartext: true}, middleConfig{
		Client: c.Client, Trust: s.Identity.Certificate, Backend: backend.URLs()[0], Deadline: deadline,
		Rounds: roundsFor(work), Guard: c.Name == withAdmit.Name,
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
	Rounds   int // Each request runs burn for this many rounds.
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
	var warming sync.WaitGroup
	for range chainWarm {
		warming.Go(func() {
			if resp, err := transport.RoundTrip(template); err == nil { // A failure shows in the run.
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
	warming.Wait()
	site.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), c.Deadline)
		defer cancel()
		burn(c.Rounds)
		passOn(w, transport, template.WithContext(ctx))
	})
	if c.Guard {
		site.Server.Handler = admit.Handler(site.Server.Handler)
	}
	return nil
})

// passOn answers with the reply to req.
func passOn(w http.ResponseWriter, transport http.RoundTripper, req *http.Request) {
	resp, err := transport.RoundTrip(req)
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
	_, _ = w.Write(body) // The caller counts a failure.
}
