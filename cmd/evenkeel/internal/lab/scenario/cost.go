package scenario

import (
	"maps"
	"net/http"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// Fasthttp is the name under which cost looks for fasthttp among its
// contenders. The module in test/ adds it.
const Fasthttp = "fasthttp"

const (
	// costTarget is against fasthttp, which takes about fasthttpShare of
	// net/http's CPU. The other two are against net/http.
	costTarget       = 1.0
	fasthttpShare    = 0.6
	costTargetClient = 0.85
	costTargetH2     = 0.5
)

func cost() lab.Scenario {
	sc := costOf("cost", "the CPU that one HTTP/1.1 request with a deadline takes", 1, load.Request{})
	sc.Judge = func(r *lab.Result) []lab.Check {
		if ratio := r.Compare(lab.Evenkeel.Name, Fasthttp); ratio.Against.Name != "" {
			return []lab.Check{ratio.AtMost("Evenkeel's CPU against fasthttp's", costTarget)}
		}
		r.Notes = append(r.Notes, "the target is the CPU of fasthttp, which is not in this run and is taken "+
			"as 0.6 of net/http's; for the real thing: go -C test run ./cmd/peerlab cost")
		return []lab.Check{cpuAgainstTuned(r, costTarget*fasthttpShare)}
	}
	return sc
}

// costClient calls as most programs do.
func costClient() lab.Scenario {
	sc := costOf("cost-client", "cost of a 1 KB POST with six headers, through an http.Client with a Timeout", 1, load.Request{
		Method: http.MethodPost, BodyBytes: 1024, Header: commonHeader(), ClientTimeout: true,
	})
	shim := lab.Contender{Name: "shim", Title: "Evenkeel by shim", Client: load.Shim}
	sc.Contenders = []lab.Contender{lab.Default, lab.Tuned, shim, lab.Evenkeel}
	sc.Judge = func(r *lab.Result) []lab.Check {
		r.Compare(shim.Name, lab.Tuned.Name)
		return []lab.Check{cpuAgainstTuned(r, costTargetClient)}
	}
	return sc
}

// commonHeader has what a call from one service to another usually carries.
func commonHeader() http.Header {
	return http.Header{
		"Accept":        {"application/json"},
		"Authorization": {"Bearer not-a-real-token-but-about-as-long-as-an-opaque-one"},
		"Content-Type":  {"application/json"},
		"Traceparent":   {"00-5f0c1d7e9a3b48c2b6e41d0a7c93f258-9d2e6b1f40a7c385-01"},
		"User-Agent":    {"orders/2.14 (linux; amd64)"},
		"X-Request-Id":  {"7c1e4b52-0d9a-4f63-a8b7-35e2c9d6f014"},
	}
}

func costPost() lab.Scenario {
	header := commonHeader()
	maps.Copy(header, http.Header{
		"Accept-Language":  {"en-GB,en;q=0.9"},
		"Cache-Control":    {"no-cache"},
		"Cookie":           {"theme=dark; region=eu-west; consent=necessary"},
		"X-Client-Version": {"2.14.0"},
		"X-Forwarded-For":  {"198.51.100.23"},
		"X-Tenant":         {"example"},
	})
	return costOf("cost-post", "cost of a 1 KB POST with a dozen headers", 1, load.Request{Method: http.MethodPost, BodyBytes: 1024, Header: header})
}

func costH2() lab.Scenario {
	sc := costOf("cost-h2", "cost on HTTP/2", 2, load.Request{})
	sc.Judge = func(r *lab.Result) []lab.Check { return []lab.Check{cpuAgainstTuned(r, costTargetH2)} }
	return sc
}

func cpuAgainstTuned(r *lab.Result, target float64) lab.Check {
	return r.Compare(lab.Evenkeel.Name, lab.Tuned.Name).AtMost("Evenkeel's CPU against tuned net/http's", target)
}

// costOf has no target of its own, other than to be no worse than net/http.
func costOf(name, summary string, protocol int, request load.Request) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary, Contenders: lab.Usual(), InTurns: true,
		Columns: []lab.Figure{lab.CPU, lab.Allocations, lab.Goodput, lab.Errors, lab.CallerBusy, lab.ServerBusy},
		Judge:   func(r *lab.Result) []lab.Check { return []lab.Check{cpuAgainstTuned(r, 1)} },
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			srv, err := s.Origin(server.Listen{HTTP2: protocol == 2}, server.Behavior{ReplyBytes: lab.ReplyBytes})
			if err != nil {
				return nil, err
			}
			return s.Drive(c, load.Plan{
				URLs: srv.URLs(), Request: request, Want: load.Want{Protocol: protocol, Bytes: lab.ReplyBytes},
				Workers: lab.Workers, Warmup: warmup, Duration: s.Duration.Or(lab.AllTurns), Deadline: s.Deadline.Or(longDeadline),
			})
		},
	}
}
