package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/tune"
)

// gate rations the CPU of handshakes over all origins. When the ration is used
// up, origins take turns, one handshake at a time. It counts CPU and not dials,
// so one that hangs holds up no other.
type gate struct {
	expected atomic.Int64 // cpu.Cost, for reading without mu

	mu      sync.Mutex // guards the rest; taken after an origin's, never before
	cpu     tune.HandshakeCPU
	line    []*Origin
	running bool // a turn is scheduled
}

const (
	// gateTurn is as short as the runtime's timers are on an idle process.
	gateTurn = time.Millisecond
	// A yield that returns within spareYield found nothing else to run.
	spareYield = 50 * time.Microsecond
)

func (g *gate) cost() time.Duration {
	if cost := g.expected.Load(); cost > 0 {
		return time.Duration(cost)
	}
	return new(tune.HandshakeCPU).Cost()
}

func (g *gate) measured(cpu time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cpu.Measured(cpu)
	g.expected.Store(int64(g.cpu.Cost()))
}

// admitted reports whether the origin may start a handshake. If not, it is put
// in line, and dispatched when it may.
func (o *Origin) admitted(now time.Time) bool {
	switch d := &o.demand; {
	case !o.secure():
		return true
	case d.permits > 0:
		d.permits--
		return true
	case d.atGate:
		return false
	}
	g := &o.pool.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	cores := runtime.GOMAXPROCS(0)
	if len(g.line) == 0 {
		if g.cpu.Earn(now, cores, false); g.cpu.Take(cores) {
			return true
		}
	}
	o.demand.atGate = true
	g.line = append(g.line, o)
	if !g.running {
		g.running = true
		time.AfterFunc(gateTurn, g.turn)
	}
	return false
}

// turn serves the line as far as the ration goes, and comes again while there
// is one. A permit that finds nobody waiting any more is dropped.
func (g *gate) turn() {
	start := time.Now()
	runtime.Gosched()
	now, cores := time.Now(), runtime.GOMAXPROCS(0)
	g.mu.Lock()
	g.cpu.Earn(now, cores, now.Sub(start) < spareYield)
	for len(g.line) > 0 && g.cpu.Take(cores) {
		o := g.line[0]
		g.line[0], g.line = nil, g.line[1:]
		g.mu.Unlock()

		now := o.lock()
		o.demand.atGate, o.demand.permits = false, 1
		o.dispatch(now)
		o.demand.permits = 0
		o.unlock()
		g.mu.Lock()
	}
	if g.running = len(g.line) > 0; g.running {
		time.AfterFunc(gateTurn, g.turn)
	}
	g.mu.Unlock()
}
