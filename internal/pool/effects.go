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
	notes  [topics]note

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

// topic is what a decision is about.
type topic uint8

const (
	aboutProtocol topic = iota
	aboutHTTP3
	aboutLookup
	aboutBalancing
	aboutDialing
	aboutQueue
	aboutSalvage
	aboutKeepAlive
	aboutSpread
	aboutNudges
	aboutUploads
	aboutRetries
	aboutHedging
	topics
)

var topicNames = [topics]string{
	"protocol", "http3", "lookup", "balancing", "dialing", "queue", "salvage", "keep-alive", "spread", "nudges", "uploads", "retries", "hedging",
}

// note is a decision, as it was stored when it was made.
type note struct {
	choice, reason string
	amount         time.Duration // It follows choice, unless it is zero.
	until          time.Time     // The decision holds until then, or if this is zero until the next.
}

// noteLife keeps a decision about a passing state long enough to be seen.
const noteLife = time.Second

// Decision is a choice in force, in plain words.
type Decision struct{ Topic, Choice, Reason string }

func (fx *effects) decisions() (all []Decision) {
	for topic, n := range fx.notes {
		if n.choice == "" || !n.until.IsZero() && fx.now.After(n.until) {
			continue
		}
		if n.amount > 0 {
			n.choice += " " + rounded(n.amount).String()
		}
		all = append(all, Decision{topicNames[topic], n.choice, n.reason})
	}
	return all
}

// rounded keeps three digits of a duration.
func rounded(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}
