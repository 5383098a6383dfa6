package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"runtime"
	"sort"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

// tickEvery is fine enough to plot, and costs the server nothing to speak of.
const tickEvery = 50 * time.Millisecond

// A Log is what a server saw during a run.
type Log struct {
	// Ticks are in order of time. There are at least two.
	Ticks []Tick
	// Cores is how many the server had.
	Cores int
	// Stats come from [Site.Stats].
	Stats *evenkeel.Stats
	// Times come from [Site.Times], and mean what the tier says.
	Times []time.Duration
}

// A Tick is the server's counts at one moment. All but Open only grow.
type Tick struct {
	At, CPU time.Duration
	// Open and Accepted count connections.
	Open, Accepted int64
	// Full and Resumed count TLS handshakes.
	Full, Resumed int64
	// Requests counts arrivals at each site.
	Requests []int64
	// OnHTTP3 counts those of them that came by HTTP/3.
	OnHTTP3 int64
	// Repeats counts numbered requests that had arrived before, and BodyBytes
	// the bytes of request bodies. Only [Origin] counts these.
	Repeats, BodyBytes int64
}

// TotalRequests sums Requests.
func (t Tick) TotalRequests() (n int64) {
	for _, r := range t.Requests {
		n += r
	}
	return n
}

// At returns the last tick that is not after t, or else the first.
func (l *Log) At(t time.Duration) Tick {
	after := sort.Search(len(l.Ticks), func(i int) bool { return l.Ticks[i].At > t })
	return l.Ticks[max(0, after-1)]
}

// Last returns the final counts.
func (l *Log) Last() Tick { return l.Ticks[len(l.Ticks)-1] }

// Between returns how much each count grew from one time to another. Its At is
// the time between the two ticks used, and its Open is the later one's.
func (l *Log) Between(from, to time.Duration) Tick {
	a, b := l.At(from), l.At(to)
	d := Tick{
		At: b.At - a.At, CPU: b.CPU - a.CPU,
		Open: b.Open, Accepted: b.Accepted - a.Accepted,
		Full: b.Full - a.Full, Resumed: b.Resumed - a.Resumed,
		Repeats: b.Repeats - a.Repeats, BodyBytes: b.BodyBytes - a.BodyBytes,
		OnHTTP3: b.OnHTTP3 - a.OnHTTP3,
	}
	for i := range b.Requests {
		d.Requests = append(d.Requests, b.Requests[i]-a.Requests[i])
	}
	return d
}

// Busy is the share of its cores that the server used between two times.
func (l *Log) Busy(from, to time.Duration) float64 {
	d := l.Between(from, to)
	if d.At <= 0 {
		return 0
	}
	return d.CPU.Seconds() / d.At.Seconds() / float64(l.Cores)
}

// counters are shared by the sites of one process.
type counters struct {
	run                                                        atomic.Pointer[schedule]
	open, accepted, full, resumed, repeats, bodyBytes, onHTTP3 atomic.Int64
}

func (c *counters) countConn(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.accepted.Add(1)
		c.open.Add(1)
	case http.StateClosed, http.StateHijacked:
		c.open.Add(-1)
	}
}

func (c *counters) countHandshake(state tls.ConnectionState) error {
	if state.DidResume {
		c.resumed.Add(1)
	} else {
		c.full.Add(1)
	}
	return nil
}

func (c *counters) tick(sites []*Site) Tick {
	t := Tick{
		At: sites[0].Elapsed(), CPU: child.OwnCPU(),
		Open: c.open.Load(), Accepted: c.accepted.Load(),
		Full: c.full.Load(), Resumed: c.resumed.Load(),
		Repeats: c.repeats.Load(), BodyBytes: c.bodyBytes.Load(),
		OnHTTP3: c.onHTTP3.Load(),
	}
	for _, s := range sites {
		t.Requests = append(t.Requests, s.requests.Load())
	}
	return t
}

// keepLog takes ticks until finish is called.
func (c *counters) keepLog(sites []*Site) (finish func() *Log) {
	log := &Log{Cores: runtime.GOMAXPROCS(0), Ticks: []Tick{c.tick(sites)}}
	stop := make(chan struct{})
	go func() {
		ticks := time.Tick(tickEvery)
		for {
			select {
			case <-ticks:
				log.Ticks = append(log.Ticks, c.tick(sites))
			case <-stop:
				return
			}
		}
	}()
	return func() *Log {
		stop <- struct{}{}
		log.Ticks = append(log.Ticks, c.tick(sites))
		if stats := sites[0].Stats; stats != nil {
			log.Stats = new(stats())
		}
		if times := sites[0].Times; times != nil {
			log.Times = times()
		}
		return log
	}
}
