package child

import (
	"os"
	"runtime"
	"time"
)

// Held is what a process holds.
type Held struct {
	Goroutines int
	// Descriptors is zero where the system does not list them.
	Descriptors int
	// Heap is the bytes that are still referenced.
	Heap int64
}

// Holdings measures this process, after collecting its garbage.
func Holdings() Held {
	time.Sleep(time.Millisecond) // The runtime opens its poller for the first timer.
	runtime.GC()
	runtime.GC() // A sync.Pool takes two collections to empty.
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	open, _ := os.ReadDir("/dev/fd")
	return Held{runtime.NumGoroutine(), len(open), int64(mem.HeapAlloc)}
}
