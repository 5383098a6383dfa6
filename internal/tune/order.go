package tune

import "time"

// Waiting describes a request in a queue.
type Waiting struct {
	Since    time.Time
	Deadline time.Time // zero if it has none
}

// squeezed reports whether a wait would use a quarter of the request's time.
func (w Waiting) squeezed(wait time.Duration) bool {
	return !w.Deadline.IsZero() && wait > w.Deadline.Sub(w.Since)/4
}

// NewestFirst reports whether the next free conn should go to the newest waiter
// and not the oldest. A queue stands once its wait eats into deadlines: served
// in order, every request would then start with too little time left. An oldest
// waiter with time to spare still gets every other turn, so none can starve.
func NewestFirst(now time.Time, oldest, newest Waiting, turn uint) bool {
	wait := now.Sub(oldest.Since)
	return oldest.squeezed(wait) || newest.squeezed(wait) && turn%2 == 1
}

// leastOverload is longer than the queue that a pause of either end leaves.
const leastOverload = 250 * time.Millisecond

// Buried reports whether a waiter has no chance left, in a queue that has not
// once been empty for the time given. Such a queue is served newest first, and
// has been growing at that end for longer than the waiter could wait.
func (w Waiting) Buried(now time.Time, standing time.Duration) bool {
	return w.squeezed(now.Sub(w.Since)) && standing > max(leastOverload, w.Deadline.Sub(w.Since))
}
