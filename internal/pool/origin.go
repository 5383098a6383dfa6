package pool

import (
	"context"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// family is what an origin has in common with its HTTP/3 twin.
type family struct {
	mu     sync.Mutex // guards the rest, both origins, and their addresses, conns, dials and waiters
	later  []func()   // what must not run under mu, for unlock
	counts Counts
}

// Origin is the conns, waiters and knowledge of one Key.
type Origin struct {
	*family
	pool       *Pool
	config     *Config
	key        Key
	route      dial.Route    // only a twin's ever changes
	unresolved string        // why the pool does not see this origin's addresses
	alt        *alternative  // nil unless HTTP/3 may be used
	warming    chan struct{} // holds a token during Warm
	home       *Origin       // nil unless this is its twin

	forgotten bool // the pool no longer lists it
	shutting  bool // CloseIdle was called, and no request has come since

	conns    []*Conn
	dials    []*dialing
	queues   [lanes]queue
	waiting  int
	spare    []*waiter
	waiters  uint64 // there have been
	inFlight int
	draining int // multiplexed conns that are retired
	resting  int // conns that will be free in a moment: being drained or polled

	addrs   []*address
	choices []*address // the eligible ones that have a conn for general use
	lookup  lookup

	timer   *time.Timer
	wakeAt  time.Time // of timer, or zero
	sweepAt time.Time // zero if there is nothing to sweep
	tendAt  time.Time
	usedAt  time.Time

	demand   demand
	speaks   exchange.Protocol // what the server last chose when offered all that is allowed
	mux      muxing
	uploads  uploads
	salvages [2]tune.Salvage // by exchange.Abandoned
	hangUp   tune.HangUp
	hint     time.Duration // the server's Keep-Alive timeout, or zero
	rtt      tune.Least    // of TCP, to the first hop
	echo     tune.Least    // of PINGs, to the server
	reply    tune.Typical  // time to a reply's head
	replies  tune.Recent   // the same, kept only for nudges and hedges
	requests tune.Tally    // over tune.SpreadSpan
	retries  tune.Budget
	hedges   tune.Budget
}

func newOrigin(p *Pool, key Key, proxy *url.URL) *Origin {
	o := &Origin{family: new(family), warming: make(chan struct{}, 1), pool: p, config: &p.config, key: key, route: dial.Route{Host: key.Host, Port: key.Port, TLS: key.TLS}}
	if proxy != nil {
		o.route.Proxy = new(*proxy)
	}
	if key.Protocols != exchange.HTTP1|exchange.HTTP2 {
		o.speaks = key.Protocols
	}
	o.unresolved = p.config.Unresolved(o.route)
	o.forgetAddresses()
	if key.QUIC {
		o.startAlternative()
	}
	return o
}

// sibling is the other origin of the family, or nil.
func (o *Origin) sibling() *Origin {
	if o.alt != nil {
		return o.alt.twin
	}
	return o.home
}

// Key is what the pool knows the origin by.
func (o *Origin) Key() Key { return o.key }

// Route is how the origin is reached.
func (o *Origin) Route() *dial.Route { return &o.route }

func (o *Origin) lock() (now time.Time) {
	o.mu.Lock()
	return time.Now()
}

func (o *Origin) unlock() {
	later := o.later
	o.later = nil
	o.mu.Unlock()
	for _, f := range later {
		f()
	}
}

func (o *Origin) empty() bool {
	return len(o.conns)+len(o.dials)+o.waiting+o.inFlight == 0 && o.lookup.cancel == nil
}

// forgettable reports whether the pool could drop the origin and lose no conn.
func (o *Origin) forgettable() bool {
	twin := o.sibling()
	return o.home == nil && !o.forgotten && o.empty() && (twin == nil || twin.empty())
}

// secure reports whether a dial makes a TLS handshake.
func (o *Origin) secure() bool {
	return o.route.TLS || o.route.Proxy != nil && o.route.Proxy.Scheme == "https"
}

// stopped reports whether conns are to be closed as they fall idle.
func (o *Origin) stopped() bool { return o.shutting || o.pool.closed.Load() }

// roundTrip is the path's round-trip time, or zero.
func (o *Origin) roundTrip() time.Duration {
	if rtt := o.rtt.Value(); rtt > 0 {
		return rtt
	}
	return o.echo.Value()
}

// shut ends all that no request needs, and in a closed pool the waiters too.
func (o *Origin) shut(time.Time) {
	if o.pool.closed.Load() {
		o.failWaiters(exchange.CauseCanceled, ErrClosed, func(*waiter) bool { return true })
	}
	for _, c := range slices.Clone(o.conns) {
		if c.inFlight == 0 || c.salvaging {
			c.close(exchange.Shutdown)
		}
	}
	for _, d := range slices.Clone(o.dials) {
		if o.waiting == 0 {
			o.abandonDial(d)
		}
	}
	if o.waiting == 0 {
		o.abandonLookup()
	}
}

// wake has the timer fire no later than at.
func (o *Origin) wake(now, at time.Time) {
	if !o.wakeAt.IsZero() && !at.Before(o.wakeAt) {
		return
	}
	o.wakeAt = at
	if o.timer == nil {
		o.timer = time.AfterFunc(at.Sub(now), o.woken)
	} else {
		o.timer.Reset(at.Sub(now))
	}
}

func (o *Origin) woken() {
	now := o.lock()
	o.wakeAt = time.Time{}
	var poll []*Conn
	if !o.sweepAt.IsZero() && !now.Before(o.sweepAt) {
		poll = o.sweep(now)
	}
	o.revive(now)
	o.dispatch(now)
	if !o.sweepAt.IsZero() {
		o.wake(now, o.sweepAt)
	}
	o.unlock()
	for _, c := range poll {
		c.inspect()
	}
}

// Name is the origin's scheme, host and port.
func (o *Origin) Name() string {
	switch {
	case o.home != nil:
		return o.home.Name()
	case o.route.Forwarded():
		return "http://*"
	case o.route.TLS:
		return "https://" + o.route.Target()
	}
	return "http://" + o.route.Target()
}

// log reports a change of state, once the lock is released.
func (o *Origin) log(level slog.Level, event string, attrs ...slog.Attr) {
	logger := o.config.Logger
	if logger == nil {
		return
	}
	all := append([]slog.Attr{slog.String("origin", o.Name())}, attrs...)
	o.later = append(o.later, func() { logger.LogAttrs(context.Background(), level, event, all...) })
}

// remove deletes v from s, keeping the order. It looks from the end, where the
// pool's lists have what was used last.
func remove[T comparable](s []T, v T) []T {
	for i := len(s) - 1; i >= 0; i-- {
		if s[i] == v {
			return slices.Delete(s, i, i+1)
		}
	}
	return s
}
