package scenario

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

const (
	fleetRate = 1000
	// settleTime is the time that a client has to follow each change.
	settleTime = 2 * time.Second
	// shutdownLag is how long a replica serves on after it leaves the answer.
	shutdownLag = 1500 * time.Millisecond
	// handover keeps requests that are in flight at a change from being
	// counted against the phase before it.
	handover = 100 * time.Millisecond
)

var (
	lateErrors = lab.Figure{Key: "late_errors", Title: "errors from 2 s after", Unit: lab.Count, Worst: true}
	unevenness = lab.Figure{Key: "unevenness", Title: "furthest from even load", Unit: lab.Share}
	toSlow     = lab.Figure{Key: "to_slow_replica", Title: "sent to the slow one", Unit: lab.Share}

	roundRobin = lab.Contender{Name: "round-robin", Title: "net/http, round-robin", Client: load.RoundRobin}
)

// replicas returns n loopback addresses.
func replicas(n int) ([]netip.Addr, error) {
	var addrs []netip.Addr
	for i := range n {
		addr := netip.AddrFrom4([4]byte{127, 0, 0, byte(11 + i)})
		ln, err := net.Listen("tcp", netip.AddrPortFrom(addr, 0).String())
		if err != nil {
			return nil, fmt.Errorf("%w: %w; it needs 127.0.0.11 to 127.0.0.14, which macOS gets from \"sudo ifconfig lo0 alias %v\"", lab.ErrSkip, err, addr)
		}
		ln.Close()
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

// fleetPlan is steady load on the name behind which the server's sites stand.
func fleetPlan(s *lab.Stage, srv *server.Server, protocol int, answers []load.Answer) load.Plan {
	return load.Plan{
		URLs:  []string{fmt.Sprintf("https://%s:%d", server.Name, srv.Addrs[0].Port())},
		Setup: load.Setup{Answers: answers},
		Want:  load.Want{Protocol: protocol, Bytes: lab.ReplyBytes},
		Rate:  s.Rate.Or(fleetRate), Warmup: warmup, Deadline: s.Deadline.Or(time.Second),
	}
}

func failover() lab.Scenario {
	return failoverOn(1, "failover", "of three addresses one goes silent, one is removed, and a fourth is added")
}

func failoverH2() lab.Scenario { return failoverOn(2, "failover-h2", "failover on HTTP/2") }

func failoverOn(protocol int, name, summary string) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary, Contenders: lab.Usual(),
		Columns: []lab.Figure{lateErrors, lab.Errors, unevenness, lab.P99, lab.Dials},
		Run:     func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) { return runFailover(s, c, protocol) },
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{
				lab.AtMost("Evenkeel's errors from 2 s after each event", ofEvenkeel(r, lateErrors), 0, lab.Count),
				lab.AtMost("Evenkeel's furthest departure from even load", ofEvenkeel(r, unevenness), 0.2, lab.Share),
			}
		},
	}
}

// A phase is the part of the time between two events that is judged.
type phase struct {
	name     string
	from, to time.Duration
	serving  []int // These sites should share the load.
}

func runFailover(s *lab.Stage, c lab.Contender, protocol int) (*lab.Trial, error) {
	ips, err := replicas(4)
	if err != nil {
		return nil, err
	}
	judged := s.Duration.Or(2 * time.Second)
	silent := warmup + judged
	removed := silent + settleTime + judged
	added := removed + settleTime + judged
	end := added + settleTime + judged

	think := s.Think.Or(2 * time.Millisecond)
	srv, err := s.Origin(server.Listen{IPs: ips, HTTP2: protocol == 2, Events: []server.Event{
		{At: silent, Site: 0, Kind: server.Silence},
		{At: removed + shutdownLag, Site: 1, Kind: server.Shutdown},
	}}, server.Behavior{ReplyBytes: lab.ReplyBytes, ThinkMin: think, ThinkMax: think})
	if err != nil {
		return nil, err
	}
	// The silent address stays in the answer: nothing tells the resolver.
	plan := fleetPlan(s, srv, protocol, []load.Answer{
		{Addrs: ips[:3]},
		{From: removed, Addrs: []netip.Addr{ips[0], ips[2]}},
		{From: added, Addrs: []netip.Addr{ips[0], ips[2], ips[3]}},
	})
	plan.Duration = end - warmup
	t, err := s.Drive(c, plan)
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" Silent at %v, removed at %v, added at %v.", silent, removed, added)
	judgePhases(t, []phase{
		{"at_first", warmup, silent - handover, []int{0, 1, 2}},
		{"after_silence", silent + settleTime, removed - handover, []int{1, 2}},
		{"after_removal", removed + settleTime, added - handover, []int{2}},
		{"after_addition", added + settleTime, end, []int{2, 3}},
	})
	return t, nil
}

