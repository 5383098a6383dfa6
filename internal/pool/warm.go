package pool

import (
	"context"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// Warm opens conns until there is room for n exchanges at once, and waits for
// them. It returns the first error.
func (o *Origin) Warm(ctx context.Context, n int) error {
	if n <= 0 || o.config.NoKeepAlive {
		o.lock() // This event lists the origin as unused.
		o.unlock()
		return nil
	}
	select { // Two at once could each hold part of a limited pool for ever.
	case o.warming <- struct{}{}:
		defer func() { <-o.warming }()
	case <-ctx.Done():
		return message.ContextError(ctx)
	}
	if o.config.StrictStreams {
		if err := o.hold(ctx, 1); err != nil || o.multiplexed() {
			return err // There will be no second conn.
		}
	}
	if most := o.config.MaxConns; most > 0 {
		n = min(n, most)
	}
	return o.hold(ctx, int(min(int64(n), process.share())))
}

func (o *Origin) multiplexed() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.tcp.speaks != exchange.HTTP1
}

func (o *Origin) hold(ctx context.Context, n int) error {
	// Each slot is held until all are, or the same conn would serve them all.
	leases, errs := make([]Lease, n), make(chan error, n)
	for i := range leases {
		go func() { errs <- o.Acquire(ctx, Want{Again: true}, &leases[i]) }() // It ends with ctx.
	}
	var first error
	for range leases {
		if err := <-errs; first == nil {
			first = err
		}
	}
	for i := range leases {
		leases[i].giveBack()
	}
	return first
}
