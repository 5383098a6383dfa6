// Package policy holds the guards of a route or an upstream: a rate limit and a
// circuit breaker. They are handed the time and do no I/O.
package policy

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// Guards are the rate limit and the breaker of one route or upstream. Either
// may be nil, which allows everything.
type Guards struct {
	Limit   *Limit
	Breaker *Breaker
}

// NewGuards returns the guards for p. Those of old whose settings are the same
// carry on, so that a reload neither refills a bucket nor closes a breaker.
func NewGuards(p config.Policy, old Guards) Guards {
	var g Guards
	if old.Limit != nil && old.Limit.settings == p.RateLimit {
		g.Limit = old.Limit
	} else if p.RateLimit.PerSecond > 0 {
		g.Limit = &Limit{settings: p.RateLimit, bucket: rate.NewLimiter(rate.Limit(p.RateLimit.PerSecond), p.RateLimit.Burst)}
	}
	if old.Breaker != nil && old.Breaker.settings == p.Breaker {
		g.Breaker = old.Breaker
	} else if p.Breaker.Failures > 0 {
		g.Breaker = &Breaker{settings: p.Breaker}
	}
	return g
}

// Limit is a token bucket.
type Limit struct {
	settings config.RateLimit

	mu     sync.Mutex // It guards the fields below.
	bucket *rate.Limiter
	latest time.Time
}

// Allow takes a token, or says how long it will be until there is one.
func (l *Limit) Allow(now time.Time) (wait time.Duration, ok bool) {
	if l == nil {
		return 0, true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Requests overtake each other, and a bucket that is told of an earlier
	// time earns the tokens since then again.
	if now.After(l.latest) {
		l.latest = now
	}
	if l.bucket.AllowN(l.latest, 1) {
		return 0, true
	}
	seconds := (1 - l.bucket.TokensAt(l.latest)) / l.settings.PerSecond
	return time.Duration(min(seconds, 1e9) * float64(time.Second)), false
}
