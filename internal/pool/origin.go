package pool

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/push"
	"evenkeel.example/evenkeel/internal/tune"
)

// Origin is the conns, waiters and knowledge of one Key. Every event takes its
// lock, changes one of its parts, and is followed by reconcile.
type Origin struct {
	// Pending is for the root package to count the requests that wait for a head.
	Pending atomic.Int64
	// failures take no lock, since in an overload most requests fail.
	failures [exchange.Causes]atomic.Uint64

	pool    *Pool
	config  *Config
	key     Key
	route   dial.Route
	warming chan struct{} // It holds a token during Warm.
	unused  node[Origin]  // The pool's lock guards this.

	listener push.Listener // A resolver may tell it of a change.

	mu sync.Mutex // It guards the rest, and all that the parts hold.
	fx effects

	paths    []*path // TCP comes first, and then QUIC once it has been offered.
	tcp      *path
	alt      *alternative // It is nil unless HTTP/3 may be used.
	waiters  dispatcher
	salvages [2]tune.Salvage // There is one for each exchange.Abandoned.
	retries  tune.Budget
	hedges   tune.Budget

	clockRead time.Time // It is the latest result of time.Now.
	timer     *time.Timer
	timerAt   time.Time   // It is zero while the timer is not running.
	open      int         // The process counts so many descriptors as ours.
	resting   bool        // The pool lists it as unused.
	forgotten atomic.Bool // The pool no longer lists it at all. Reading it needs no lock.
	shutting  bool        // CloseIdle was called, and no request has come since.
}

func newOrigin(p *Pool, key Key, proxy *url.URL) *Origin {
	config := key.Config
	o := &Origin{pool: p, config: config, key: key, warming: make(chan struct{}, 1)}
	o.listener.Changed = o.answerChanged
	o.route = dial.Route{Host: key.Host, Port: key.Port, TLS: key.TLS}
	if proxy != nil {
		o.route.Proxy = new(*proxy)
	}
	fx := &o.fx
	fx.logger, fx.origin = config.Logger, originName(&o.route)
	o.tcp = newPath(fx, config, dial.Order{Route: o.route, Protocols: key.Protocols})
	o.paths = []*path{o.tcp}
	o.waiters = dispatcher{config: config, path: o.tcp, storm: &p.storm}
	o.waiters.uploads.mayUseHTTP1 = key.TLS && key.Protocols&exchange.HTTP1 != 0 && !config.OwnTLS

	if why := o.tcp.addrs.unresolved; why != "" {
		*fx.notes.on(aboutBalancing) = note{choice: "off", reason: why}
	} else if config.NoBalancing {
		*fx.notes.on(aboutBalancing) = note{choice: "off", reason: "DisableBalancing is set"}
	}
	if config.NoSalvage {
		*fx.notes.on(aboutSalvage) = note{choice: "off", reason: "DisableSalvage is set"}
	}
	if key.QUIC {
		o.alt = newAlternative(fx, o.tcp)
		o.adoptQUIC()
	} else if config.QUIC != nil && key.TLS {
		*fx.notes.on(aboutHTTP3) = note{choice: "off", reason: whyNoQUIC(config, proxy != nil)}
	}
	return o
}

func originName(r *dial.Route) string {
	switch {
	case r.Forwarded():
		return "http://*"
	case r.TLS:
		return "https://" + r.Target()
	}
	return "http://" + r.Target()
}

// Key is what the pool knows the origin by.
func (o *Origin) Key() Key { return o.key }

// Route is how the origin is reached.
func (o *Origin) Route() *dial.Route { return &o.route }

// adoptQUIC lists the alternative's path, once it has one.
func (o *Origin) adoptQUIC() {
	if len(o.paths) == 1 && o.alt.path != nil {
		o.paths, o.waiters.other = append(o.paths, o.alt.path), o.alt.path
	}
}

func (o *Origin) pathOf(quic bool) *path {
	if quic {
		return o.alt.path
	}
	return o.tcp
}

// lock begins an event.
func (o *Origin) lock() *effects {
	o.mu.Lock()
	// The steady clock alone is half the price of time.Now. It misses a sleep of
	// the machine, though, which Conn.expiry must see at the first request after it.
	if since := time.Since(o.clockRead); since < time.Millisecond {
		o.fx.now = o.clockRead.Add(since)
	} else {
		o.clockRead = time.Now()
		o.fx.now = o.clockRead
	}
	return &o.fx
}

// unlock ends an event, and then carries out its effects.
func (o *Origin) unlock() {
	fx := &o.fx
	o.reconcile(fx)
	o.account(fx)
	later, dials, lookups := fx.later, fx.dials, fx.lookups
	fx.ctx, fx.later, fx.dials, fx.lookups = nil, nil, nil, nil
	for _, d := range dials {
		d.identity = o.pool.identity.Load()
	}
	o.mu.Unlock()

	for _, f := range later {
		f()
	}
	for _, q := range lookups {
		go q.run(o.config, &o.listener, func(a answer) { o.resolved(q, a) }) // It ends with its context, if the resolver heeds that.
	}
	for _, d := range dials {
		go o.runDial(d) // It ends with its context, if the user's dialer heeds that.
	}
}

