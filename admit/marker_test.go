package admit

import (
	"runtime"
	"sync/atomic"
	"testing"
)

func TestLapWaitsForRunnableWork(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var m marker
	// The scheduler is not strictly fair, so one lap in many may jump the queue.
	const laps, workers = 100, 10
	waited := 0
	for range laps {
		var ran atomic.Int64
		for range workers {
			go ran.Add(1)
		}
		m.lap()
		if ran.Load() == workers {
			waited++
		}
	}
	if waited < laps/2 {
		t.Errorf("%d of %d laps waited for the goroutines ahead of them", waited, laps)
	}
	if runtime.GOOS == "linux" && (m.pipe == nil || !m.pipe.echo()) {
		t.Error("the marker does not pass through the poller")
	}
}

func TestRunnableCountsWaitingGoroutines(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var stop atomic.Bool
	defer stop.Store(true)
	for range 20 {
		go func() {
			for !stop.Load() {
				runtime.Gosched()
			}
		}()
	}
	if n := runnable(); n < 20 {
		t.Errorf("runnable() = %d with 20 goroutines spinning", n)
	}
}
