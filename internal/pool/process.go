package pool

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// descriptors is what the pools of a process have in common: its file
// descriptors, and the CPU that it takes to look after them.
type descriptors struct {
	// share is how many the pools fill before they give up idle conns.
	share func() int64
	open  atomic.Int64 // This counts conns and dials.

	mu      sync.Mutex // It guards holders, and is taken after an origin's lock.
	holders map[*Origin]bool

	visits   atomic.Int64
	visiting sync.Mutex // It guards the rest, and is held across a visit to every holder.
	found    bool       // The last visit closed something.
	restTill time.Time
}

// process leaves half of the descriptors to the rest of the program.
var process = descriptors{share: sync.OnceValue(func() int64 { return descriptorLimit() / 2 }), holders: map[*Origin]bool{}}

// ReclaimDescriptors closes some of the longest idle conns of all the pools in
// the process, for a caller that found no descriptor free. It reports whether
// there were any.
func ReclaimDescriptors() bool { return process.reclaim() }

// count follows a change in what an origin has open.
func (d *descriptors) count(o *Origin, was, is int) {
	d.open.Add(int64(is - was))
	if was > 0 && is > 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if is > 0 {
		d.holders[o] = true
	} else {
		delete(d.holders, o)
	}
}

// stretch lengthens the time between routine looks, so that all of them together
// take the same CPU however many conns there are. It changes nothing below 500.
func (d *descriptors) stretch(every time.Duration) time.Duration {
	return every * time.Duration(min(1+d.open.Load()/500, 32))
}

func (d *descriptors) short() bool { return d.open.Load() > d.share() }

// nearlyOut is true from seven eighths of the limit.
func (d *descriptors) nearlyOut() bool { return d.open.Load() >= d.share()*7/4 }

// reclaimIfShort does not wait for a visit that is under way or may not begin yet.
func (d *descriptors) reclaimIfShort() {
	if !d.short() || !d.visiting.TryLock() {
		return
	}
	defer d.visiting.Unlock()
	if d.rest() == 0 {
		d.visit()
	}
}

// reclaim reports whether idle conns were closed since it was called. Callers
// that come together share one visit.
func (d *descriptors) reclaim() bool {
	seen := d.visits.Load()
	d.visiting.Lock()
	defer d.visiting.Unlock()
	if d.visits.Load() == seen {
		time.Sleep(d.rest())
		d.visit()
	}
	return d.found
}

// longestRest bounds what a fruitless visit adds to the next caller's wait.
const longestRest = 100 * time.Millisecond

func (d *descriptors) rest() time.Duration { return min(max(time.Until(d.restTill), 0), longestRest) }

// visit closes the longest idle conns, enough of them that the next dials need
// not do the same. Visits that find too few take at most a fifth of a core.
func (d *descriptors) visit() {
	type candidate struct {
		keeper
		since time.Time
	}
	start := time.Now()
	d.mu.Lock()
	holders := slices.Collect(maps.Keys(d.holders))
	d.mu.Unlock()
	var all []candidate
	for _, o := range holders {
		o.mu.Lock()
		for _, p := range o.paths {
			for n := p.conns.all.first; n != nil && p.conns.idle > 0; n = n.next {
				if c := n.value; c.state == idle {
					all = append(all, candidate{keeper{o, c}, c.since})
				}
			}
		}
		o.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b candidate) int { return a.since.Compare(b.since) })
	enough := int(d.open.Load()/8) + 1
	for _, c := range all[:min(len(all), enough)] {
		fx, p := c.lock()
		if c.conn.state == idle {
			p.close(fx, c.conn, exchange.Surplus)
		}
		c.origin.unlock()
	}
	d.found, d.restTill = len(all) > 0, time.Time{}
	if len(all) < enough {
		d.restTill = time.Now().Add(4 * time.Since(start))
	}
	d.visits.Add(1)
}
