package pool

import (
	"context"
	"log/slog"
	"time"
)

// effects is how the parts of an origin act on the world. They run under the
// origin's lock, so they only write down here what is to happen once it is released.
type effects struct {
	now time.Time // The lock was taken then.
	// ctx is that of the request that took the lock, or nil. Work that nobody
	// waits for gets its values.
	ctx context.Context

	wakeAt  time.Time // The origin's timer is to fire then, unless it is zero.
	later   []func()
	dials   []*dialing
	lookups []*query

	counts Counts
	notes  notes

	logger *slog.Logger // It may be nil.
	origin string
}

// wake has the origin reconciled no later than at, unless that is zero.
func (fx *effects) wake(at time.Time) {
	if !at.IsZero() && (fx.wakeAt.IsZero() || at.Before(fx.wakeAt)) {
		fx.wakeAt = at
	}
}

// afterUnlock is for whatever may block, or may run the user's code.
func (fx *effects) afterUnlock(f func()) { fx.later = append(fx.later, f) }

// log reports a change of state.
func (fx *effects) log(level slog.Level, event string, attrs ...slog.Attr) {
	if logger := fx.logger; logger != nil {
		all := append([]slog.Attr{slog.String("origin", fx.origin)}, attrs...)
		fx.afterUnlock(func() { logger.LogAttrs(context.Background(), level, event, all...) })
	}
}
