package pool

import (
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/tune"
)

// storm finds out, over all of a pool's origins, whether so many requests are
// given up that replacing their conns would take a real share of the CPU. Only
// then is a salvage long.
type storm struct {
	until atomic.Pointer[time.Time]

	mu  sync.Mutex       // It guards cpu, and is taken after an origin's lock.
	cpu tune.WindowedSum // This is the handshakes' cost in seconds.
}

const (
	// A storm begins when handshakes would take stormCPU of one core over
	// stormSpan, and ends stormLife after they no longer would.
	stormCPU             = 0.05
	stormSpan, stormLife = 500 * time.Millisecond, time.Second
)

// gaveUp records a request whose conn would cost so much CPU to replace.
func (s *storm) gaveUp(now time.Time, cost time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cpu.Add(now, stormSpan, cost.Seconds())
	if s.cpu.Sum(now, stormSpan) >= stormCPU*stormSpan.Seconds() && !s.raging(now.Add(stormLife/2)) {
		s.until.Store(new(now.Add(stormLife)))
	}
}

func (s *storm) raging(now time.Time) bool {
	until := s.until.Load()
	return until != nil && now.Before(*until)
}
