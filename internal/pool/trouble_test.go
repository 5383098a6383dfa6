package pool

import (
	"testing"
	"time"
)

func TestHangIsTimedFromTheFirstAttemptThatStillWaits(t *testing.T) {
	for _, givenUp := range []bool{false, true} {
		start, a := time.Unix(1, 0), &address{listed: true}
		now := start.Add(10 * time.Second)
		s := addressSet{all: []*address{a}, heardAt: now}
		s.used(a, start)
		if givenUp {
			s.reported(a, false)
		}
		s.used(a, now)
		if got := s.trouble(a, now); (got == "") != givenUp {
			t.Errorf("the first was given up: %t; got %q", givenUp, got)
		}
	}
}
