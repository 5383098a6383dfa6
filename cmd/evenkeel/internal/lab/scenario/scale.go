package scenario

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scale"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// manyIdle is net/http without a cap on conns, which could not have 10,000 in flight.
var manyIdle = lab.Contender{Name: "pooled", Title: "net/http, large pool", Client: load.Pooled}

// A size is one point of the scale scenario.
type size struct{ origins, inFlight int }

var sizes = []size{{10, 100}, {1000, 100}, {10_000, 100}, {10, 10_000}, {10_000, 10_000}}

func (s size) cpu() lab.Figure {
	return lab.Figure{
		Key: fmt.Sprintf("cpu_us_%d_origins_%d_in_flight", s.origins, s.inFlight), Unit: lab.Micros,
		Title: fmt.Sprintf("%d/%d", s.origins, s.inFlight),
	}
}

var (
	cpuGrowth = lab.Figure{Key: "cpu_growth", Title: "most", Unit: lab.Ratio}
	connBytes = lab.Figure{Key: "heap_bytes_a_conn", Unit: lab.Count}
)

func scaling() lab.Scenario {
	columns := []lab.Figure{cpuGrowth}
	for _, s := range sizes {
		columns = append(columns, s.cpu())
	}
	return lab.Scenario{
		Name: "scale", Summary: "CPU a request with 10 to 10,000 origins, and 100 or 10,000 requests in flight",
		Contenders: []lab.Contender{manyIdle, lab.Evenkeel},
		Columns:    columns,
		Run:        runScale,
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{
				lab.AtMost("Evenkeel's most CPU a request, against that with 10 origins and 100 in flight", ofEvenkeel(r, cpuGrowth), 1.5, lab.Ratio),
				lab.AtMost("Evenkeel's bytes of heap for each idle connection, with its origin's", ofEvenkeel(r, connBytes), 8<<10, lab.Count),
			}
		},
	}
}

// driveAtScale runs a plan against a new server whose replies take think.
func driveAtScale(s *lab.Stage, c lab.Contender, think time.Duration, plan scale.Plan, profile string) (o *scale.Outcome, err error) {
	_, err = s.Step(func(s *lab.Stage) (*lab.Trial, error) {
		srv, err := s.Origin(server.Listen{Cleartext: true}, server.Behavior{ReplyBytes: lab.ReplyBytes, ThinkMin: think, ThinkMax: think})
		if err != nil {
			return nil, err
		}
		plan.Client, plan.Server, plan.Ramp = c.Client, srv.Addrs[0], think
		if s.ProfileDir != "" {
			plan.Profile = filepath.Join(s.ProfileDir, profile+"-"+c.Name+".prof")
		}
		if plan.Threads > 0 {
			s.Caller = child.Place{}
		}
		o, err = scale.Run(s.Context, s.Caller, plan)
		return nil, err
	})
	return o, err
}

func runScale(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	rate, length := s.Rate.Or(8000), s.Duration.Or(5*time.Second)
	t := &lab.Trial{Figures: map[string]float64{}, Start: time.Now()}
	t.Work = fmt.Sprintf("Columns are origins/in flight, each for %v in cleartext HTTP/1.1. Replies take as long as keeps the rate near %s.",
		length, lab.PerSecond.Format(rate))
	var most, heaviest float64
	for _, size := range sizes {
		think := time.Duration(float64(size.inFlight) / rate * float64(time.Second))
		o, err := driveAtScale(s, c, think, scale.Plan{Origins: size.origins, Callers: size.inFlight, Duration: length},
			fmt.Sprintf("scale-%d-%d", size.origins, size.inFlight))
		if err != nil {
			return nil, fmt.Errorf("%d origins and %d in flight, which need a descriptor each: %w", size.origins, size.inFlight, err)
		}
		cpu := float64(o.CPU.Microseconds()) / float64(o.Requests)
		t.Set(size.cpu(), cpu)
		most = max(most, cpu)
		heaviest = max(heaviest, float64(o.Idle.Heap-o.Before.Heap)/float64(o.Idle.Descriptors-o.Before.Descriptors))
	}
	t.Set(cpuGrowth, most/t.Get(sizes[0].cpu()))
	t.Set(connBytes, heaviest)
	return t, nil
}

var (
	waitsApart    = lab.Figure{Key: "lock_waits_apart", Title: "on 1,000 origins", Unit: lab.Number}
	waitsTogether = lab.Figure{Key: "lock_waits_together", Title: "on one", Unit: lab.Number}
)

func locks() lab.Scenario {
	return lab.Scenario{
		Name: "locks", Summary: "waits for a mutex in a million requests, from callers that share an origin or none",
		Contenders: []lab.Contender{manyIdle, lab.Evenkeel},
		Columns:    []lab.Figure{waitsApart, waitsTogether},
		Run:        runLocks,
		Judge: func(r *lab.Result) []lab.Check {
			// A lock that all origins shared would be waited for as often either way.
			return []lab.Check{lab.AtMost("Evenkeel's waits between origins, against those within one",
				ofEvenkeel(r, waitsApart)/ofEvenkeel(r, waitsTogether), 0.1, lab.Share)}
		},
	}
}

func runLocks(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	const callers = 100
	// With more threads than cores, the holder of a lock is sometimes preempted.
	plan := scale.Plan{Callers: callers, Duration: s.Duration.Or(4 * time.Second), Threads: 4 * len(child.Cores())}
	t := &lab.Trial{Figures: map[string]float64{}, Start: time.Now()}
	t.Work = fmt.Sprintf("%d callers in a closed loop on %d threads, for %v each way.", callers, plan.Threads, plan.Duration)
	for f, origins := range map[lab.Figure]int{waitsApart: 1000, waitsTogether: 1} {
		plan.Origins = origins
		o, err := driveAtScale(s, c, 0, plan, fmt.Sprint("locks-", origins))
		if err != nil {
			return nil, err
		}
		var waits int64
		for _, holder := range slices.Sorted(maps.Keys(o.LockWaits)) {
			waits += o.LockWaits[holder]
			if f == waitsApart {
				t.Notes = append(t.Notes, fmt.Sprintf("on 1,000 origins, %d waits for %s", o.LockWaits[holder], holder))
			}
		}
		t.Set(f, 1e6*float64(waits)/float64(o.Requests))
	}
	return t, nil
}
