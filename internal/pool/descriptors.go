package pool

import (
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// descriptorShare is the half of the process's descriptors that the pool fills
// before it gives up idle conns. The program needs the rest.
var descriptorShare = sync.OnceValue(func() int64 { return descriptorLimit() / 2 })

// short reports whether descriptors are running out.
func (p *Pool) short() bool { return p.open.Load() > descriptorShare() }

// reclaim closes the longest idle conns of all origins, enough of them that the
// next dials need not do the same. It reports whether there were any.
func (p *Pool) reclaim() bool {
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
	return len(all) > 0
}