// reconcile gives waiters the conns that are free, dials for the rest, and starts
// what has fallen due. With no waiter and nothing due it takes constant time.
func (o *Origin) reconcile(fx *effects) {
	for _, p := range o.paths {
		for p.dials.timely.len > 0 && !fx.now.Before(p.dials.dueAt()) {
			d := p.dials.markOverdue()
			p.observe(fx, d.addr, evidence{kind: dialHung, took: fx.now.Sub(d.steps[Connect])})
			o.waiters.dialOverdue(d)
		}
	}
	o.waiters.dispatch(fx)
	for _, p := range o.paths {
		if !fx.now.Before(p.maintainAt) && o.mayMaintain(fx, p) {
			p.maintain(fx, o.waiters.limits(fx, p))
			if p.quic() == (o.alt != nil && o.alt.carrying) {
				p.noteChoices(fx)
			}
		}
		fx.wake(p.dials.dueAt())
	}
}

// mayMaintain reports whether there is reason to work ahead of a path's requests.
// The user's dialer gets the values of a request's context, as it does in
// net/http, so it is not called with none at hand, unless an EndpointResolver
// says that a replica is new.
func (o *Origin) mayMaintain(fx *effects, p *path) bool {
	if o.stopped() {
		return false
	}
	if o.config.WholeFleet && p.conns.all.len > 0 {
		return true // A rare request is to meet neither an old answer, nor only addresses that have gone.
	}
	return fx.now.Sub(p.usedAt) < recentUse && (fx.ctx != nil || !o.config.OwnDialer && o.config.Current == nil)
}

// account sets the timer, and tells the process and the pool what the origin holds.
func (o *Origin) account(fx *effects) {
	open, empty := 0, o.waiters.queue.len == 0
	for _, p := range o.paths {
		open += p.open()
		empty = empty && p.empty()
	}
	if open != o.open {
		process.count(o, o.open, open)
		o.open = open
	}
	if empty && !o.resting {
		fx.afterUnlock(func() { o.pool.rest(o) })
	}
	o.resting = empty
	if empty {
		fx.wakeAt = time.Time{}
		for _, p := range o.paths {
			p.sweepAt = time.Time{}
		}
	}

	switch {
	case fx.wakeAt.Equal(o.timerAt):
	case fx.wakeAt.IsZero():
		o.timer.Stop()
	case o.timer == nil:
		o.timer = time.AfterFunc(fx.wakeAt.Sub(fx.now), o.woken)
	default:
		o.timer.Reset(fx.wakeAt.Sub(fx.now))
	}
	o.timerAt = fx.wakeAt
}

func (o *Origin) woken() {
	fx := o.lock()
	fx.wakeAt, o.timerAt = time.Time{}, time.Time{}
	if o.pool.closed.Load() {
		o.shut(fx)
	}
	var inspect []*Conn
	for _, p := range o.paths {
		if !p.sweepAt.IsZero() && !fx.now.Before(p.sweepAt) {
			inspect = append(inspect, p.sweep(fx)...)
		}
		fx.wake(p.sweepAt)
	}
	if fx.now.Sub(o.tcp.usedAt) > busySweep {
		o.waiters.queue.spare = nil
	}
	o.unlock()
	for _, c := range inspect {
		keeper{o, c}.inspect()
	}
}

// stopped reports whether conns are to be closed as they fall idle.
func (o *Origin) stopped() bool { return o.shutting || o.pool.closed.Load() }

// shut ends all that no request needs, and in a closed pool the waiters too.
func (o *Origin) shut(fx *effects) {
	if o.pool.closed.Load() {
		o.waiters.failAll(fx, exchange.CauseCanceled, ErrClosed)
	}
	for _, p := range o.paths {
		for _, c := range p.conns.all.values() {
			if c.state != busy {
				p.close(fx, c, exchange.Shutdown)
			}
		}
		if p.quic() || o.waiters.queue.len == 0 {
			p.abandonWork(fx)
		}
	}
}

// resolved takes the result of a lookup.
func (o *Origin) resolved(q *query, a answer) {
	fx := o.lock()
	defer o.unlock()
	p := o.pathOf(q.quic)
	if p.addrs.query != q {
		return
	}
	p.addrs.answered(fx, a, o.config.WholeFleet)
	p.maintainAt = time.Time{}
	if !q.quic {
		o.waiters.lookupEnded(fx)
	}
	if q.overtaken { // The answer serves meanwhile, or waiters could starve while changes keep coming.
		p.addrs.ask(fx, context.Background(), lookupTimeout, p.order.Route, q.quic)
	}
}

func (o *Origin) answerChanged() {
	fx := o.lock()
	defer o.unlock()
	for _, p := range o.paths {
		p.askAgain(fx)
	}
}

// Classify judges a large body before any of it is read: see tune.Bodies. ok is
// false if every body goes the same way, because the origin speaks HTTP/1.1.
func (o *Origin) Classify(kind tune.Kind, stored bool) (class tune.BodyClass, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waiters.uploads.bodies.Classify(time.Now(), kind, stored), o.tcp.speaks != exchange.HTTP1 || o.alt != nil
}

// BodyEnded teaches Classify.
func (o *Origin) BodyEnded(kind tune.Kind, sent int64, whole bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	u := &o.waiters.uploads
	u.bodies.Ended(time.Now(), kind, sent, whole, u.window)
}
