package child

import (
	"os"
	"runtime"
	"time"
)

// Resources are what a process holds.
type Resources struct {
	Goroutines int
	// Descriptors is zero where the system does not list them.
	Descriptors int
	// Heap is the bytes that are still referenced.
	Heap int64
}

// MeasureResources measures this process, after collecting its garbage.
func MeasureResources() Resources {
	time.Sleep(time.Millisecond) // The runtime opens its poller for the first timer.
	runtime.GC()
	runtime.GC() // A sync.Pool takes two collections to empty.
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	open, _ := os.ReadDir("/dev/fd")
	return Resources{runtime.NumGoroutine(), len(open), int64(mem.HeapAlloc)}
}
