package link

import (
	"slices"
	"testing"
	"time"
)

func TestRateQueuesAndThenDrops(t *testing.T) {
	s := newShaper(Config{Delay: 10 * time.Millisecond, Rate: 8e6, Queue: 2 * time.Millisecond}, 1)
	now := time.Now()
	for i := range 3 { // Each packet takes a millisecond.
		if due, v := s.admit(now, 1000, 0); v != delivered || due.Sub(now) != time.Duration(11+i)*time.Millisecond {
			t.Errorf("packet %d: verdict %d, due in %v", i, v, due.Sub(now))
		}
	}
	if _, v := s.admit(now, 1000, 0); v != overflowed {
		t.Errorf("with a full queue: verdict %d", v)
	}
	now = now.Add(time.Second)
	if due, v := s.admit(now, 1000, 0); v != delivered || due.Sub(now) != 11*time.Millisecond {
		t.Errorf("after a rest: verdict %d, due in %v", v, due.Sub(now))
	}
}

func TestLossIsFixedByTheSeed(t *testing.T) {
	losses := func(seed, direction uint64) (which []int) {
		s := newShaper(Config{Seed: seed}, direction)
		for i := range 10000 {
			if _, v := s.admit(time.Time{}, 100, 0.03); v == lost {
				which = append(which, i)
			}
		}
		return which
	}
	first := losses(1, 1)
	if len(first) < 250 || len(first) > 350 {
		t.Errorf("lost %d of 10000 at 3%%", len(first))
	}
	if !slices.Equal(first, losses(1, 1)) || slices.Equal(first, losses(2, 1)) || slices.Equal(first, losses(1, 2)) {
		t.Error("losses must repeat with the seed and direction, and differ without")
	}
}
