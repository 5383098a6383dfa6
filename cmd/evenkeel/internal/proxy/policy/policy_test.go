package policy

import (
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func TestBreaker(t *testing.T) {
	b := NewGuards(config.Policy{Breaker: config.Breaker{Failures: 2, Cooldown: time.Second}}, Guards{}).Breaker
	now := time.Unix(1, 0)
	ask := func(want bool, why string) Ticket {
		t.Helper()
		ticket, _, ok := b.Allow(now)
		if ok != want {
			t.Fatalf("%s: allowed is %t", why, ok)
		}
		return ticket
	}
	straggler := ask(true, "new")
	for _, outcome := range []Outcome{Failure, Success, Failure, Unknown, Failure} {
		b.Report(now, ask(true, "not yet two in a row"), outcome)
	}
	b.Report(now, straggler, Success)
	ask(false, "a success from before it opened")

	now = now.Add(time.Second)
	trial := ask(true, "cooled down")
	ask(false, "a trial is under way")
	b.Report(now, trial, Unknown)
	b.Report(now, ask(true, "the trial was given up"), Failure)
	ask(false, "the trial failed")

	now = now.Add(time.Second)
	hung := ask(true, "cooled down again")
	now = now.Add(time.Second)
	b.Report(now, ask(true, "the trial hangs"), Success)
	b.Report(now, hung, Failure)
	b.Report(now, ask(true, "closed"), Failure)
	if b.Open() {
		t.Error("one failure opened it")
	}
}

func TestRequestsOutOfOrderEarnNoTokens(t *testing.T) {
	limit := NewGuards(config.Policy{RateLimit: config.RateLimit{PerSecond: 100, Burst: 100}}, Guards{}).Limit
	start, allowed := time.Now(), 0
	for i := range 1000 {
		if _, ok := limit.Allow(start.Add(time.Duration(i%2) * 50 * time.Millisecond)); ok {
			allowed++
		}
	}
	if allowed > 105 {
		t.Errorf("allowed %d in 50 ms, want the burst of 100 and 5 more at most", allowed)
	}
}
