// Package footprint lets the proxy's process use memory to save CPU while it is
// busy, and gives the memory back when it is not.
package footprint

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is garbage that a busy process may keep on top of the usual. A
	// proxy's live heap is so small that it would otherwise collect thirty
	// times a second (lab scenario proxy-cost). Unlike a higher GOGC, it does
	// not grow with the heap.
	headroom = 8 << 20

	interval = time.Second
	// busyBytes, allocated in an interval, is about two collections' worth.
	busyBytes = 4 << 20
	// calmIntervals in a row end the headroom.
	calmIntervals = 10
)

// Keep runs until ctx ends. It is for a process that is only a proxy.
func Keep(ctx context.Context) {
	unmapProgram()
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	keep(ctx, func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}, func() {
		debug.FreeOSMemory()
		unmapProgram()
	})
}

func keep(ctx context.Context, allocated func() uint64, release func()) {
	// The collector counts the ballast as live. Nothing touches it, so it takes
	// no memory itself.
	var ballast []byte
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for before, calm := allocated(), 0; ; before = allocated() {
		select {
		case <-ctx.Done():
			runtime.KeepAlive(ballast)
			return
		case <-ticker.C:
		}
		if calm++; allocated()-before >= busyBytes {
			calm = 0
		}
		if calm == 0 && ballast == nil {
			ballast = make([]byte, headroom)
		} else if calm == calmIntervals && ballast != nil {
			ballast = nil
			release()
		}
	}
}
