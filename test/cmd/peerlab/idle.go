package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const (
	idleCallers = 10_000
	// idleRest lets a proxy give back what it used only while it was busy. It is
	// well within every contender's keep-alive timeout.
	idleRest = 15 * time.Second
	// spareDescriptors are for a proxy's listeners, files and upstream connections.
	spareDescriptors = 500
)

var (
	idleMemory  = lab.Figure{Key: "idle_kb", Title: "memory an idle caller", Unit: lab.Kilobytes}
	freshMemory = lab.Figure{Key: "fresh_kb", Title: "before the rest", Unit: lab.Kilobytes}
	baseMemory  = lab.Figure{Key: "base_kb", Title: "proxy with one caller", Unit: lab.Kilobytes}
	dropped     = lab.Figure{Key: "dropped", Title: "callers dropped", Unit: lab.Count, Worst: true}
)

func proxyIdle(callers int) lab.Scenario {
	return lab.Scenario{
		Name: "proxy-idle", Summary: "the memory that a proxy holds for a caller that is connected and idle",
		Contenders: proxyContenders(),
		Columns:    []lab.Figure{idleMemory, freshMemory, baseMemory, dropped},
		Run:        func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) { return holdIdle(s, c, callers) },
		Judge: func(r *lab.Result) []lab.Check {
			ours := lab.Evenkeel.Name
			return []lab.Check{
				lab.AtMost("Evenkeel's memory for an idle caller", r.Get(ours, idleMemory), 10, lab.Kilobytes),
				lab.AtMost("idle callers that Evenkeel dropped", r.Get(ours, dropped), 0, lab.Count),
			}
		},
	}
}

// holdIdle has each caller make one request and stay connected. A second request
// at the end shows that the proxy did not save memory by hanging up.
func holdIdle(s *lab.Stage, c lab.Contender, callers int) (*lab.Trial, error) {
	if err := child.AllowDescriptors(uint64(callers + spareDescriptors)); err != nil {
		return nil, fmt.Errorf("%w: %w", lab.ErrSkip, err)
	}
	url, err := setUpProxy(s, c, server.Behavior{ReplyBytes: lab.ReplyBytes})
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	crowd := idleCrowd{request: req, timeout: s.Deadline.Or(10 * time.Second)}
	defer crowd.close()
	rest := s.Duration.Or(idleRest)

	// The first caller pays for whatever the proxy sets up once.
	var kilobytes [3]float64
	for i, step := range []func() error{
		func() error { return crowd.add(s.Context, 1) },
		func() error { return crowd.add(s.Context, callers) },
		func() error { return pause(s.Context, rest) },
	} {
		if err := step(); err != nil {
			return nil, s.Subject.Explain(err)
		}
		bytes, err := s.Subject.Memory()
		if err != nil {
			return nil, s.Subject.Explain(err)
		}
		kilobytes[i] = float64(bytes) / 1000
	}

	t := &lab.Trial{Figures: map[string]float64{}, Work: fmt.Sprintf(
		"%s callers make one request each, and then rest for %v. Memory is the growth of the proxy's resident size, without files or the kernel's sockets.",
		lab.Count.Format(float64(callers)), rest)}
	t.Set(baseMemory, kilobytes[0])
	t.Set(freshMemory, (kilobytes[1]-kilobytes[0])/float64(callers))
	t.Set(idleMemory, (kilobytes[2]-kilobytes[0])/float64(callers))
	n, why := crowd.countDropped()
	t.Set(dropped, float64(n))
	if why != nil {
		t.Notes = append(t.Notes, "a caller that was dropped got: "+why.Error())
	}
	return t, s.Context.Err()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
