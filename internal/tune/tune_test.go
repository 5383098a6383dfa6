package tune

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

var epoch = time.Unix(1e9, 0)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func TestWindowedSumForgets(t *testing.T) {
	var sum WindowedSum
	sum.Add(epoch, time.Second, 10)
	expect(t, "within the span", sum.Sum(epoch.Add(900*ms), time.Second), 10)
	expect(t, "half a span later", sum.Sum(epoch.Add(1500*ms), time.Second), 5)
	expect(t, "two spans later", sum.Sum(epoch.Add(3*time.Second), time.Second), 0)
}

func TestEWMAIgnoresAnOutlierAndFollowsAChange(t *testing.T) {
	var average EWMA
	average.Add(10 * ms)
	average.Add(time.Minute)
	expect(t, "barely moved", average.Value() < 12*ms, true)
	for range 50 {
		average.Add(100 * ms)
	}
	expect(t, "followed", average.Value() > 90*ms, true)
}

func TestWindowedMinFollowsALongerPath(t *testing.T) {
	var least WindowedMin
	least.Add(epoch, ms)
	least.Add(epoch.Add(61*time.Second), 9*ms)
	expect(t, "after a minute", least.Value(), ms)
	least.Add(epoch.Add(122*time.Second), 9*ms)
	expect(t, "after two", least.Value(), 9*ms)
}

func TestBudgetGivesItsReserveAndThenItsShare(t *testing.T) {
	var budget Budget
	spent := 0
	for range 1000 {
		for budget.Earn(Retries, 0); budget.Spend(Retries); {
			spent++
		}
	}
	expect(t, "10 and a fifth of 1,000", spent == 209 || spent == 210, true)
	for range 10000 {
		budget.Earn(Retries, 0)
	}
	for spent = 0; budget.Spend(Retries); {
		spent++
	}
	expect(t, "saved up", spent, 40)
}

func TestMedianIgnoresOneOutlier(t *testing.T) {
	var m Median
	for i, step := range [][2]time.Duration{{ms, ms}, {90 * ms, ms}, {2 * ms, 2 * ms}, {50 * ms, 50 * ms}} {
		m.Add(step[0])
		expect(t, fmt.Sprint("after sample ", i), m.Value(), step[1])
	}
}

func TestLikelyLatencyLeavesOutLongPolls(t *testing.T) {
	var l Latency
	for i := range 100 {
		l.Add([]time.Duration{5 * ms, time.Minute, time.Minute}[i%3])
	}
	expect(t, "likely", l.Likely(), 10*ms)
}

func TestWhatIsLearnedExpires(t *testing.T) {
	var e Expiring[int]
	e.Set(epoch, time.Second, 7)
	expect(t, "in time", e.Get(epoch.Add(time.Second)), 7)
	expect(t, "later", e.Get(epoch.Add(2*time.Second)), 0)
}

func TestSalvageWaitsAsLongAsANewConnWouldTake(t *testing.T) {
	var salvage Salvage
	expect(t, "near", salvage.Begin(ms, false), 30*ms)
	expect(t, "far", salvage.Begin(200*ms, false), 200*ms)
	salvage.Saved(400*ms, false)
	expect(t, "after a late reply", salvage.Begin(ms, false), 30*ms)
	salvage.Lost()
	salvage.Lost()
	salvage.Lost()
	expect(t, "when most fail", salvage.Begin(ms, false), 0)
}

func TestSalvageLearnsHowLateRepliesComeWhileHandshakesAreCostly(t *testing.T) {
	var salvage Salvage
	expect(t, "at first", salvage.Begin(ms, true), 100*ms)
	salvage.Saved(400*ms, true)
	expect(t, "after a late reply", salvage.Begin(ms, true), 600*ms)
	salvage.Saved(time.Second, true)
	expect(t, "at most", salvage.Begin(ms, true), MaxGrace)

	for range 20 {
		salvage.Lost()
	}
	tried := 0
	for range 160 {
		if salvage.Begin(ms, true) > 0 {
			tried++
		}
	}
	expect(t, "tries of 160 while it does not pay", tried, 10)
	salvage.Saved(ms, true)
	expect(t, "back after a success", salvage.Pays(true), true)
}

func TestHangUp(t *testing.T) {
	var h HangUp
	h.Closed(epoch, 10*ms)
	h.Survived(3 * time.Second)
	for range 50 {
		h.Closed(epoch, 4*time.Second)
	}
	expect(t, "after one restart", h.Limit(epoch, 0), 0)
	later := epoch.Add(time.Minute)
	h.Closed(later, 4*time.Second)
	expect(t, "between 3 and 4 s", h.Limit(later, 0), 2500*ms)
	expect(t, "long afterwards", h.Limit(later.Add(time.Hour), 0), 0)
	h.Survived(5 * time.Second)
	expect(t, "after a conn outlived the limit", h.Limit(later, 0), 0)
}

