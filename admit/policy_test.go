package admit

import (
	"testing"
	"time"
)

// run plays laps of the given lengths in milliseconds, and returns when they end.
func (p *policy) run(now time.Duration, laps ...int) time.Duration {
	p.start(now)
	for _, length := range laps {
		now += time.Duration(length) * ms
		p.lap(now, time.Duration(length)*ms)
	}
	return now
}

func TestLapsAreRareOnlyInAProcessThatHasLongBeenCalm(t *testing.T) {
	p := policy{busyAt: time.Minute}
	for since, want := range map[time.Duration]time.Duration{time.Millisecond: target, shedTerm: target, 2 * shedTerm: calmGap} {
		if got := p.unwatched(p.busyAt + since); got != want {
			t.Errorf("%v after a long lap: got %v, want %v", since, got, want)
		}
	}
	p.shedUntil = time.Hour
	if got := p.unwatched(p.shedUntil - 1); got != 0 {
		t.Errorf("while shedding: got %v", got)
	}
}

func TestWhichLapsStartShedding(t *testing.T) {
	for _, test := range []struct {
		name string
		laps []int
		want bool
	}{
		{"one long stall", []int{1, 5000, 1}, false},
		{"a queue that drains", []int{400, 320, 250, 200, 160, 120, 100, 80, 60, 40, 30}, false},
		{"a queue that drains unevenly", []int{200, 120, 140, 80, 90, 40}, false},
		{"growth within grace", []int{30, 60, 100, 300, 150}, false},
		{"growth past grace", []int{30, 60, 120, 240}, true},
		{"growth between short laps", []int{30, 1, 60, 1, 120, 1, 240}, true},
		{"stalls with calm between", []int{200, 4, 4, 4, 4, 4, 4, 4, 300}, false},
		{"a queue that stands below its peak", []int{300, 250, 250, 250, 250}, true},
	} {
		var p policy
		if got := p.shedding(p.run(0, test.laps...)); got != test.want {
			t.Errorf("%s: shedding = %v, want %v", test.name, got, test.want)
		}
	}
}

func TestQueueGrowsAcrossPauses(t *testing.T) {
	var p policy
	var now time.Duration
	for _, wait := range []time.Duration{30 * ms, 40 * ms, 50 * ms, 60 * ms} {
		now += wait
		p.lap(now, wait)
		now += 70 * ms
		p.paused(69 * ms)
		p.lap(now, ms)
	}
	if !p.shedding(now) {
		t.Error("the pauses of a CPU quota hid a growing queue")
	}
}

func TestOnlyLateRequestsAreHeld(t *testing.T) {
	var p policy
	now := p.run(0, 30, 60, 120, 240)
	if p.arrive(now, 0) != late {
		t.Error("a request that may have waited through a long lap passed")
	}
	now = p.run(now, 1)
	if p.arrive(now+target-ms, target-ms) != pass || p.arrive(now+target, target) != late {
		t.Error("the two laps together must be held to the target")
	}
	if p.arrive(now+shedTerm, shedTerm) != pass {
		t.Error("shedding outlasted its term")
	}
}

func TestSheddingResumesAtOnceOnlyAfterRecentRefusals(t *testing.T) {
	for since, want := range map[time.Duration]verdict{resumeWindow - ms: late, resumeWindow: pass} {
		var p policy
		p.refused(time.Second)
		now := p.run(time.Second + since)
		if got := p.arrive(now+tolerable+ms, tolerable+ms); got != want {
			t.Errorf("%v after a refusal: verdict %d, want %d", since, got, want)
		}
	}
}

func TestCensusLeavesOutTimeThatRequestsDidNotTake(t *testing.T) {
	var p policy
	const requests, wait = 100, 10 * ms
	for !p.counting() && p.sent < time.Second {
		for range requests {
			p.arrive(p.sent, 0)
		}
		p.lap(p.sent+6*wait, wait)
	}
	if got := p.census.perRequest; got != wait/requests {
		t.Errorf("a request is taken to cost %v, want %v", got, wait/requests)
	}
}

// The census has measured the held requests already. The lap that serves them is
// longer, as it reads new ones too, but that is no growth.
func TestLapThatWorksOffACensusStartsNoShedding(t *testing.T) {
	p := policy{sent: grace, busyAt: grace, census: census{perRequest: ms, held: 80, before: 80 * ms}}
	p.queue.add(0, 100*ms)
	p.lap(grace+ms, ms)
	if p.arrive(grace+96*ms, 95*ms) != pass {
		t.Error("a queue that drains started shedding")
	}
}

func TestBatchHasRoomForThirtyTwoCallersAndHalvesForMore(t *testing.T) {
	for computing := range 32 {
		if free := batchSize(computing, false); free < 32-computing {
			t.Errorf("room for %d of the other %d of 32 callers", free, 32-computing)
		}
	}
	if free := batchSize(0, true); free != maxBatch/2 {
		t.Errorf("an overflow gets %d", free)
	}
}
