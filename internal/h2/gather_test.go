package h2

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestGatheringTarget(t *testing.T) {
	const µs = time.Microsecond
	for name, test := range map[string]struct {
		gap, took time.Duration
		want      int
	}{
		"1,000 a second":         {1000 * µs, 50_000 * µs, 0},
		"one quick caller":       {50 * µs, 50 * µs, 0},
		"two dozen callers":      {50 * µs, 1200 * µs, 5},
		"a hundred callers":      {50 * µs, 5000 * µs, maxGathered},
		"all in a single moment": {0, 0, 0},
	} {
		var g gathering
		now := time.Duration(0)
		for i := range 2 * sampleReplies {
			took := test.took
			if i == sampleReplies+7 {
				took = time.Hour // a long poll
			}
			now += test.gap
			g.replied(now, took)
		}
		if g.target != test.want {
			t.Errorf("%s: the target is %d, want %d", name, g.target, test.want)
		}
	}
}

func TestGatheringBeginsSoonInABurstAndEndsWithIt(t *testing.T) {
	var g gathering
	now := time.Duration(0)
	for range 2 {
		now += time.Second
		for i := range 3 * sampleReplies {
			now += 50 * time.Microsecond
			g.replied(now, 1200*time.Microsecond)
			if busy := g.busy(now); busy != (i >= firstSampleReplies) {
				t.Fatalf("at reply %d of a burst, busy is %t", i, busy)
			}
		}
	}
}

func TestBusyConnGathersRequestsBriefly(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		for range 10 {
			s.get()
		}
		s.conn.mu.Lock()
		s.conn.gathering.target = 3
		s.conn.mu.Unlock()
		for _, want := range []int{0, 0, 3} {
			s.start(s.attempt("GET", nil))
			if got := len(s.sent()); got != want {
				s.Fatalf("%d requests were written, want %d", got, want)
			}
		}
		for _, want := range []time.Duration{maxGatherWait, 0} {
			began := time.Now()
			if s.get(); time.Since(began) != want {
				s.Errorf("a lone request waited %v, want %v", time.Since(began), want)
			}
			time.Sleep(busySample) // the conn is busy no more
		}
	})
}

func TestBusyConnLetsAShortBodyCatchUp(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		var calls []*call
		for range 10 {
			calls = append(calls, s.get())
		}
		s.conn.mu.Lock()
		s.conn.gathering.target = 3
		s.conn.mu.Unlock()
		for i, test := range []struct {
			length, body string
			wait         time.Duration
		}{{"2", "ok", 0}, {"2", "", maxGatherWait}, {"", "", 0}, {"1000000", "", 0}} {
			c, began := calls[i], time.Now()
			s.peer.Head(c.id, false, 200, "content-length", test.length)
			if test.body != "" {
				s.peer.Data(c.id, true, []byte(test.body))
			}
			if c.response(); time.Since(began) != test.wait {
				s.Errorf("%+v: the head took %v", test, time.Since(began))
			}
		}
	})
}

func TestEachWithheldHeadHasItsOwnWait(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		first, second := s.get(), s.get()
		s.get()
		s.makeBusy()
		began := time.Now()
		s.peer.Head(first.id, false, 200, "content-length", "2")
		time.Sleep(maxGatherWait / 2)
		s.peer.Head(second.id, false, 200, "content-length", "2")
		for i, c := range []*call{first, second} {
			c.response()
			if got, want := time.Since(began), maxGatherWait+time.Duration(i)*maxGatherWait/2; got != want {
				s.Errorf("head %d came after %v, want %v", i, got, want)
			}
		}
	})
}

func TestLowWaterLastsWhileReadsKeepComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var marks []int
		w := lowWater{set: func(mark int) { marks = append(marks, mark) }}
		expect := func(want ...int) {
			t.Helper()
			synctest.Wait()
			w.mu.Lock()
			defer w.mu.Unlock()
			if !slices.Equal(marks, want) {
				t.Fatalf("the marks were %v, want %v", marks, want)
			}
		}
		lap := func(replySize, target int) {
			w.sampleBytes = int64(replySize * sampleReplies)
			w.endSample(sampleReplies)
			w.plan(target)
			w.beforeRead()
		}
		lap(300, 0)
		lap(100_000, 4)
		expect()
		lap(300, 3)
		for range 5 {
			time.Sleep(lowWaterWait / 2)
			w.arrived()
		}
		expect(900)
		time.Sleep(lowWaterWait)
		expect(900, 1)
	})
}
