package policy

import (
	"net/netip"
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
		b.Report(now, ask(true, "not yet two in a row"), Result{Outcome: outcome})
	}
	b.Report(now, straggler, Result{Outcome: Success})
	ask(false, "a success from before it opened")

	now = now.Add(time.Second)
	trial := ask(true, "cooled down")
	ask(false, "a trial is under way")
	b.Report(now, trial, Result{Outcome: Unknown})
	b.Report(now, ask(true, "the trial was given up"), Result{Outcome: Failure})
	ask(false, "the trial failed")

	now = now.Add(time.Second)
	hung := ask(true, "cooled down again")
	now = now.Add(time.Second)
	b.Report(now, ask(true, "the trial hangs"), Result{Outcome: Success})
	b.Report(now, hung, Result{Outcome: Failure})
	b.Report(now, ask(true, "closed"), Result{Outcome: Failure})
	if b.State().Open {
		t.Error("one failure opened it")
	}
}

func TestBreakerTriesOtherAddressesFirst(t *testing.T) {
	fleet := func(n int) (addrs []netip.AddrPort) {
		for i := range n {
			addrs = append(addrs, netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), 80))
		}
		return addrs
	}
	for name, c := range map[string]struct {
		addrs       []netip.AddrPort
		heeds, quic bool
		// So many failures open it, and so many trials follow a cooldown.
		failures, trials int
	}{
		"one address":           {fleet(1), true, false, 2, 1},
		"three":                 {fleet(3), true, false, 4, 3},
		"three, on HTTP/3":      {fleet(3), true, true, 4, 3},
		"a large fleet":         {fleet(50), true, false, 1 + MaxAddresses, MaxAddresses},
		"the rest out of reach": {fleet(3), false, false, 3, 2},
	} {
		b := NewGuards(config.Policy{Breaker: config.Breaker{Failures: 2, Cooldown: time.Second}}, Guards{}).Breaker
		failAll := func(now time.Time) (sent, openings int) {
			for ticket, _, ok := b.Allow(now); ok && sent < 100; ticket, _, ok = b.Allow(now) {
				addr := c.addrs[0]
				if c.heeds {
					addr = c.addrs[len(ticket.Avoid)]
				}
				if c.quic {
					addr = netip.AddrPortFrom(addr.Addr(), 0)
				}
				if b.Report(now, ticket, Result{Outcome: Failure, Addr: addr, Usable: c.addrs}) == Opened {
					openings++
				}
				sent++
			}
			return sent, openings
		}
		failures, opened := failAll(time.Unix(1, 0))
		trials, again := failAll(time.Unix(2, 0))
		if failures != c.failures || trials != c.trials || opened != 1 || again != 0 {
			t.Errorf("%s: %d failures, %d trials, and it opened %d and %d times", name, failures, trials, opened, again)
		}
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
