// Package pool keeps conns, and decides which one a request gets, when to dial
// and where. It knows conns only through package exchange.
//
// An [Origin] has one mutex and one timer. Its parts own their state, are handed
// the time, and hold no pointer back to it:
//
//	Origin          the lock, the timer, budgets, and reconcile after every event
//	  dispatcher    brings requests and TCP conns together
//	    waitQueue   the waiters, their order, and the addresses that some wait for
//	  alternative   whether a request goes on QUIC
//	  path          one for TCP and one for QUIC, with RTT and loss
//	    addressSet  lookups, health against peers, and picking
//	    connSet     conns in their states
//	    dialSet     dials under way
//	planDials       every reason to dial and every brake on it, as a pure function
//
// A request touches nothing that other origins share, unless it causes a dial or
// is given up.
package pool

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
)

// ErrClosed is the error for a request after Close.
var ErrClosed = errors.New("evenkeel: transport is closed")

// ErrOutdated ends a wait under a Config that may no longer make conns.
var ErrOutdated = errors.New("evenkeel: the settings changed while a connection was being made")

// Config is the user's limits, and the pool's means of making conns. A limit
// that is not positive is none.
type Config struct {
	// Dial sets up a conn, and Start gives it an engine, without blocking.
	Dial  func(context.Context, dial.Order) (dial.Result, exchange.Cause, error)
	Start func(dial.Result, exchange.Keeper) exchange.Conn
	// Lookup resolves a name. It is used for the routes of which Unresolved,
	// which says what else does that, is empty.
	Lookup     func(ctx context.Context, host, port string) ([]netip.AddrPort, error)
	Unresolved func(dial.Route) string
	Prefer     func(netip.AddrPort) bool // It may be nil.
	QUIC       *exchange.QUIC            // It is nil without HTTP/3.
	// Current, unless nil, is asked before each dial and each lookup that a request
	// waits for. If it says no, that ends with ErrOutdated.
	Current func(secure bool) bool
	// HandshakeCPU is the CPU time that one TLS handshake takes.
	HandshakeCPU func() time.Duration

	OwnResolver bool // Lookup is the user's, and is asked every second.
	WholeFleet  bool // Each of its answers names every address.
	OwnDialer   bool // The user's dialer may need a request's context values.
	OwnTLS      bool // The user's dialer decides what ALPN offers.

	DialTimeout, IdleTimeout, MaxAge time.Duration
	MaxConns                         int
	NoKeepAlive, StrictStreams       bool
	Hedge, NoSalvage, NoShedding     bool
	NoBalancing                      bool
	Logger                           *slog.Logger // It may be nil.
}

// Key is everything that two requests must have in common to share a conn.
type Key struct {
	Config     *Config
	Host, Port string
	Proxy      string // This is the whole URL, with credentials.
	TLS        bool
	Protocols  exchange.Protocol // These are allowed on TCP.
	QUIC       bool              // HTTP/3 may be used too.
	// InLookup keeps a resolver's own request from waiting for the lookup that made it.
	InLookup bool
}

// Pool is the conns of one transport. The zero value is empty, and runs nothing.
type Pool struct {
	recent   atomic.Pointer[Origin] // It spares the usual origin the hashing of its key.
	origins  sync.Map               // It maps each Key to its *Origin.
	storm    storm
	identity atomic.Int64 // This counts changes of client certificate and of roots.
	closed   atomic.Bool

	mu     sync.Mutex   // It guards unused, and no origin's lock is taken under it.
	unused list[Origin] // These have had nothing open, the longest so first. Some may have again.
}

// Origin returns the origin for a key. proxy is the URL in the key, or nil.
func (p *Pool) Origin(key Key, proxy *url.URL) *Origin {
	if o := p.recent.Load(); o != nil && o.key == key && !o.forgotten.Load() {
		return o
	}
	found, ok := p.origins.Load(key)
	if !ok {
		found, _ = p.origins.LoadOrStore(key, newOrigin(p, key, proxy))
	}
	o := found.(*Origin)
	if rand.N(recentOdds) == 0 {
		p.recent.Store(o)
	}
	return o
}

// recentOdds makes a change of Pool.recent rare, since all processors share it.
const recentOdds = 64

func (p *Pool) all() (all []*Origin) {
	for _, o := range p.origins.Range {
		all = append(all, o.(*Origin))
	}
	return all
}

// each runs f as an event of every origin.
func (p *Pool) each(f func(*Origin, *effects)) {
	for _, o := range p.all() {
		f(o, o.lock())
		o.unlock()
	}
}

// rememberedOrigins, at a few kilobytes each, bounds those that have no conn.
const rememberedOrigins = 4096

// rest lists an origin that has come to have nothing open, and forgets the one
// that has been so for longest if there are too many.
func (p *Pool) rest(o *Origin) {
	p.mu.Lock()
	p.unused.push(&o.unused, o)
	oldest := p.unused.oldest()
	tooMany := p.unused.len > rememberedOrigins
	if tooMany {
		oldest.unused.unlink()
	}
	p.mu.Unlock()
	if !tooMany {
		return
	}
	oldest.mu.Lock()
	defer oldest.mu.Unlock()
	if oldest.resting {
		oldest.forgotten.Store(true)
		p.origins.CompareAndDelete(oldest.key, oldest)
	}
}

// CloseIdle closes what carries no request, and what comes to carry none before
// its origin's next request.
func (p *Pool) CloseIdle() {
	p.each(func(o *Origin, fx *effects) {
		o.shutting = true
		o.shut(fx)
	})
}

// Retire is CloseIdle for the origins of a Config that another has replaced.
func (p *Pool) Retire(config *Config) {
	p.each(func(o *Origin, fx *effects) {
		if o.config == config {
			o.shutting = true
			o.shut(fx)
		}
	})
}

// Close refuses further requests, and closes each conn after its last exchange.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.each((*Origin).shut)
}

// Abandon is Close for a pool that nobody can use any more. It leaves the work
// to each origin's timer, and so is safe on any goroutine.
func (p *Pool) Abandon() { p.closed.Store(true) }

// Rotate drains the conns made so far, after a change of client certificate or of roots.
func (p *Pool) Rotate() {
	p.identity.Add(1)
	p.each(func(o *Origin, fx *effects) {
		for _, path := range o.paths {
			if path.secure() {
				path.retireAll(fx, exchange.Rotated)
			}
		}
	})
}
