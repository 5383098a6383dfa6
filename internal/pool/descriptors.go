package pool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// descriptorShare is the half of the process's descriptors that the pool fills
// before it gives up idle conns. The program needs the rest.
var descriptorShare = sync.OnceValue(func() int64 { return descriptorLimit() / 2 })

// short reports whether descriptors are running out.
func (p *Pool) short() bool { return p.open.Load() > descriptorShare() }

// reclaimEvery keeps a shortage with nothing idle from making every dial visit
// every origin.
const reclaimEvery = 10 * time.Millisecond

func (p *Pool) reclaimIfShort() {
	if !p.short() {
		return
	}
	now, last := time.Now().UnixNano(), p.reclaimedAt.Load()
	if time.Duration(now-last).Abs() < p.stretch(reclaimEvery) || !p.reclaimedAt.CompareAndSwap(last, now) {
		return
	}
	if p.reclaim() > int(descriptorShare()/8) {
		p.reclaimedAt.Store(0) // there were plenty, so the visit paid
	}
}

// rescue lets the dials that found no descriptor share one visit to the origins.
type rescue struct {
	visits atomic.Int64
	turn   chan struct{} // holds a token for whoever uses the rest
	nextAt time.Time
	found  bool
}

// reclaimNow reports whether idle conns were closed since it was called. Visits
// take at most a fifth of a core, however many dials fail.
func (p *Pool) reclaimNow() bool {
	r := &p.rescue
	seen := r.visits.Load()
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if r.visits.Load() == seen {
		time.Sleep(time.Until(r.nextAt))
		start := time.Now()
		r.found = p.reclaim() > 0
		r.nextAt = time.Now().Add(min(4*time.Since(start), 100*time.Millisecond))
		r.visits.Add(1)
	}
	return r.found
}

// sparesDescriptors reports whether the origin's waiters are to make do with its
// busy conns for now, because the process has next to no descriptors left.
func (o *Origin) sparesDescriptors(now time.Time) bool {
	const pause = 100 * time.Millisecond
	if len(o.conns) == 0 || o.pool.open.Load() < descriptorShare()*7/4 && now.Sub(o.demand.starvedAt) >= pause {
		return false
	}
	o.later = append(o.later, o.pool.reclaimIfShort)
	o.wake(now, now.Add(pause))
	return true
}

// reclaim closes the longest idle conns of all origins, enough of them that the
// next dials need not do the same. It returns how many were idle.
func (p *Pool) reclaim() int {
	type idle struct {
		conn  *Conn
		since time.Time
	}
	var all []idle
	p.each(func(o *Origin, _ time.Time) {
		for _, c := range o.conns {
			if c.inFlight == 0 {
				all = append(all, idle{c, c.idleAt})
			}
		}
	})
	slices.SortFunc(all, func(a, b idle) int { return a.since.Compare(b.since) })
	for _, i := range all[:min(len(all), int(p.open.Load()/8)+1)] {
		o := i.conn.origin
		o.lock()
		if i.conn.inFlight == 0 {
			i.conn.close(exchange.Surplus)
		}
		o.unlock()
	}
	return len(all)
}
