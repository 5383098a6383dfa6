package tune

import (
	"testing"
	"time"
)

func TestQUICPays(t *testing.T) {
	for _, c := range []struct {
		rtt                time.Duration
		lossy, bulky, want bool
	}{
		{time.Millisecond, false, false, false},
		{time.Millisecond, true, false, true},
		{time.Second, false, false, true},
		{time.Second, false, true, false},
		{time.Second, true, true, true},
	} {
		if got := QUICPays(c.rtt, c.lossy, c.bulky); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestQUICConns(t *testing.T) {
	for _, c := range []struct {
		rate                    float64
		lossy                   bool
		inFlight, streams, want int
	}{
		{1000, false, 0, 0, 1},
		{1000, false, 79, 100, 1},
		{1000, false, 80, 100, 2},
		{1000, false, 1000, 100, 13},
		{1, true, 1, 100, 1},
		{1000, true, 50, 100, 25},
		{1e6, true, 50, 100, MaxSpread},
	} {
		if got := QUICConns(c.rate, 50*time.Millisecond, c.lossy, c.inFlight, c.streams); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestLargeMessagesCountForMoreButNotBeyondAConnEach(t *testing.T) {
	const rtt = 50 * time.Millisecond
	var loss Loss
	now := time.Now()
	for range 100 { // 8,000 packets a second
		now = now.Add(250 * time.Millisecond)
		loss.Add(now, 2000, 60)
	}
	conns := func(inFlight int) int {
		return QUICConns(loss.SmallRequestRate(now, rtt, inFlight), rtt, true, inFlight, 0)
	}
	if few, many := conns(2), conns(200); few != 2 || many < 40 || many > 60 {
		t.Errorf("%d conns for 2 requests, and %d for 200", few, many)
	}
}

func TestRestsGrowAndAreForgiven(t *testing.T) {
	var trial Trial
	now, last := time.Now(), time.Duration(0)
	for range 100 {
		trial.Answered(now, time.Millisecond) // a reply or two are no good spell
		trial.Leave(now)
		rest := trial.Resting(now)
		if rest != min(max(2*last, firstRest), longestRest) {
			t.Fatalf("%v after %v", rest, last)
		}
		now, last = now.Add(rest), rest
	}
	trial.Answered(now, time.Millisecond)
	now = now.Add(2 * forgiven)
	if trial.Leave(now); trial.Resting(now) != firstRest {
		t.Errorf("%v after a good spell", trial.Resting(now))
	}
}

func TestOnlyFailuresInARowCount(t *testing.T) {
	var trial Trial
	for range 5 {
		trial.Answered(time.Now(), time.Millisecond)
		if first, second := trial.Failed(), trial.Failed(); first || second {
			t.Fatal("left too soon")
		}
	}
	if !trial.Failed() {
		t.Error("stayed")
	}
}

func TestQUICIsLeftOnlyIfClearlySlower(t *testing.T) {
	const tcp = 20 * time.Millisecond
	for quic, want := range map[time.Duration]bool{tcp / 2: false, tcp + tcp/4: false, 2 * tcp: true} {
		var trial Trial
		now, left, samples, n := time.Now(), false, 0, 0
		for ; n < 10_000 && !left; n++ {
			if now = now.Add(time.Millisecond); n > 0 && trial.Sample(now) {
				samples++
				left = trial.Sampled(tcp)
			} else {
				trial.Answered(now, quic)
			}
		}
		if left != want || left && n > 500 || !left && samples > n/100 {
			t.Errorf("%v on QUIC: left %t after %d requests and %d samples", quic, left, n, samples)
		}
	}
}
