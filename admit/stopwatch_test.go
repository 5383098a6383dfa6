package admit

import (
	"testing"
	"time"
)

// Each lap here is a gap, and then 40 ms in which handlers start and return.
func TestWhatALapOverlooks(t *testing.T) {
	const work = 40 * ms
	for _, test := range []struct {
		name           string
		gap, cpuInGap  time.Duration
		handlerInGap   bool
		own, allowance time.Duration
	}{
		{"a job", 30 * ms, 30 * ms, false, work, 60 * ms},
		{"a pause", 30 * ms, 0, false, work, 0},
		{"a job or a handler", 30 * ms, 30 * ms, true, work, 60 * ms},
		{"many jobs", time.Second, time.Second, false, work, maxAllowance},
		{"many jobs or many handlers", time.Second, time.Second, true, work + time.Second - maxLikelySilence, maxAllowance},
	} {
		var cpu time.Duration
		now, a := time.Now(), &activity{score: maxScore}
		s := stopwatch{activity: a, cpu: func() time.Duration { return cpu }}
		s.restart(now)
		if test.handlerInGap {
			a.serving.Add(1)
		}
		now = now.Add(test.gap)
		for range work / ms {
			start := a.handlerStarts(now)
			now = now.Add(ms)
			a.handlerReturns(now, start)
		}
		cpu = test.cpuInGap + work
		if got, want := s.lap(now), (lapTime{test.gap + work, test.own, test.gap - test.cpuInGap, test.allowance}); got != want {
			t.Errorf("%s: %+v, want %+v", test.name, got, want)
		}
	}
}

func TestEventOutOfOrderMakesNoSilence(t *testing.T) {
	start := time.Now()
	a := activity{last: start}
	for d := ms; d < 20*ms; d += ms {
		a.mark(start.Add(d))
	}
	a.mark(start)
	if total := a.mark(start.Add(20 * ms)); total != (silence{}) {
		t.Errorf("%+v among events 1 ms apart", total)
	}
}