func judgePhases(t *lab.Trial, phases []phase) {
	var errors, furthest float64
	for _, p := range phases {
		failed := float64(t.Outcome.Samples.Between(p.from, p.to).Counts().Errors())
		off := maxImbalance(t.Logs[0].Between(p.from, p.to), p.serving)
		t.Set(lab.Figure{Key: "errors_" + p.name}, failed)
		t.Set(lab.Figure{Key: "unevenness_" + p.name}, off)
		errors, furthest = errors+failed, max(furthest, off)
	}
	t.Set(lateErrors, errors)
	t.Set(unevenness, furthest)
}

// maxImbalance is how far the load of any serving site is from an even share of all.
func maxImbalance(during server.Tick, serving []int) (furthest float64) {
	even := float64(during.TotalRequests()) / float64(len(serving))
	if even == 0 {
		return 1
	}
	for site, requests := range during.Requests {
		if slices.Contains(serving, site) {
			furthest = max(furthest, math.Abs(float64(requests)/even-1))
		}
	}
	return furthest
}

func slowReplica() lab.Scenario {
	return slowReplicaOn(1, "slow-replica", "one of three addresses is ten times slower than the others")
}

func slowReplicaH2() lab.Scenario {
	return slowReplicaOn(2, "slow-replica-h2", "slow-replica on HTTP/2")
}

func slowReplicaOn(protocol int, name, summary string) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary, Contenders: []lab.Contender{lab.Tuned, roundRobin, lab.Evenkeel},
		Columns: []lab.Figure{lab.P99, lab.P50, toSlow, lab.Errors, lab.Dials},
		Run:     func(s *lab.Stage, c lab.Contender) (*lab.Trial, error) { return runSlowReplica(s, c, protocol) },
		Judge: func(r *lab.Result) []lab.Check {
			ratio := ofEvenkeel(r, lab.P99) / r.Get(roundRobin.Name, lab.P99)
			return []lab.Check{lab.AtMost("Evenkeel's p99 against round-robin's", ratio, 0.5, lab.Ratio), noErrors(r)}
		},
	}
}

func runSlowReplica(s *lab.Stage, c lab.Contender, protocol int) (*lab.Trial, error) {
	ips, err := replicas(3)
	if err != nil {
		return nil, err
	}
	think := s.Think.Or(5 * time.Millisecond) // This is well above the resolution of Go's timers.
	srv, err := s.Origin(server.Listen{IPs: ips, HTTP2: protocol == 2},
		server.Behavior{ReplyBytes: lab.ReplyBytes, ThinkMin: think, ThinkMax: think, FirstSiteFactor: 10})
	if err != nil {
		return nil, err
	}
	plan := fleetPlan(s, srv, protocol, []load.Answer{{Addrs: ips}})
	plan.Duration = s.Duration.Or(5 * time.Second)
	t, err := s.Drive(c, plan)
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" Replies take %v, or %v at the slow address.", think, 10*think)
	counted := t.Logs[0].Between(t.Outcome.From, t.Outcome.To)
	t.Set(toSlow, float64(counted.Requests[0])/float64(counted.TotalRequests()))
	return t, nil
}
