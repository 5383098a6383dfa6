package tune

import (
	"testing"
	"time"
)

// lossPath feeds a Loss as the pool does, four times a second.
type lossPath struct {
	Loss
	now     time.Time
	owed    float64 // the fraction of a packet that is still to be lost
	changes int
}

func (p *lossPath) carry(perSecond, share float64, length time.Duration) {
	const step = 250 * time.Millisecond
	for range length / step {
		p.now = p.now.Add(step)
		sent := perSecond * step.Seconds()
		p.owed += sent * share
		lost := float64(int(p.owed))
		if p.owed -= lost; p.Add(p.now, sent, lost) {
			p.changes++
		}
	}
}

func TestLossBeginsAndEnds(t *testing.T) {
	p := lossPath{now: time.Unix(1e9, 0)}
	for _, step := range []struct {
		what             string
		perSecond, share float64
		length           time.Duration
		changes          int // odd while lossy
	}{
		{"a clean path", 2000, 0, time.Minute, 0},
		{"a trace of loss", 2000, 0.002, time.Minute, 0},
		{"a second at 3%", 2000, 0.03, time.Second, 1},
		{"a trace again", 2000, 0.002, time.Minute, 1},
		{"clean again", 2000, 0, 2 * lossSpan, 2},
		{"1% at a lower rate", 400, 0.01, lossSpan, 3},
		{"too few packets to tell", 4, 0, 30 * time.Second, 3},
		{"a minute without loss", 4, 0, 35 * time.Second, 4},
		{"a few losses among few packets", 4, 0.1, time.Minute, 4},
	} {
		p.carry(step.perSecond, step.share, step.length)
		if p.changes != step.changes || p.Lossy != (step.changes%2 == 1) {
			t.Fatalf("%s: lossy %t after %d changes, want %d", step.what, p.Lossy, p.changes, step.changes)
		}
	}
}

func TestLossFromPings(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		took, rtt time.Duration
		lossy     bool
	}{
		{30 * ms, 20 * ms, false},
		{40 * ms, 20 * ms, true},
		{9 * ms, ms / 10, false}, // a busy scheduler
		{200 * ms, ms / 10, true},
	} {
		var l Loss
		for i := range int64(2) {
			l.AddPing(time.Unix(1e9+5*i, 0), c.took, c.rtt)
		}
		if l.Lossy != c.lossy {
			t.Errorf("answers after %v on a path of %v: lossy %t", c.took, c.rtt, l.Lossy)
		}
	}
}

func TestLossConns(t *testing.T) {
	const rtt = 125 * time.Millisecond
	for _, c := range []struct {
		rate    float64
		nudging bool
		want    int
	}{{0, true, 1}, {2, true, 1}, {160, true, 50}, {160, false, 14}, {1e6, true, MaxSpread}} {
		if got := LossConns(c.rate, rtt, c.nudging); got != c.want {
			t.Errorf("%+v: %d conns", c, got)
		}
	}
	if got := LossConns(1000, 50*time.Microsecond, true); got != 13 {
		t.Errorf("%d conns on a short path", got)
	}
}

func TestNudgeSchedule(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ rtt, usual, after, every time.Duration }{
		{20 * ms, 0, 24 * ms, 10 * ms},
		{20 * ms, 60 * ms, 64 * ms, 10 * ms}, // a slow server's replies are not late
		{0, ms, 3 * ms, 3 * ms},
	} {
		if after, every, times := NudgeSchedule(c.rtt, c.usual); after != c.after || every != c.every || times < 1 {
			t.Errorf("%+v: after %v, then every %v, %d times", c, after, every, times)
		}
	}
}
