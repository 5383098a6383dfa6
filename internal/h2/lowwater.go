package h2

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLowWater is a TLS record. Replies that are larger gain nothing.
	maxLowWater = 16 << 10
	// lowWaterWait is for when the expected replies do not come. The runtime
	// times nothing shorter while it waits for the network.
	lowWaterWait = time.Millisecond
)

// lowWater is gathering for replies: it has the kernel wake the reader of a busy
// conn only when a few have come, since waking costs more than a reply does. A
// pause in the replies ends that until the next head.
type lowWater struct {
	set func(bytes int) // It never blocks, and is nil where no mark can be set.

	// The reader's own.
	sampleBytes, replySize int64
	planned                bool
	next                   int

	mu    sync.Mutex   // It guards the rest, and orders the calls of set.
	mark  atomic.Int64 // It is zero while any byte wakes the reader, and may be read without the lock.
	timer *time.Timer
}

// endSample takes the mean size of the sample's replies.
func (w *lowWater) endSample(replies int) {
	w.replySize, w.sampleBytes = w.sampleBytes/int64(replies), 0
}

// plan chooses a mark for so many replies.
func (w *lowWater) plan(replies int) {
	mark := w.replySize * int64(replies)
	if mark > maxLowWater {
		mark = 0
	}
	w.planned, w.next = w.set != nil, int(mark)
}

// beforeRead acts on the plan, which was made under conn.mu.
func (w *lowWater) beforeRead() {
	if w.planned && int64(w.next) != w.mark.Load() {
		w.move(w.next)
	}
	w.planned = false
}

// arrived notes that the socket has given bytes.
func (w *lowWater) arrived() {
	if w.mark.Load() != 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.extend()
	}
}

func (w *lowWater) move(mark int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mark.Swap(int64(mark)) != int64(mark) {
		w.set(max(mark, 1))
	}
	w.extend()
}

func (w *lowWater) extend() {
	switch {
	case w.mark.Load() == 0:
	case w.timer == nil:
		w.timer = time.AfterFunc(lowWaterWait, func() { w.move(0) })
	default:
		w.timer.Reset(lowWaterWait)
	}
}
