package policy

import "sync/atomic"

const (
	requestsPerRetry = 5  // Retries add at most 20% to an upstream's load.
	reserve          = 10 // This many retries need no credit, so that a quiet upstream gets some.
)

// Budget keeps retries from feeding a storm. The zero value has its reserve.
type Budget struct {
	debt atomic.Int64 // It is counted in requests.
}

// Earn counts a request.
func (b *Budget) Earn() {
	for debt := b.debt.Load(); debt > 0 && !b.debt.CompareAndSwap(debt, debt-1); {
		debt = b.debt.Load()
	}
}

// Spend reports whether a retry is affordable, and if so counts it.
func (b *Budget) Spend() bool {
	for {
		debt := b.debt.Load()
		if debt+requestsPerRetry > reserve*requestsPerRetry {
			return false
		}
		if b.debt.CompareAndSwap(debt, debt+requestsPerRetry) {
			return true
		}
	}
}
