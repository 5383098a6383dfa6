package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// Counts are an origin's events so far. The root package's OriginStats says
// what each means.
type Counts struct {
	Requests, Queued, Shed            uint64
	QueueTime                         time.Duration
	Dials, DialErrors                 uint64
	FullHandshakes, ResumedHandshakes uint64
	Closes                            [exchange.Reasons]uint64
	Salvages, SalvagesFailed          uint64
	Retries, RetriesDenied            uint64
	Hedges, HedgesWon                 uint64
	Ejections, Nudges, WindowStalls   uint64

	Replies [len(StatusClasses)]uint64
	// Heads counts replies by the first of HeadBounds that their time was within,
	// and last those that were within none. HeadTime sums the times.
	Heads    [len(HeadBounds) + 1]uint64
	HeadTime time.Duration
}

// StatusClasses name the elements of Counts.Replies.
var StatusClasses = [...]string{"other", "1xx", "2xx", "3xx", "4xx", "5xx"}

// HeadBounds reach from a call within one rack to a long poll.
var HeadBounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

func (c *Counts) replied(status int, took time.Duration) {
	class := status / 100
	if class < 0 || class >= len(c.Replies) {
		class = 0
	}
	c.Replies[class]++
	bucket := 0
	for bucket < len(HeadBounds) && took > HeadBounds[bucket] {
		bucket++
	}
	c.Heads[bucket]++
	c.HeadTime += took
}

// Snapshot is an origin at one moment.
type Snapshot struct {
	Counts
	Failures          [exchange.Causes]uint64
	Config            *Config
	Origin, Proxy     string
	Secure            bool
	Conns             Conns
	InFlight, Waiting int
	RTT               time.Duration
	Loss              float64
	Addresses         []Address
	Trouble           string // It is that of the only address, if the pool does not resolve the name.
	Decisions         []Decision
}

// Conns counts conns by state.
type Conns struct{ Dialing, Idle, Active, Salvaging, Draining int }

// Address is an address at one moment.
type Address struct {
	Addr, State     string
	Conns, InFlight int
	Requests        uint64
	Latency         time.Duration
	ErrorRate       float64
	Trouble         string
}

// Snapshots describes every path of every origin, in no order. That of a QUIC
// path has only its conns and addresses.
func (p *Pool) Snapshots() (all []Snapshot) {
	for _, o := range p.all() {
		fx := o.lock()
		first := len(all)
		for _, path := range o.paths {
			all = append(all, path.snapshot(fx))
		}
		s, carrier := &all[first], o.pathOf(o.alt != nil && o.alt.carrying)
		s.Counts, s.Decisions, s.Waiting = fx.counts, fx.decisions(), o.waiters.queue.len
		s.RTT, s.Loss = carrier.roundTrip(), carrier.mux.loss.Share(fx.now)
		o.mu.Unlock()
		for cause := range s.Failures {
			s.Failures[cause] = o.failures[cause].Load()
		}
		s.Requests += s.Failures[exchange.CauseTooManyPending] // These never asked for a conn.
	}
	return all
}

func (p *path) snapshot(fx *effects) Snapshot {
	s := Snapshot{Config: p.config, Origin: fx.origin, Secure: p.secure(), Conns: Conns{Dialing: p.dials.len()}, InFlight: p.conns.inFlight - p.conns.salvages.len}
	if proxy := p.order.Proxy; proxy != nil {
		s.Proxy = proxy.Scheme + "://" + p.order.FirstHop()
	}
	for n := p.conns.all.first; n != nil; n = n.next {
		switch c := n.value; {
		case c.state == salvaging:
			s.Conns.Salvaging++
		case c.state != busy:
			s.Conns.Idle++
		case c.retireReason != 0 || !c.addr.listed:
			s.Conns.Draining++
		default:
			s.Conns.Active++
		}
	}
	for _, a := range p.addrs.all {
		state := a.state.String()
		if !a.listed {
			state = "removed"
		}
		if a.ip.IsValid() {
			s.Addresses = append(s.Addresses, Address{a.ip.String(), state, a.conns.total, a.conns.inFlight, a.requests, a.health.Latency(), a.errorRate.Value(fx.now), p.addrs.trouble(a, fx.now)})
		} else {
			s.Trouble = p.addrs.trouble(a, fx.now)
		}
	}
	return s
}
