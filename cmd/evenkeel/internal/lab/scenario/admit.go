package scenario

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"evenkeel.example/evenkeel/admit"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

var (
	serverCapacity = lab.Figure{Key: "server_capacity_per_s", Title: "capacity", Unit: lab.PerSecond}
	ofCapacity     = lab.Figure{Key: "goodput_of_capacity", Title: "good replies ÷ capacity", Unit: lab.Ratio}
	refusedShare   = lab.Figure{Key: "refused_share", Title: "refused", Unit: lab.Share}
)

// Here it is the server that differs. The first two meet a crowd of callers; the
// last two meet one Evenkeel transport, whose pool holds back the excess itself.
var (
	unguarded       = lab.Contender{Name: "unguarded", Title: "unguarded", Client: crowd}
	guarded         = lab.Contender{Name: lab.Evenkeel.Name, Title: "admit", Client: crowd}
	unguardedPooled = lab.Contender{Name: "unguarded-pool", Title: "unguarded, Evenkeel calling", Client: load.Evenkeel}
	guardedPooled   = lab.Contender{Name: "admit-pool", Title: "admit, Evenkeel calling", Client: load.Evenkeel}
)

func admission() lab.Scenario {
	return lab.Scenario{
		Name: "admit", Summary: "a server that is short of CPU is offered twice what it can serve",
		Contenders: []lab.Contender{unguarded, guarded, unguardedPooled, guardedPooled},
		Columns:    []lab.Figure{ofCapacity, serverCapacity, lab.Goodput, refusedShare, lab.Dials, lab.ServerBusy},
		Run:        runAdmission,
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{lab.AtLeast("admit's replies in time, against capacity", ofEvenkeel(r, ofCapacity), 0.7, lab.Ratio)}
		},
	}
}

func runAdmission(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	work := s.Think.Or(200 * time.Microsecond)
	drive := func(s *lab.Stage, c lab.Contender, guard bool, plan load.Plan) (*lab.Trial, error) {
		srv, err := lab.StartTier(s, burner, s.Server, server.Listen{}, burnerConfig{roundsFor(work), guard})
		if err != nil {
			return nil, err
		}
		plan.URLs, plan.Want = srv.URLs(), load.Want{Protocol: 1, Bytes: lab.ReplyBytes}
		return s.Drive(c, plan)
	}
	closed, err := s.Step(func(s *lab.Stage) (*lab.Trial, error) {
		return drive(s, lab.Contender{Client: load.Pooled}, false,
			load.Plan{Workers: lab.Workers, Warmup: 300 * time.Millisecond, Duration: time.Second})
	})
	if err != nil {
		return nil, err
	}
	capacity := closed.Get(lab.Goodput)
	if capacity == 0 {
		return nil, fmt.Errorf("the server answered nothing in a second, with handlers that take %v", work)
	}

	s.ServerIsSubject = true
	t, err := drive(s, c, c.Name == guarded.Name || c.Name == guardedPooled.Name, load.Plan{
		Rate: s.Rate.Or(2 * capacity), Warmup: warmup, Duration: s.Duration.Or(4 * time.Second), Deadline: s.Deadline.Or(inTime),
	})
	if err != nil {
		return nil, err
	}
	t.Work += " Each takes about " + work.String() + " of the server's CPU."
	t.Set(serverCapacity, capacity)
	t.Set(ofCapacity, t.Get(lab.Goodput)/capacity)
	t.Set(refusedShare, t.Outcome.Counts.Share(load.Refused))
	return t, nil
}

type burnerConfig struct {
	Rounds int
	Guard  bool
}

// burner is a server whose handler only computes.
var burner = server.NewTier("burner", func(c burnerConfig, site *server.Site) error {
	reply := make([]byte, lab.ReplyBytes)
	length, kind := []string{strconv.Itoa(len(reply))}, []string{"application/octet-stream"}
	site.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		burn(c.Rounds)
		w.Header()["Content-Length"], w.Header()["Content-Type"] = length, kind
		_, _ = w.Write(reply) // The caller counts a failure.
	})
	if c.Guard {
		site.Server.Handler = admit.Handler(site.Server.Handler)
		site.Server.TLSConfig = admit.PaceHandshakes(site.Server.TLSConfig)
	}
	return nil
})

// burn does a fixed amount of work. Spinning until a time would do less of it
// whenever the handler was interrupted.
func burn(rounds int) {
	var sum [sha256.Size]byte
	for range rounds {
		sum = sha256.Sum256(sum[:])
	}
}

// roundsFor is how many rounds of burn take d on this machine. It is measured
// once, so that every contender has the same work.
func roundsFor(d time.Duration) int { return int(d.Seconds() * roundsPerSecond()) }

var roundsPerSecond = sync.OnceValue(func() float64 {
	const rounds = 100_000 // This lasts long enough for a coarse clock.
	best := time.Hour
	for range 5 {
		start := time.Now()
		burn(rounds)
		best = min(best, time.Since(start))
	}
	return rounds / max(best, time.Microsecond).Seconds()
})
