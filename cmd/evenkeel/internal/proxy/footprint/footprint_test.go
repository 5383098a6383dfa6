package footprint

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

func TestHeadroomLastsAsLongAsTheWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var releases atomic.Int64
		collections := make(chan struct{})
		go keep(t.Context(), collections, func() { releases.Add(1) })
		step := func(what string, count int, gap time.Duration, wantHeadroom bool, wantReleases int64) {
			for range count {
				collections <- struct{}{}
				time.Sleep(gap)
			}
			runtime.GC()
			var heap runtime.MemStats
			runtime.ReadMemStats(&heap)
			if heap.HeapAlloc >= headroom != wantHeadroom || releases.Load() != wantReleases {
				t.Errorf("%s: a heap of %d bytes, and %d releases", what, heap.HeapAlloc, releases.Load())
			}
		}
		step("light work", 100, 2*busyGap, false, 0)
		step("heavy work", 2, busyGap/2, true, 0)
		step("a lull", 1, quietTime/2, true, 0)
		step("heavy work again", 100, busyGap/2, true, 0)
		step("light work again", 100, 2*busyGap, false, 1)
	})
}

func TestEveryCollectionIsReported(t *testing.T) {
	collections := make(chan struct{}, 1)
	notifyOnGC(t.Context(), collections)
	deadline := time.Now().Add(30 * time.Second)
	for heard := 0; heard < 3; {
		runtime.GC()
		select {
		case <-collections:
			heard++
		default:
			if time.Now().After(deadline) {
				t.Fatalf("heard of %d collections", heard)
			}
		}
	}
}

func TestPooledBuffersAreGivenBack(t *testing.T) {
	var pool sync.Pool
	buffer := new([4 << 10]byte)
	kept := weak.Make(buffer)
	pool.Put(buffer)
	giveBack()
	if kept.Value() != nil {
		t.Error("the pool still has its buffer")
	}
	runtime.KeepAlive(&pool)
}
