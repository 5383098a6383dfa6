package scenario

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// At deadlineRate, work that stops on time keeps about half of the workers busy.
const deadlineRate, deadlineWorkers = 1000, 8

var (
	overrun    = lab.Figure{Key: "overrun_ms", Title: "median work past a deadline", Unit: lab.Millis}
	handshakes = lab.Figure{Key: "handshakes", Title: "handshakes", Unit: lab.Count}
)

// Only bothEnds sends its deadlines, and has servers that read them.
var (
	stampedDefault = stamped(lab.Default, nil)
	stampedTuned   = stamped(lab.Tuned, nil)
	neitherEnd     = stamped(lab.Contender{Name: "transport", Title: "Evenkeel, no deadline sent", Client: load.Evenkeel}, nil)
	bothEnds       = stamped(lab.Contender{Name: lab.Evenkeel.Name, Title: "Evenkeel with admit", Client: load.Evenkeel},
		func(t *evenkeel.Transport) { t.SendDeadline = true })
)

func deadlines() lab.Scenario {
	return deadlineWith("deadline", "a server has few workers, and a tenth of the requests outlast their deadline", false)
}

func chainDeadline() lab.Scenario {
	return deadlineWith("chain-deadline", "deadline, through a middle tier that passes each request's context on", true)
}

func deadlineWith(name, summary string, middle bool) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary,
		Contenders: []lab.Contender{stampedDefault, stampedTuned, neitherEnd, bothEnds},
		Columns:    []lab.Figure{overrun, handshakes, lab.InTime, lab.CallerBusy, lab.ServerBusy},
		Run:        func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) { return runDeadline(s, c, middle) },
		Judge: func(r *lab.Result) []lab.Check {
			best := func(f lab.Figure) float64 {
				least, tuned := r.Get(lab.Default.Name, f), r.Get(lab.Tuned.Name, f)
				if math.IsNaN(least) || tuned < least {
					return tuned
				}
				return least
			}
			return []lab.Check{
				lab.AtMost("the server's work past Evenkeel's deadlines", ofEvenkeel(r, overrun), best(overrun)+5, lab.Millis),
				lab.AtMost("Evenkeel's handshakes against net/http's fewest", ofEvenkeel(r, handshakes)/best(handshakes), 0.1, lab.Ratio),
			}
		},
	}
}

func runDeadline(s *lab.Stage, c lab.Contender, middle bool) (*lab.Trial, error) {
	place, reads := s.Server, c.Name == bothEnds.Name
	if middle {
		place = s.ThreeTiers()
	}
	work := workersConfig{Workers: deadlineWorkers, Usual: s.Think.Or(time.Millisecond), SlowShare: s.Slow.Or(0.1), Deadlines: reads}
	front, err := lab.StartTier(s, workersTier, s.Server, server.Listen{}, work)
	if err == nil && middle {
		front, err = lab.StartTier(s, passingTier, place, server.Listen{},
			passingConfig{Client: c.Client, Trust: s.Identity.Certificate, Backend: front.URLs()[0], Deadlines: reads})
	}
	if err != nil {
		return nil, err
	}
	t, err := s.Drive(c, load.Plan{
		URLs: front.URLs(), Want: load.Want{Protocol: 1, Bytes: lab.ReplyBytes},
		Rate: s.Rate.Or(deadlineRate), Warmup: warmup, Duration: s.Duration.Or(4 * time.Second), Deadline: s.Deadline.Or(inTime),
	})
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" The server has %d workers, and %s of the requests would take %v.", work.Workers, lab.Share.Format(work.SlowShare), slowWork)
	if times := slices.Sorted(slices.Values(t.Logs[0].Times)); len(times) > 0 {
		t.Set(overrun, lab.InMillis(times[len(times)/2]))
	}
	var made int64
	for _, log := range t.Logs {
		made += log.Last().Full + log.Last().Resumed
	}
	t.Set(handshakes, float64(made))
	return t, nil
}

// stampHeader has the first caller's deadline by the machine's clock. The server
// measures against it, and never acts on it.
const stampHeader = "Lab-Deadline"

// stamped makes a contender's client send stampHeader. If the client is Evenkeel,
// configure may change it.
func stamped(c lab.Contender, configure func(*evenkeel.Transport)) lab.Contender {
	inner := c.Client
	c.Client = load.NewTransportClient("stamped-"+c.Name, func(s load.Setup) http.RoundTripper {
		transport := inner.Transport(s)
		t, ok := transport.(*evenkeel.Transport)
		if !ok {
			return stamper{transport}
		}
		if configure != nil {
			configure(t)
		}
		return stamperWithStats{stamper{t}, t}
	})
	return c
}

type stamper struct{ next http.RoundTripper }

func (s stamper) RoundTrip(req *http.Request) (*http.Response, error) {
	if deadline, ok := req.Context().Deadline(); ok && req.Header[stampHeader] == nil {
		req = req.Clone(req.Context())
		req.Header.Set(stampHeader, strconv.FormatInt(deadline.UnixNano(), 10))
	}
	return s.next.RoundTrip(req)
}

type stamperWithStats struct {
	stamper
	transport *evenkeel.Transport
}

func (s stamperWithStats) Stats() evenkeel.Stats { return s.transport.Stats() }
