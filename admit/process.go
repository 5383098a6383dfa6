package admit

import (
	"runtime/metrics"
	"time"
)

// A process is all that a gate or a pacer observes. Tests supply a simulated one.
type process struct {
	lap      func() // sends the marker round once
	runnable func() int
	cpu      func() time.Duration
	activity *activity
}

// thisProcess returns the real process, with a new marker.
func thisProcess() process {
	return process{lap: new(marker).lap, runnable: runnable, cpu: cpuTime, activity: &processActivity}
}

// runnable counts the goroutines that are waiting for a processor.
func runnable() int {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	if sample[0].Value.Kind() != metrics.KindUint64 {
		return 0
	}
	return int(sample[0].Value.Uint64())
}
