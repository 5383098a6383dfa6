package scenario

import (
	"fmt"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/soak"
)

const (
	soakRequests = 5_000_000
	// soakHeap is room for what is rightly remembered, TLS sessions and each
	// origin's figures, and for the runtime's own tables, which never shrink.
	// A leak of one word for each request would be twenty times as much.
	soakHeap = 2048
)

var (
	soakMade        = lab.Figure{Key: "requests", Title: "requests", Unit: lab.Count}
	soakWhole       = lab.Figure{Key: "whole", Title: "whole replies", Unit: lab.Share}
	soakFaults      = lab.Figure{Key: "upsets", Title: "injected faults", Unit: lab.Count}
	soakWrong       = lab.Figure{Key: "wrong", Title: "wrong or crossed requests and replies", Unit: lab.Count, Worst: true}
	soakRepeated    = lab.Figure{Key: "repeated", Title: "unsafe requests delivered twice", Unit: lab.Count, Worst: true}
	soakMisreported = lab.Figure{Key: "denied", Title: "delivered requests recorded as not processed", Unit: lab.Count, Worst: true}
	soakUnexplained = lab.Figure{Key: "needless", Title: "failures at origins without faults", Unit: lab.Count, Worst: true}
	soakLeaks       = lab.Figure{Key: "left", Title: "leaked slots and bodies, and unrecovered origins", Unit: lab.Count, Worst: true}
	soakGoroutines  = lab.Figure{Key: "goroutines_gained", Title: "goroutines gained", Unit: lab.Count, Worst: true}
	soakDescriptors = lab.Figure{Key: "descriptors_gained", Title: "descriptors gained", Unit: lab.Count, Worst: true}
	soakKiB         = lab.Figure{Key: "heap_gained_kib", Title: "KiB of heap gained", Unit: lab.Count, Worst: true}
)

func soakScenario() lab.Scenario {
	return lab.Scenario{
		Name: "soak", Summary: "five million mixed requests, with cancels, resets, restarts, moves and blackholes (minutes)",
		Contenders: []lab.Contender{lab.Evenkeel},
		Columns:    []lab.Figure{soakMade, soakWhole, soakFaults, lab.Dials},
		Run:        runSoak,
		Judge: func(r *lab.Result) (checks []lab.Check) {
			for _, f := range []lab.Figure{soakWrong, soakRepeated, soakMisreported, soakUnexplained, soakLeaks, soakGoroutines, soakDescriptors} {
				checks = append(checks, lab.AtMost(f.Title, ofEvenkeel(r, f), 0, f.Unit))
			}
			return append(checks,
				lab.AtMost(soakKiB.Title, ofEvenkeel(r, soakKiB), soakHeap, lab.Count),
				lab.AtLeast("replies checked to their end", ofEvenkeel(r, soakWhole), 0.5, lab.Share))
		},
	}
}

func runSoak(s *lab.Stage, _ lab.Contender) (*lab.Trial, error) {
	plan := soak.Plan{Seed: s.Seed.Or(1), Duration: s.Duration.Or(0), FaultInterval: 3 * time.Second, Identity: s.Identity}
	if plan.Duration == 0 {
		plan.Requests = soakRequests
	} else {
		plan.FaultInterval = min(plan.FaultInterval, plan.Duration/8)
	}
	t := &lab.Trial{Figures: map[string]float64{}, Start: time.Now()}
	r, err := soak.Run(s.Context, plan)
	if err != nil {
		return nil, err
	}
	t.Stats = &r.Stats
	t.Work = fmt.Sprintf("Seed %d, for %v. A fault changes an origin's addresses, or restarts, silences or resets its replicas.",
		plan.Seed, r.Took.Round(time.Second))
	var dials uint64
	for _, o := range r.Stats.Origins {
		dials += o.Dials
	}
	for f, v := range map[lab.Figure]int64{
		soakMade: r.Requests, soakFaults: r.Injected, lab.Dials: int64(dials),
		soakWrong: int64(r.Wrong.Count), soakRepeated: int64(r.Repeated.Count), soakMisreported: int64(r.Misreported.Count),
		soakUnexplained: int64(r.Unexplained.Count), soakLeaks: int64(r.Leaks.Count),
		soakGoroutines:  int64(r.After.Goroutines - r.Before.Goroutines),
		soakDescriptors: int64(r.After.Descriptors - r.Before.Descriptors),
		soakKiB:         (r.After.Heap - r.Before.Heap) >> 10,
	} {
		t.Set(f, float64(v))
	}
	if r.Before.Descriptors == 0 {
		delete(t.Figures, soakDescriptors.Key)
	}
	t.Set(soakWhole, 1-float64(r.Whole[0])/float64(r.Requests))
	for version, name := range []string{"1.1", "2", "3"} {
		f := lab.Figure{Key: "whole_http" + name[:1]}
		t.Set(f, float64(r.Whole[version+1]))
		t.Work += fmt.Sprintf(" Whole by HTTP/%s: %s.", name, lab.Count.Format(t.Get(f)))
	}
	t.Notes = slices.Concat(r.Wrong.First, r.Repeated.First, r.Misreported.First, r.Unexplained.First, r.Leaks.First)
	return t, nil
}
