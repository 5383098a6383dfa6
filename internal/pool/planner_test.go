package pool

import (
	"testing"
	"time"
)

func TestPlanDials(t *testing.T) {
	const plenty = 1 << 20
	ago := func(d time.Duration) time.Time { return epoch.Add(-d) }
	for name, c := range map[string]struct {
		change func(*dialView)
		want   dialPlan
	}{
		"each waiter gets a dial": {func(*dialView) {}, dialPlan{dials: 100}},
		"dials under way count":   {func(v *dialView) { v.waiters.expected = 30 }, dialPlan{dials: 70}},
		"streams share a conn":    {func(v *dialView) { v.waiters.perConn = 40 }, dialPlan{dials: 3}},
		"a conn is being drained": {func(v *dialView) { v.waiters.resting = 100 }, dialPlan{0, holdResting, epoch.Add(restWait)}},
		"a drain takes too long":  {func(v *dialView) { v.waiters.resting, v.waiters.since = 100, ago(restWait) }, dialPlan{dials: 100}},
		"the user's limit":        {func(v *dialView) { v.room = 7 }, dialPlan{dials: 7, hold: holdMaxConns}},
		"no need in a full pool":  {func(v *dialView) { v.room, v.waiters.expected = -1, 100 }, dialPlan{}},
		"one dial has failed":     {func(v *dialView) { v.failures = 1 }, dialPlan{dials: 100}},
		"dials keep failing":      {func(v *dialView) { v.failures, v.pending = 2, 60 }, dialPlan{dials: 4, hold: holdFailing}},
		"descriptors are short":   {func(v *dialView) { v.fewDescriptors = true }, dialPlan{0, holdDescriptors, epoch.Add(descriptorPause)}},
		"dials hang": {
			func(v *dialView) { v.hanging, v.overdue, v.startedAt = true, 3, ago(100*ms) }, dialPlan{0, holdHanging, epoch.Add(400 * ms)},
		},
		"a second dial on suspicion": {
			func(v *dialView) { v.waiters.racing = true }, dialPlan{1, holdRace, epoch.Add(stagger)},
		},
		"an overload": {
			func(v *dialView) { v.overloaded, v.lastStartedAt = true, epoch }, dialPlan{0, holdOverload, epoch.Add(probeEvery)},
		},
		"a pause in growth": {
			func(v *dialView) { v.paused, v.lastStartedAt = true, epoch }, dialPlan{0, holdStorm, epoch.Add(growEvery)},
		},
		"conns that are lost during it": {
			func(v *dialView) { v.paused, v.replacements, v.lastStartedAt = true, 9, epoch }, dialPlan{9, holdStorm, epoch.Add(growEvery)},
		},
		"handshakes with no deadline": {func(v *dialView) { v.handshakeCPU = ms }, dialPlan{dials: 100}},
		"handshakes that would take a deadline's time": {
			func(v *dialView) { v.handshakeCPU, v.waiters.budget = ms, 40*ms }, dialPlan{40, holdStorm, epoch.Add(8 * ms)},
		},
		"handshakes while requests time out": {
			func(v *dialView) { v.handshakeCPU, v.patience = ms, 40*ms }, dialPlan{5, holdStorm, epoch.Add(8 * ms)},
		},
		"the same at a distant origin": {
			func(v *dialView) { v.handshakeCPU, v.patience, v.rtt = ms, 40*ms, 60*ms }, dialPlan{dials: 100},
		},
		"the same when dials are slow": {
			func(v *dialView) { v.handshakeCPU, v.patience, v.allPending = ms, 40*ms, 500 }, dialPlan{1, holdStorm, epoch.Add(8 * ms)},
		},
	} {
		v := dialView{now: epoch, room: plenty, cores: 2, waiters: waiterDemand{count: 100, perConn: 1, since: epoch}}
		c.change(&v)
		expect(t, name, planDials(&v), c.want)
	}
}

func TestGrowthPausesOnlyInAStormWhoseSetUpsQueue(t *testing.T) {
	pausedAt := func(handshake, lag time.Duration) int {
		d := dispatcher{path: new(path), storm: new(storm)}
		d.path.conns.all.len = 80
		d.overload.SetUp(epoch, 20*ms)
		d.overload.SetUp(epoch, 20*ms+lag)
		d.overload.SetUp(epoch, 20*ms+lag)
		for range 200 {
			d.overload.GaveUp(epoch, 30*ms, 80)
			d.storm.gaveUp(epoch, handshake)
		}
		d.reviewGrowth(epoch)
		d.path.conns.all.len -= 5
		d.reviewGrowth(epoch)
		return d.pausedAt
	}
	expect(t, "with both", pausedAt(ms, 5*ms), 80)
	expect(t, "with set-ups as slow as ever", pausedAt(ms, 0), 0)
	expect(t, "with cheap handshakes", pausedAt(ms/1000, 5*ms), 0)
}

func TestPlanDialsAhead(t *testing.T) {
	for name, c := range map[string]struct {
		demand aheadDemand
		dials  int
	}{
		"an address that is out of use":  {aheadDemand{requests: 1000}, 0},
		"a better address":               {aheadDemand{better: true, used: 1}, 1},
		"a peer, for a trickle":          {aheadDemand{equal: true, used: 1, requests: 24}, 0},
		"a peer, for steady traffic":     {aheadDemand{equal: true, used: 1, requests: 25}, 1},
		"an address with too few conns":  {aheadDemand{equal: true, conns: 2, missed: 3}, 3},
		"a path that wants more streams": {aheadDemand{equal: true, conns: 2, sound: 1, wanted: 6}, 5},
	} {
		expect(t, name, planDials(&dialView{now: epoch, room: 100, ahead: c.demand}).dials, c.dials)
	}
}
