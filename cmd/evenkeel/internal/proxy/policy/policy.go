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
		if p.RateLimit.PerClient {
			g.Limit.clients = newClientBuckets()
		}
	}
	if old.Breaker != nil && old.Breaker.settings == p.Breaker {
		g.Breaker = old.Breaker
	} else if p.Breaker.Failures > 0 {
		g.Breaker = &Breaker{settings: p.Breaker}
	}
	return g
}

// Limit is a token bucket, or one for each client.
type Limit struct {
	settings config.RateLimit

	mu      sync.Mutex // It guards the fields below.
	bucket  *rate.Limiter
	clients *clientBuckets // It is nil unless the settings are per client.
	latest  time.Time
}

// PerClient reports whether the limit is one for AllowClient, and not for Allow.
func (l *Limit) PerClient() bool { return l != nil && l.settings.PerClient }

// Header names the one that tells clients apart, if any does.
func (l *Limit) Header() string { return l.settings.Header }

// Allow takes a token, or says how long it will be until there is one.
func (l *Limit) Allow(now time.Time) (wait time.Duration, ok bool) {
	if l == nil {
		return 0, true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now = l.advance(now)
	if l.bucket.AllowN(now, 1) {
		return 0, true
	}
	return l.timeToEarn(1 - l.bucket.TokensAt(now)), false
}

// AllowClient is Allow for one client's bucket.
func (l *Limit) AllowClient(now time.Time, client string) (wait time.Duration, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lacking := l.clients.take(l.advance(now), client, l.settings)
	return l.timeToEarn(lacking), lacking == 0
}

// advance returns the latest time so far. Requests overtake each other, and a
// bucket that is told of an earlier time earns the tokens since then again.
func (l *Limit) advance(now time.Time) time.Time {
	if now.After(l.latest) {
		l.latest = now
	}
	return l.latest
}

func (l *Limit) timeToEarn(tokens float64) time.Duration {
	return time.Duration(min(tokens/l.settings.PerSecond, 1e9) * float64(time.Second))
}
