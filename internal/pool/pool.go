// Package pool keeps conns, and decides which one a request gets, when to dial
// and where. It knows conns only through package exchange, and takes its
// policies from package tune.
//
// Each Origin has one mutex and one timer. A request touches nothing that other
// origins share, unless it causes a dial.
package pool

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
)

// ErrClosed is the error for a request after Close.
var ErrClosed = errors.New("evenkeel: transport is closed")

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
	Prefer     func(netip.AddrPort) bool // may be nil
	QUIC       *exchange.QUIC            // nil without HTTP/3

	OwnResolver bool // Lookup is the user's, and is asked every second
	WholeFleet  bool // each of its answers names every address
	OwnDialer   bool // the user's dialer may need a request's context values
	OwnTLS      bool // the user's dialer decides what ALPN offers

	DialTimeout, IdleTimeout, MaxAge time.Duration
	MaxConns                         int
	NoKeepAlive, StrictStreams       bool
	Hedge, NoSalvage, NoShedding     bool
	Logger                           *slog.Logger // may be nil
}

// Key is everything that two requests must have in common to share a conn.
type Key struct {
	Host, Port string
	Proxy      string // the whole URL, with credentials
	TLS        bool
	Protocols  exchange.Protocol // on TCP
	QUIC       bool              // HTTP/3 may be used too
}

// Pool is the conns of one transport.
type Pool struct {
	config  Config
	origins sync.Map // of Key to *Origin
	gate    gate
	rescue  rescue

	known       atomic.Int64 // origins
	forgetAbove atomic.Int64
	open        atomic.Int64 // conns and dials
	identity    atomic.Int64 // counts client certificates
	reclaimedAt atomic.Int64 // in Unix nanoseconds
	closed      atomic.Bool
}

// New returns an empty pool, which runs nothing.
func New(config Config) *Pool {
	p := &Pool{config: config, rescue: rescue{turn: make(chan struct{}, 1)}}
	p.forgetAbove.Store(rememberedOrigins)
	return p
}

// Origin returns the origin for a key. proxy is the URL in the key, or nil.
func (p *Pool) Origin(key Key, proxy *url.URL) *Origin {
	if o, ok := p.origins.Load(key); ok {
		return o.(*Origin)
	}
	if p.known.Load() >= p.forgetAbove.Load() {
		p.forget()
	}
	o, found := p.origins.LoadOrStore(key, newOrigin(p, key, proxy))
	if !found {
		p.known.Add(1)
	}
	return o.(*Origin)
}

// each runs f on every origin and twin, under its lock.
func (p *Pool) each(f func(o *Origin, now time.Time)) {
	for _, v := range p.origins.Range {
		o := v.(*Origin)
		now := o.lock()
		f(o, now)
		if twin := o.sibling(); twin != nil {
			f(twin, now)
		}
		o.unlock()
	}
}

// rememberedOrigins, at a few kilobytes each, bounds those that have no conn.
const rememberedOrigins = 4096

// forget drops the longest unused of the origins that have nothing open.
func (p *Pool) forget() {
	type unused struct {
		origin *Origin
		since  time.Time
	}
	var all []unused
	p.each(func(o *Origin, _ time.Time) {
		if o.forgettable() {
			all = append(all, unused{o, o.usedAt})
		}
	})
	slices.SortFunc(all, func(a, b unused) int { return a.since.Compare(b.since) })
	for _, u := range all[:max(len(all)-rememberedOrigins/2, 0)] {
		o := u.origin
		o.lock()
		if o.forgettable() {
			o.forgotten = true
			p.origins.Delete(o.key)
			p.known.Add(-1)
		}
		o.unlock()
	}
	known := p.known.Load()
	p.forgetAbove.Store(known + max(known/4, rememberedOrigins/2))
}

// CloseIdle closes what carries no request, and what comes to carry none before
// its origin's next request.
func (p *Pool) CloseIdle() {
	p.each(func(o *Origin, now time.Time) {
		o.shutting = true
		o.shut(now)
	})
}

// Close refuses further requests, and closes each conn after its last exchange.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.each((*Origin).shut)
}

// Abandon is Close for a pool that nobody can use any more. It leaves the work
// to each origin's next sweep, and so is safe on any goroutine.
func (p *Pool) Abandon() { p.closed.Store(true) }

// Rotate drains the conns made so far, after a change of client certificate.
func (p *Pool) Rotate() {
	p.identity.Add(1)
	p.each(func(o *Origin, now time.Time) {
		if !o.secure() {
			return
		}
		for _, c := range slices.Clone(o.conns) {
			c.retire(exchange.Rotated)
		}
		o.dispatch(now)
	})
}
