package admit

import (
	"runtime"
	"runtime/metrics"
)

// A marker travels the way a request does, from the network poller through the
// scheduler's run queues, so that one lap lasts as long as a request that
// arrived at its start would wait. One goroutine uses it at a time.
//
// Yielding alone would miss most of a long queue: the runtime takes at most 128
// ready sockets from the kernel at once, and leaves the others there.
type marker struct {
	pipe *pipe // opened on first use, closed by the garbage collector
}

// lap returns when the work that was ready at the call has had its turn.
func (m *marker) lap() {
	if m.pipe == nil {
		m.pipe = openPipe()
	}
	if m.pipe == nil || !m.pipe.echo() {
		runtime.Gosched()
	}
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

// procs is asked for each time, as the runtime follows a changed CPU limit.
func procs() int { return runtime.GOMAXPROCS(0) }
