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
		p.lap(now)
	}
	return now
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

func TestOnlyLateRequestsCompete(t *testing.T) {
	var p policy
	now := p.run(0, 30, 60, 120, 240)
	if p.arrive(now) != compete {
		t.Error("a request that may have waited through a long lap passed")
	}
	now = p.run(now, 1)
	if p.arrive(now+target-ms) != pass || p.arrive(now+target) != compete {
		t.Error("the two laps together must be held to the target")
	}
	if p.arrive(now+term) != pass {
		t.Error("shedding outlasted its term")
	}
}

func TestSheddingResumesAtOnceOnlyAfterRecentRefusals(t *testing.T) {
	for since, want := range map[time.Duration]verdict{wary - ms: compete, wary: pass} {
		var p policy
		p.refused(time.Second)
		now := p.run(time.Second + since)
		if got := p.arrive(now + tolerable + ms); got != want {
			t.Errorf("%v after a refusal: verdict %d, want %d", since, got, want)
		}
	}
}

func TestPlaces(t *testing.T) {
	for procs := 1; procs <= 256; procs++ {
		n := places(procs)
		if free := vacant(n, 0, 0, true); free < 2*procs {
			t.Errorf("%d processors get %d requests a lap", procs, free)
		}
		for busy := range 32 {
			if free := vacant(n, busy, 1000, false); free < 32-busy {
				t.Errorf("%d processors: %d places for the other %d of 32 callers", procs, free, 32-busy)
			}
		}
		if free := vacant(n, 10000, 0, false); free != n {
			t.Errorf("%d processors: blocked handlers leave %d of %d places", procs, free, n)
		}
	}
}
