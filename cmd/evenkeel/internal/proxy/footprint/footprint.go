// Package footprint lets the proxy's process use memory to save CPU while it is
// busy, and gives the memory back when it is not.
package footprint

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// headroom is garbage that a busy process may keep on top of the usual. A
	// proxy's live heap is so small that it would otherwise collect thirty
	// times a second (lab scenario proxy-cost). Unlike a higher GOGC, it does
	// not grow with the heap.
	headroom = 8 << 20

	// A collection within busyGap of the last one starts the headroom, and
	// quietTime without such a one ends it.
	busyGap   = time.Second
	quietTime = 10 * time.Second
)

// Keep runs until ctx ends. It is for a process that is only a proxy.
func Keep(ctx context.Context) {
	collections := make(chan struct{}, 1)
	notifyOnGC(ctx, collections)
	keep(ctx, collections, giveBack)
}

// giveBack collects twice, since a pool lets its buffers go only the second time.
func giveBack() {
	runtime.GC()
	debug.FreeOSMemory()
}

// notifyOnGC sends after each garbage collection, until ctx ends.
func notifyOnGC(ctx context.Context, collections chan<- struct{}) {
	runtime.AddCleanup(new(*byte), func(struct{}) {
		select {
		case collections <- struct{}{}:
		default:
		}
		if ctx.Err() == nil {
			notifyOnGC(ctx, collections)
		}
	}, struct{}{})
}

func keep(ctx context.Context, collections <-chan struct{}, release func()) {
	var (
		// The collector counts the ballast as live, though it holds nothing.
		ballast []byte
		last    time.Time
	)
	quiet := time.NewTimer(quietTime)
	quiet.Stop()
	for {
		select {
		case <-ctx.Done():
			runtime.KeepAlive(ballast)
			return
		case <-collections:
			if time.Since(last) < busyGap {
				quiet.Reset(quietTime)
				if ballast == nil {
					ballast = make([]byte, headroom)
				}
			}
			last = time.Now()
		case <-quiet.C:
			ballast, last = nil, time.Time{}
			release()
		}
	}
}