func TestHealthIsJudgedAgainstPeers(t *testing.T) {
	var h, peer Health
	for range 4 {
		h.Replied(epoch, 500, ms)
	}
	expect(t, "after four errors", h.Failing(Errors, 0), false)
	h.Lost(epoch)
	expect(t, "after five", h.Failing(Errors, 0), true)
	expect(t, "beside peers that fail too", h.Failing(Errors, 0.2), false)
	expect(t, "for timeouts", h.Failing(Timeouts, 0), false)
	expect(t, "as a yardstick, long afterwards", h.Share(epoch.Add(time.Hour), Errors), 0)

	h.OnTrial()
	h.Replied(epoch, 200, ms)
	expect(t, "after its return and a reply", h.MayBeFailing(), false)

	for range 200 {
		h.Replied(epoch, 404, ms)
		peer.Replied(epoch, 200, 50*ms)
	}
	expect(t, "after many 404s", h.MayBeFailing(), false)
	expect(t, "its gap among three", int(h.Gap(3, peer.Refusals())), 11)
	expect(t, "beside peers that refuse as much", h.Gap(3, 0.9), 0)
}

func TestPatienceIsNotThatOfLatecomersAlone(t *testing.T) {
	var o Overload
	for range 10 {
		o.GaveUp(epoch, ms, 100)
	}
	for range 90 {
		o.Shed(30 * ms)
	}
	if got := o.Patience(); got < 25*ms || got > 30*ms {
		t.Errorf("callers of whom nine in ten have 30ms seem to have %v", got)
	}
}

func TestOverloadNeedsEveryPartOfItsProof(t *testing.T) {
	type load struct {
		lag, reply            time.Duration
		good, missed, crowded int
		lull                  bool
	}
	limitAfter := func(l load) int {
		var o Overload
		o.SetUp(epoch, ms)
		o.SetUp(epoch, ms+l.lag)
		o.SetUp(epoch, ms+l.lag)
		for i, p := range []load{{reply: l.reply, good: 1000, missed: 1, crowded: 100}, l} {
			now := epoch.Add(time.Duration(i) * leastPeriod)
			for range p.missed {
				o.GaveUp(now, 30*ms, p.crowded)
			}
			for range p.good {
				o.Replied(p.reply, p.crowded)
			}
			for i := 0; i < p.good+p.missed && !p.lull; i++ {
				o.Arrived()
			}
			o.Review(now.Add(leastPeriod))
		}
		return o.Limit()
	}
	expect(t, "with all of it", limitAfter(load{10 * ms, 10 * ms, 1000, 500, 200, false}), 200)
	expect(t, "with quick set-ups", limitAfter(load{0, 10 * ms, 1000, 500, 200, false}), 0)
	expect(t, "with quick replies", limitAfter(load{10 * ms, ms, 1000, 500, 200, false}), 0)
	expect(t, "with few misses", limitAfter(load{10 * ms, 10 * ms, 1000, 100, 200, false}), 0)
	expect(t, "with more replies", limitAfter(load{10 * ms, 10 * ms, 1800, 900, 200, false}), 0)
	expect(t, "in the lull after a burst", limitAfter(load{10 * ms, 10 * ms, 1000, 500, 200, true}), 0)
	expect(t, "with no more in flight", limitAfter(load{10 * ms, 10 * ms, 1000, 500, 100, false}), 0)
}

func TestRoster(t *testing.T) {
	a, b, c := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("127.0.0.2:1"), netip.MustParseAddrPort("[::1]:1")
	var roster Roster
	for i, step := range []struct{ answer, want []netip.AddrPort }{
		{[]netip.AddrPort{a, b, a, c}, []netip.AddrPort{a, c, b}}, // The families alternate.
		{[]netip.AddrPort{a}, []netip.AddrPort{a}},                // This is a removal.
		{[]netip.AddrPort{b}, []netip.AddrPort{b, a, c}},          // This is a rotation.
		{[]netip.AddrPort{b}, []netip.AddrPort{b}},                // Two equal answers end it.
	} {
		if got := roster.Update(epoch, step.answer); !slices.Equal(got, step.want) {
			t.Errorf("answer %d: %v, want %v", i, got, step.want)
		}
	}
}
