package scenario

import (
	"fmt"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

var (
	onHTTP3 = lab.Figure{Key: "http3_share", Title: "on HTTP/3", Unit: lab.Share}

	allProtocols = server.Listen{HTTP2: true, HTTP3: true}
)

// These contenders call a server that offers HTTP/3. Evenkeel's replies count by
// any protocol, since it starts on TCP and keeps comparing the two.
var (
	stockQUIC   = lab.Contender{Name: "quic-go", Title: "quic-go, HTTP/3", Client: load.QUICGo, Via: onlyOn(3)}
	withHTTP3   = lab.Contender{Name: lab.Evenkeel.Name, Title: "Evenkeel with h3", Client: load.WithHTTP3, Via: onlyOn(0)}
	alwaysHTTP3 = lab.Contender{Name: "always", Title: "Evenkeel, h3.Always", Client: load.AlwaysHTTP3, Via: onlyOn(0)}
)

func lossH3() lab.Scenario {
	return lab.Scenario{
		Name: "loss-h3", Summary: "loss, with HTTP/3 offered", UsesLink: true,
		Contenders: []lab.Contender{stockHTTP1, stockQUIC, withHTTP3, quicSidecars},
		Columns:    []lab.Figure{lab.P99, lab.P50, allErrors, repeats, lab.PeakConns, onHTTP3},
		Run:        runLossyH3,
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{
				lab.AtMost("Evenkeel's errors", ofEvenkeel(r, allErrors), 0, lab.Count),
				lab.AtMost("Evenkeel's requests that arrived twice", ofEvenkeel(r, repeats), 0, lab.Count),
				lab.AtLeast("Evenkeel's requests on HTTP/3", ofEvenkeel(r, onHTTP3), 0.95, lab.Share),
				lab.AtMost("Evenkeel's p99 against net/http's on HTTP/1.1", ofEvenkeel(r, lab.P99)/r.Get(stockHTTP1.Name, lab.P99), 0.3, lab.Ratio),
				judgeSidecars(r),
			}
		},
	}
}

func runLossyH3(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	path := link.Config{Delay: s.RTT.Or(lossRTT) / 2, Loss: s.Loss.Or(lossShare), Seed: 1, Congestion: s.Congestion.Or("cubic")}
	if err := s.AddLink(path); err != nil {
		return nil, err
	}
	t, err := driveHTTP3(s, c, lossBytes, load.Plan{
		Request: load.Request{Method: http.MethodPost, BodyBytes: lossBytes, Numbered: true},
		Rate:    s.Rate.Or(1000), Warmup: 4 * time.Second, Duration: s.Duration.Or(lossLength),
	})
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" RTT %v, %s loss each way, %s for TCP.", 2*path.Delay, lab.Share.Format(path.Loss), path.Congestion)
	t.Set(allErrors, float64(t.Outcome.Samples.Counts().Errors()))
	t.Set(repeats, float64(t.Logs[0].Last().Repeats))
	return t, nil
}

func costH3() lab.Scenario {
	return lab.Scenario{
		Name: "cost-h3", Summary: "cost on a clean, short path, with HTTP/3 offered", InTurns: true,
		Contenders: []lab.Contender{stockQUIC, alwaysHTTP3, withHTTP3},
		Columns:    []lab.Figure{lab.CPU, lab.Allocations, lab.Goodput, lab.Errors, onHTTP3},
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			return driveHTTP3(s, c, lab.ReplyBytes, load.Plan{Workers: lab.Workers, Warmup: warmup, Duration: s.Duration.Or(lab.AllTurns)})
		},
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{
				r.Compare(lab.Evenkeel.Name, alwaysHTTP3.Name).AtMost("Evenkeel's CPU against its own on HTTP/3", 1),
				noErrors(r),
			}
		},
	}
}

func uploadH3() lab.Scenario {
	b := uploadWork()
	b.listen.HTTP3 = true
	sc := b.scenario("upload-h3", "the upload, with HTTP/3 offered")
	sc.Contenders = []lab.Contender{stockHTTP1, stockQUIC, withHTTP3}
	return linkOnly(sc)
}

// linkOnly skips a scenario where a relay, which carries only TCP, would stand in
// for the link.
func linkOnly(sc lab.Scenario) lab.Scenario {
	run := sc.Run
	sc.Run = func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
		if err := link.Check(); err != nil {
			return nil, fmt.Errorf("%w: %w", lab.ErrSkip, err)
		}
		return run(s, c)
	}
	return sc
}

// downloadH3 times the last of three, by when an offer can have been taken up.
func downloadH3() lab.Scenario {
	const size, waves, bits = 60e6, 3, 400e6
	return linkOnly(lab.Scenario{
		Name: "download-h3", Summary: "60 MB again and again on a clean path, with HTTP/3 offered", UsesLink: true,
		Contenders: []lab.Contender{stockHTTP1, stockQUIC, alwaysHTTP3, withHTTP3},
		Columns:    []lab.Figure{throughput, lab.CallerBusy, lab.ServerBusy},
		Judge:      download().Judge,
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			rtt := s.RTT.Or(40 * time.Millisecond)
			if err := s.Distance(rtt, bits); err != nil {
				return nil, err
			}
			t, err := driveHTTP3(s, c, size, load.Plan{Waves: waves})
			if err != nil {
				return nil, err
			}
			t.Work += fmt.Sprintf(" %s, RTT %v. The last is timed.", lab.Mbits.Format(bits/1e6), rtt)
			last := t.Outcome.Samples[waves-1]
			t.Set(throughput, float64(last.Bytes)*8/1e6/last.Latency().Seconds())
			return t, nil
		},
	})
}

// driveHTTP3 carries out a plan against a server that offers every protocol.
func driveHTTP3(s *lab.Stage, c lab.Contender, replyBytes int, plan load.Plan) (*lab.Trial, error) {
	srv, err := s.Origin(allProtocols, server.Behavior{ReplyBytes: replyBytes, ThinkMax: s.Think.Or(0)})
	if err != nil {
		return nil, err
	}
	plan.URLs, plan.Want.Bytes, plan.Deadline = srv.URLs(), replyBytes, s.Deadline.Or(longDeadline)
	t, err := s.Drive(c, plan)
	if err != nil {
		return nil, err
	}
	counted := t.Logs[0].Between(t.Outcome.From, t.Outcome.To)
	t.Set(onHTTP3, float64(counted.OnHTTP3)/float64(counted.TotalRequests()))
	return t, nil
}
