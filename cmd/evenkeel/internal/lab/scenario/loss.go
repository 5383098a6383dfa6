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

const (
	lossRTT   = 20 * time.Millisecond
	lossShare = 0.03
	lossBytes = 1024
	// lossLength gives the p99 a hundred samples beyond it.
	lossLength = 10 * time.Second
	// cleanNoise is what two runs of one client differ by on a clean path.
	cleanNoise = 1.05
)

var (
	repeats = lab.Figure{Key: "repeats", Title: "arrived twice", Unit: lab.Count, Worst: true}
	// repeatShare covers the counted time; repeats covers the warm-up too.
	repeatShare = lab.Figure{Key: "repeat_share", Title: "extra requests", Unit: lab.Share}
	allErrors   = lab.Figure{Key: "errors_with_warmup", Title: "errors", Unit: lab.Count, Worst: true}
)

// These contenders call a server that offers both protocols.
var (
	stockHTTP1 = lab.Contender{Name: "http1", Title: "net/http, HTTP/1.1", Client: load.HTTP1, Via: onlyOn(1)}
	stockHTTP2 = lab.Contender{Name: "http2", Title: "net/http, HTTP/2", Client: load.Default, Via: onlyOn(2)}

	// hedged sends GETs, because a POST must never be sent twice.
	hedged = lab.Contender{
		Name: "hedged", Title: "Evenkeel, hedged GETs", Client: load.Hedged,
		Via: func(_ *lab.Stage, p *load.Plan) error {
			p.Request.Method, p.Request.BodyBytes = http.MethodGet, 0
			return nil
		},
	}
)

// onlyOn makes a contender's replies count only by that version of HTTP.
func onlyOn(protocol int) func(*lab.Stage, *load.Plan) error {
	return func(_ *lab.Stage, p *load.Plan) error {
		p.Want.Protocol = protocol
		return nil
	}
}

func loss() lab.Scenario {
	return lab.Scenario{
		Name: "loss", Summary: "1,000 POSTs a second over a path that loses 3% of packets", UsesLink: true,
		Contenders: []lab.Contender{
			stockHTTP1,
			stockHTTP2,
			lab.Evenkeel,
			hedged,
			oneSidecar,
			twoSidecars,
		},
		Columns: []lab.Figure{lab.P99, lab.P50, allErrors, repeats, lab.PeakConns, lab.Nudges},
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			return runLossy(s, c, s.Loss.Or(lossShare), 4*time.Second, lossLength)
		},
		Judge: judgeLoss,
		Grid:  lossGrid,
	}
}

func judgeLoss(r *lab.Result) []lab.Check {
	checks := []lab.Check{
		lab.AtMost("Evenkeel's errors", ofEvenkeel(r, allErrors), 0, lab.Count),
		lab.AtMost("Evenkeel's requests that arrived twice", ofEvenkeel(r, repeats), 0, lab.Count),
	}
	// Nothing can beat HTTP/1.1 by half where it has no tail, so a grid has
	// the targets for latency only in the cells with the full loss and a delay.
	rtt := r.Options.RTT.Or(lossRTT)
	if r.Variant != "" && (r.Options.Loss.Or(lossShare) < lossShare || rtt == 0) {
		return checks
	}
	return append(checks,
		lab.AtMost("Evenkeel's p99 against net/http's on HTTP/1.1", ofEvenkeel(r, lab.P99)/r.Get(stockHTTP1.Name, lab.P99), 0.45, lab.Ratio),
		lab.AtMost("p99 of hedged GETs, against the RTT", (r.Get(hedged.Name, lab.P99)-lab.InMillis(r.Options.Think.Or(0)))/lab.InMillis(rtt), 3, lab.Ratio),
		lab.AtMost("extra requests from hedging", r.Get(hedged.Name, repeatShare), 0.1, lab.Share),
		judgeSidecars(r),
	)
}

func lossGrid(o *lab.Options) (grid []lab.Variant) {
	for _, delay := range []time.Duration{0, 10 * time.Millisecond, 25 * time.Millisecond} {
		for _, share := range []float64{0, 0.01, lossShare} {
			cell := *o
			cell.RTT, cell.Loss = lab.Given(2*delay), lab.Given(share)
			grid = append(grid, lab.Variant{Label: fmt.Sprintf("%v each way, %g%% loss", delay, 100*share), Options: cell})
		}
	}
	return grid
}

func clean() lab.Scenario {
	return lab.Scenario{
		Name: "clean", Summary: "the work of loss on a path that loses nothing", UsesLink: true,
		Contenders: []lab.Contender{stockHTTP2, lab.Evenkeel},
		Columns:    []lab.Figure{lab.P99, lab.P50, allErrors, lab.PeakConns, lab.Nudges},
		Run: func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
			return runLossy(s, c, 0, warmup, 5*time.Second)
		},
		Judge: func(r *lab.Result) []lab.Check {
			against := func(f lab.Figure) lab.Check {
				return lab.AtMost("Evenkeel's "+f.Title+" against net/http's", ofEvenkeel(r, f)/r.Get(stockHTTP2.Name, f), cleanNoise, lab.Ratio)
			}
			return []lab.Check{
				lab.AtMost("Evenkeel's connections", ofEvenkeel(r, lab.PeakConns), 2, lab.Count),
				lab.AtMost("Evenkeel's nudges", ofEvenkeel(r, lab.Nudges), 0, lab.Count),
				lab.AtMost("Evenkeel's errors", ofEvenkeel(r, allErrors), 0, lab.Count),
				against(lab.P50),
				against(lab.P99),
			}
		},
	}
}

func runLossy(s *lab.Stage, c lab.Contender, share float64, uncounted, length time.Duration) (*lab.Trial, error) {
	rtt, congestion, think := s.RTT.Or(lossRTT), s.Congestion.Or("cubic"), s.Think.Or(0)
	if err := s.AddLink(link.Config{Delay: rtt / 2, Loss: share, Seed: 1, Congestion: congestion}); err != nil {
		return nil, err
	}
	srv, err := s.Origin(server.Listen{HTTP2: true}, server.Behavior{ReplyBytes: lossBytes, ThinkMax: think})
	if err != nil {
		return nil, err
	}
	t, err := s.Drive(c, load.Plan{
		URLs:    srv.URLs(),
		Request: load.Request{Method: http.MethodPost, BodyBytes: lossBytes, Numbered: true},
		Want:    load.Want{Protocol: 2, Bytes: lossBytes},
		Rate:    s.Rate.Or(1000), Warmup: uncounted, Duration: s.Duration.Or(length), Deadline: s.Deadline.Or(longDeadline),
	})
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" RTT %v, %s loss each way, %s.", rtt, lab.Share.Format(share), congestion)
	if think > 0 {
		t.Work += fmt.Sprintf(" Replies take up to %v.", think)
	}
	o, log := t.Outcome, t.Logs[0]
	t.Set(allErrors, float64(o.Samples.Counts().Errors()))
	t.Set(repeats, float64(log.Last().Repeats))
	t.Set(repeatShare, float64(log.Last().Repeats-log.At(o.From).Repeats)/float64(o.Counts.Total()))
	return t, nil
}
