package main

import (
	"net/http"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

var (
	proxyCPU  = lab.Figure{Key: "proxy_cpu_us", Title: "proxy's CPU a request", Unit: lab.Micros}
	proxyBusy = lab.Figure{Key: "proxy_busy", Title: "proxy's CPU", Unit: lab.Share}
)

// proxyContenders differ only in the proxy. All have the same caller.
func proxyContenders() []lab.Contender {
	return []lab.Contender{
		{Name: "nginx", Title: "nginx", Client: load.Pooled},
		{Name: "haproxy", Title: "HAProxy", Client: load.Pooled},
		{Name: "caddy", Title: "Caddy", Client: load.Pooled},
		{Name: lab.Evenkeel.Name, Title: "evenkeel proxy", Client: load.Pooled},
	}
}

func proxyCost() lab.Scenario {
	return costOfProxy("proxy-cost", "the CPU that a proxy takes to pass a cleartext request to a TLS server", lab.Workers, lab.ReplyBytes, 1.0)
}

func proxyBulk() lab.Scenario {
	return costOfProxy("proxy-bulk", "the CPU that a proxy takes to pass on a reply of 1 MiB", 4, 1<<20, 1.1)
}

// costOfProxy has a target against HAProxy's CPU.
func costOfProxy(name, summary string, callers, replyBytes int, target float64) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary, Contenders: proxyContenders(), InTurns: true,
		Columns: []lab.Figure{proxyCPU, lab.Goodput, lab.Refused, lab.Errors, proxyBusy},
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			t, err := throughProxy(s, c, server.Behavior{ReplyBytes: replyBytes}, load.Plan{
				Workers: callers, Warmup: time.Second, Duration: s.Duration.Or(lab.AllTurns), Deadline: s.Deadline.Or(10 * time.Second),
			})
			if err != nil {
				return nil, err
			}
			var cpu time.Duration
			for _, turn := range t.Turns {
				cpu += turn.CPU
			}
			t.Set(proxyCPU, float64(cpu.Microseconds())/float64(t.Outcome.Counts[load.InTime]))
			t.Set(proxyBusy, min(1, cpu.Seconds()/t.Outcome.Active().Seconds()))
			return t, nil
		},
		Judge: func(r *lab.Result) []lab.Check {
			ours := lab.Evenkeel.Name
			return []lab.Check{
				r.Compare(ours, "haproxy").AtMost("Evenkeel's CPU against HAProxy's", target),
				lab.AtMost("requests that Evenkeel refused or failed", r.Get(ours, lab.Errors), 0, lab.Count),
			}
		},
	}
}

// hangingUp closes the connection of each request that it gives up, as most
// clients do, so that every timeout reaches the proxy. Pooled net/http does too,
// but its redials then fill the core that it shares with the server, and it
// stays down whatever the proxy does.
var hangingUp = load.NewTransportClient("hanging-up", func(load.Setup) http.RoundTripper {
	return &evenkeel.Transport{DisableSalvage: true}
})

func proxyStorm() lab.Scenario {
	return lab.Scenario{
		Name: "proxy-storm", Summary: "the storm, through a proxy on one core",
		Contenders: proxyContenders(), UsesCapacity: true,
		Columns: []lab.Figure{lab.InTime, lab.Goodput, lab.Dials, lab.Refused, proxyBusy},
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			c.Client = hangingUp
			return throughProxy(s, c, scenario.StormFaults(s.Options), load.Plan{
				Rate: s.Rate.Or(0.2 * s.Capacity), Warmup: time.Second,
				Duration: s.Duration.Or(4 * time.Second), Deadline: s.Deadline.Or(30 * time.Millisecond),
			})
		},
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{lab.AtLeast("Evenkeel's replies in time", r.Get(lab.Evenkeel.Name, lab.InTime), 0.95, lab.Share)}
		},
	}
}

// setUpProxy starts a server and the contender's proxy, which has a core of its
// own and is the stage's subject. It returns the proxy's URL.
func setUpProxy(s *lab.Stage, c lab.Contender, b server.Behavior) (url string, err error) {
	middle := s.ThreeTiers()
	origin, err := s.Origin(server.Listen{}, b)
	if err != nil {
		return "", err
	}
	s.Subject, url, err = startProxy(s, middle, c, origin.URLs()[0])
	return url, err
}

// throughProxy drives the plan through the contender's proxy.
func throughProxy(s *lab.Stage, c lab.Contender, b server.Behavior, plan load.Plan) (*lab.Trial, error) {
	url, err := setUpProxy(s, c, b)
	if err != nil {
		return nil, err
	}
	plan.URLs, plan.Want = []string{url}, load.Want{Protocol: 1, Bytes: b.ReplyBytes}
	c.Build = "" // Only the proxy comes from another build. All have the same caller.
	before, unknown := s.Subject.CPU()
	t, err := s.Drive(c, plan)
	if err != nil {
		return nil, err
	}
	if after, err := s.Subject.CPU(); err == nil && unknown == nil {
		t.Set(proxyBusy, min(1, (after-before).Seconds()/t.Outcome.To.Seconds()))
	}
	return t, nil
}
