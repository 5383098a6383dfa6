package evenkeel

import (
	"errors"
	"sync/atomic"
)

// ErrTooManyPending is the error for a request that is over
// [Transport.MaxPendingPerHost]. Nothing of it has been sent.
var ErrTooManyPending = errors.New("evenkeel: too many requests are waiting for the host (Transport.MaxPendingPerHost)")

// pendingLimit returns the count that the request belongs in and its limit, which
// is none unless it is positive. The count is nil if nobody needs one.
func (c *call) pendingLimit() (count *atomic.Int64, limit int) {
	switch {
	case c.proxied != nil && c.proxied.Pending != nil:
		return c.proxied.Pending, c.proxied.MaxPending
	case c.maxPending > 0:
		return &c.origin.Pending, c.maxPending
	}
	return nil, 0
}

// addWithin adds one to count, unless it has reached limit.
func addWithin(count *atomic.Int64, limit int) bool {
	for {
		n := count.Load()
		if limit > 0 && n >= int64(limit) {
			return false
		}
		if count.CompareAndSwap(n, n+1) {
			return true
		}
	}
}
