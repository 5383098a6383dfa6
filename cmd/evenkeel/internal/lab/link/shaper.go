package link

import (
	"math/rand/v2"
	"time"
)

// A shaper decides what becomes of each packet in one direction.
type shaper struct {
	Config
	rng  *rand.Rand
	free time.Time // The bottleneck is busy until this time.
}

type verdict uint8

const (
	delivered verdict = iota
	lost
	overflowed
)

func newShaper(config Config, direction uint64) *shaper {
	return &shaper{Config: config, rng: rand.New(rand.NewPCG(config.Seed, direction))}
}

// admit takes a packet of n bytes, and returns when it is due if it is to be
// delivered.
func (s *shaper) admit(now time.Time, n int, loss float64) (time.Time, verdict) {
	if s.free.Before(now) {
		s.free = now
	}
	switch {
	case s.rng.Float64() < loss:
		return time.Time{}, lost
	case s.free.Sub(now) > s.Queue:
		return time.Time{}, overflowed
	case s.Rate > 0:
		s.free = s.free.Add(time.Duration(float64(n) * 8e9 / s.Rate))
	}
	return s.free.Add(s.Delay), delivered
}
