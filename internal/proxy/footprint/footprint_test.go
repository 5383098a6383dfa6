package footprint

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestHeadroomLastsAsLongAsTheWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allocated, releases atomic.Uint64
		go keep(t.Context(), allocated.Load, func() { releases.Add(1) })
		time.Sleep(interval / 2)
		step := func(what string, bytes uint64, intervals int, wantHeadroom bool, wantReleases uint64) {
			for range intervals {
				allocated.Add(bytes)
				time.Sleep(interval)
			}
			runtime.GC()
			var heap runtime.MemStats
			runtime.ReadMemStats(&heap)
			if heap.HeapAlloc >= headroom != wantHeadroom || releases.Load() != wantReleases {
				t.Errorf("%s: a heap of %d bytes, and %d releases", what, heap.HeapAlloc, releases.Load())
			}
		}
		step("light work", busyBytes/2, 100, false, 0)
		step("heavy work", busyBytes, 1, true, 0)
		step("a lull", 0, calmIntervals-1, true, 0)
		step("heavy work again", busyBytes, 100, true, 0)
		step("idle", 0, 100, false, 1)
	})
}
