package admit

import "runtime"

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
