package tune

import (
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

func TestTallyForgets(t *testing.T) {
	var tally Tally
	tally.Add(epoch, time.Second, 10)
	expect(t, "within the span", tally.Sum(epoch.Add(900*ms), time.Second), 10)
	expect(t, "half a span later", tally.Sum(epoch.Add(1500*ms), time.Second), 5)
	expect(t, "two spans later", tally.Sum(epoch.Add(3*time.Second), time.Second), 0)
}

func TestTypicalIgnoresAnOutlierAndFollowsAChange(t *testing.T) {
	var typical Typical
	typical.Add(10 * ms)
	typical.Add(time.Minute)
	expect(t, "barely moved", typical.Value() < 12*ms, true)
	for range 50 {
		typical.Add(100 * ms)
	}
	expect(t, "followed", typical.Value() > 90*ms, true)
}

func TestLeastFollowsALongerPath(t *testing.T) {
	var least Least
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

func TestSalvageLearnsHowLateRepliesCome(t *testing.T) {
	var salvage Salvage
	expect(t, "at first", salvage.Begin(), 100*ms)
	salvage.Saved(400 * ms)
	expect(t, "after a late reply", salvage.Begin(), 600*ms)
	salvage.Saved(time.Second)
	expect(t, "at most", salvage.Begin(), MaxGrace)

	for range 20 {
		salvage.Lost()
	}
	tried := 0
	for range 160 {
		if salvage.Begin() > 0 {
			tried++
		}
	}
	expect(t, "tries of 160 while it does not pay", tried, 10)
	salvage.Saved(ms)
	expect(t, "back after a success", salvage.Grace() > 0, true)
}

func TestHandshakesGetTheirShareOfTheCPU(t *testing.T) {
	for spare, want := range map[bool]int{false: 250, true: 1000} {
		var cpu HandshakeCPU
		for cpu.Earn(epoch, 1, spare); cpu.Take(1); {
		}
		taken := 0
		for i := range 1000 {
			for cpu.Earn(epoch.Add(time.Duration(i+1)*ms), 1, spare); cpu.Take(1); {
				taken++
			}
		}
		expect(t, "handshakes of 1 ms in a second", taken, want)
	}
}

func TestHangUp(t *testing.T) {
	var h HangUp
	h.Closed(epoch, 10*ms)
	expect(t, "after a prompt close", h.Limit(0), 0)
	h.Survived(3 * time.Second)
	h.Closed(epoch, 4*time.Second)
	expect(t, "between 3 and 4 s", h.Limit(0), 2500*ms)
	for range 50 {
		h.Closed(epoch, time.Second)
	}
	expect(t, "after one restart", h.Limit(0), 2500*ms)
	h.Survived(5 * time.Second)
	expect(t, "after a conn outlived the limit", h.Limit(0), 0)
}

func TestQueueTurnsRoundOnlyWhenDeadlinesSuffer(t *testing.T) {
	now := epoch.Add(50 * ms)
	patient, hurried := Waiting{Since: epoch}, Waiting{epoch, epoch.Add(100 * ms)}
	expect(t, "without deadlines", NewestFirst(now, patient, patient, 1), false)
	expect(t, "after a short wait", NewestFirst(epoch.Add(10*ms), hurried, hurried, 1), false)
	expect(t, "after a long one", NewestFirst(now, hurried, hurried, 0), true)
	expect(t, "the newest's turn", NewestFirst(now, patient, hurried, 1), true)
	expect(t, "the patient oldest's turn", NewestFirst(now, patient, hurried, 2), false)
}

func TestGrowthPausesForCPUButNotForSlowHandlers(t *testing.T) {
	var setup Setup
	setup.Add(epoch, 2*ms)
	expect(t, "with slow handlers", setup.Pause(500, time.Second, 0), 0)
	setup.Add(epoch, 40*ms)
	setup.Add(epoch, 40*ms)
	expect(t, "with a saturated CPU", setup.Pause(500, 20*ms, 0), 160*ms)
	expect(t, "in a small pool", setup.Pause(10, 20*ms, 0), 0)
}

func TestEjectionsLengthenAndTheReturnIsGentle(t *testing.T) {
	var h Health
	for range ejectAfter - 1 {
		expect(t, "too few failures", h.Failed(), false)
	}
	expect(t, "enough", h.Failed(), true)
	h.Eject(epoch)
	h.Eject(epoch)
	expect(t, "probe after 1 s", h.ProbeDue(epoch.Add(time.Second)), false)
	back := epoch.Add(2 * time.Second)
	expect(t, "probe after 2 s", h.ProbeDue(back), true)
	h.Connected(back)
	expect(t, "share at once", h.Share(back), 0.1)
	expect(t, "share half way", h.Share(back.Add(ramp/2)), 0.5)
	h.Heard(back.Add(2 * ramp))
	expect(t, "in the end", h.State, Healthy)
}

func TestRoster(t *testing.T) {
	a, b, c := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("127.0.0.2:1"), netip.MustParseAddrPort("[::1]:1")
	var roster Roster
	for i, step := range []struct{ answer, want []netip.AddrPort }{
		{[]netip.AddrPort{a, b, a, c}, []netip.AddrPort{a, c, b}}, // families alternate
		{[]netip.AddrPort{a}, []netip.AddrPort{a}},                // a removal
		{[]netip.AddrPort{b}, []netip.AddrPort{b, a, c}},          // a rotation
	} {
		if got := roster.Update(epoch, step.answer); !slices.Equal(got, step.want) {
			t.Errorf("answer %d: %v, want %v", i, got, step.want)
		}
	}
}
