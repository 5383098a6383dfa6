package pool

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// lookup is the state of an origin's name resolution.
type lookup struct {
	roster  tune.Roster
	cancel  context.CancelFunc // of the one under way, or nil
	serial  int                // of the one under way
	askedAt time.Time
	request uint64 // the origin's count of them at askedAt
	err     error  // of the last one
	eager   bool   // an address is in trouble
	awaited bool   // the dials being started had to wait for it
}

const (
	// lookupTimeout ends a background lookup that would hold up the next.
	lookupTimeout = 10 * time.Second
	// An origin without conns does not dial from an answer older than this.
	staleAnswer = 10 * time.Second
	// linger is how long a removed address keeps its idle conns, unused, in
	// case the next answers name it again.
	linger = 3 * time.Second
)

// resolveForWaiters gets an origin that has no address its first.
func (o *Origin) resolveForWaiters(now time.Time) {
	if o.lookup.cancel == nil {
		ctx, cancel := o.setupContext(o.anyWaiter().ctx, now)
		o.resolve(ctx, cancel, now)
	}
}

// refresh resolves again in the background, if that is due.
func (o *Origin) refresh(ctx context.Context, now time.Time) {
	l := &o.lookup
	if o.unresolved != "" || l.cancel != nil || len(o.addrs) == 0 {
		return
	}
	age := now.Sub(l.askedAt)
	eager := l.eager || o.config.OwnResolver && age >= o.pool.stretch(time.Second)
	if tune.LookupDue(age, o.counts.Requests-l.request, eager) {
		o.resolveAhead(ctx, now)
	}
}

// resolveAhead starts a lookup that no request waits for.
func (o *Origin) resolveAhead(ctx context.Context, now time.Time) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(untraced{ctx}), lookupTimeout)
	o.resolve(ctx, cancel, now)
}

// forgetStaleAnswer makes an origin that has long been unused resolve before it
// dials, as its old addresses may be someone else's by now.
func (o *Origin) forgetStaleAnswer(now time.Time) {
	stale := staleAnswer
	if o.config.WholeFleet {
		stale = time.Second
	}
	if o.unresolved == "" && len(o.addrs) > 0 && o.empty() && now.Sub(o.lookup.askedAt) > stale {
		o.forgetAddresses()
	}
}

func (o *Origin) forgetAddresses() {
	o.addrs, o.choices, o.lookup = nil, nil, lookup{serial: o.lookup.serial}
	if o.unresolved != "" {
		o.addrs = []*address{{listed: true, eligible: true}}
	}
}

func (o *Origin) resolve(ctx context.Context, cancel context.CancelFunc, now time.Time) {
	l := &o.lookup
	l.serial++
	l.cancel, l.askedAt, l.request, l.eager = cancel, now, o.counts.Requests, false
	route, serial := o.route, l.serial
	o.later = append(o.later, func() { go o.runLookup(ctx, cancel, route, serial) }) // ends with ctx, if the resolver heeds it
}

func (o *Origin) abandonLookup() {
	if l := &o.lookup; l.cancel != nil {
		o.later = append(o.later, l.cancel)
		l.cancel = nil
		l.serial++
	}
}

func (o *Origin) runLookup(ctx context.Context, cancel context.CancelFunc, route dial.Route, serial int) {
	defer cancel()
	// Nobody waits for ever on a resolver that ignores its context.
	stop := context.AfterFunc(ctx, func() {
		o.resolved(serial, nil, nil, &net.DNSError{Err: "i/o timeout", Name: route.Host, IsTimeout: true, UnwrapErr: ctx.Err()})
	})
	answer, err := o.config.Lookup(ctx, route.Host, route.Port)
	stop()
	preferred := make(map[netip.AddrPort]bool)
	if prefer := o.config.Prefer; prefer != nil {
		for _, ip := range answer {
			preferred[ip] = prefer(ip)
		}
	}
	o.resolved(serial, answer, preferred, err)
}

func (o *Origin) resolved(serial int, answer []netip.AddrPort, preferred map[netip.AddrPort]bool, err error) {
	now := o.lock()
	defer o.unlock()
	l := &o.lookup
	if serial != l.serial || l.cancel == nil {
		return
	}
	if err != nil && l.err == nil {
		o.log(slog.LevelWarn, "lookup failed", slog.String("error", err.Error()))
	}
	l.cancel, l.err = nil, err
	if err != nil {
		if len(o.addrs) == 0 {
			o.failWaiters(exchange.CauseDNS, &net.OpError{Op: "dial", Net: "tcp", Err: err}, func(*waiter) bool { return true })
		}
		o.dispatch(now)
		return
	}
	l.awaited = len(o.addrs) == 0
	if o.config.WholeFleet {
		l.roster = tune.Roster{}
	}
	o.relist(l.roster.Update(now, answer), preferred, now)
	o.dispatch(now)
	l.awaited = false
	if o.home != nil && now.Sub(o.usedAt) < lookupTimeout {
		o.tend(context.Background(), now)
	}
}

// relist makes ips the origin's addresses, in that order, followed by the
// removed ones that are still draining.
func (o *Origin) relist(ips []netip.AddrPort, preferred map[netip.AddrPort]bool, now time.Time) {
	former := make(map[netip.AddrPort]*address, len(o.addrs))
	for _, a := range o.addrs {
		former[a.ip] = a
	}
	addrs := make([]*address, 0, len(ips))
	for _, ip := range ips {
		a := former[ip]
		delete(former, ip)
		if a == nil {
			a = &address{ip: ip, usedAt: now, usedAtRequest: o.counts.Requests}
		}
		if !a.listed && len(o.addrs) > 0 {
			o.log(slog.LevelInfo, "address added", a.attr())
		}
		if is, answered := preferred[ip]; answered {
			a.preferred = is
		}
		a.listed = true
		addrs = append(addrs, a)
	}
	for _, a := range o.addrs {
		if former[a.ip] == nil {
			continue
		}
		if a.listed {
			a.listed, a.removedAt = false, now
			o.log(slog.LevelInfo, "address removed", a.attr())
		}
		if a.conns+a.dialing+a.inFlight > 0 {
			addrs = append(addrs, a)
		}
	}
	o.addrs = addrs
	o.rechoose(now)
}

// drainRemoved lets go of the removed addresses that others have replaced.
func (o *Origin) drainRemoved(now time.Time) {
	gone := func(a *address) bool {
		return !a.listed && !a.eligible && now.Sub(a.removedAt) > linger && (len(o.choices) > 0 || a.conns == 0)
	}
	if !slices.ContainsFunc(o.addrs, gone) {
		return
	}
	for _, c := range slices.Clone(o.conns) {
		if gone(c.addr) {
			c.retire(exchange.AddressGone)
		}
	}
	o.addrs = slices.DeleteFunc(o.addrs, func(a *address) bool { return gone(a) && a.conns+a.dialing+a.inFlight == 0 })
}
