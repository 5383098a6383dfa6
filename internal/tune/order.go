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
const leastOverload = 500 * time.Millisecond

// shedding reports whether a queue has stood for longer than the waiter could wait.
func (w Waiting) shedding(standing time.Duration) bool {
	return standing > leastOverload && !w.Deadline.IsZero() && standing > w.Deadline.Sub(w.Since)
}

// Buried reports whether the oldest waiter has no chance left in a lasting
// overload, in which the queue is served from its other end and grows there.
func (w Waiting) Buried(now time.Time, standing time.Duration) bool {
	return w.shedding(standing) && w.squeezed(now.Sub(w.Since))
}

// TooLate reports whether a waiter, in a lasting overload, has less time left
// than replies take.
func (w Waiting) TooLate(now time.Time, standing, reply time.Duration) bool {
	return w.shedding(standing) && w.Deadline.Sub(now) < reply
}
