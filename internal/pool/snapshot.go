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
}

// Snapshot is an origin at one moment.
type Snapshot struct {
	Counts
	Origin, Proxy     string
	Secure            bool
	Conns             Conns
	InFlight, Waiting int
	RTT               time.Duration
	Loss              float64
	Addresses         []Address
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
}

// Snapshots describes every origin, in no order. That of a twin has only its
// conns and addresses.
func (p *Pool) Snapshots() (all []Snapshot) {
	p.each(func(o *Origin, now time.Time) { all = append(all, o.snapshot(now)) })
	return all
}

func (o *Origin) snapshot(now time.Time) Snapshot {
	s := Snapshot{
		Origin: o.Name(), Secure: o.secure(), Conns: Conns{Dialing: len(o.dials)},
		InFlight: o.inFlight - o.demand.salvaging, Waiting: o.waiting,
	}
	if side := o.carrier(); o.home == nil {
		s.Counts, s.RTT, s.Loss, s.Decisions = o.counts, side.roundTrip(), side.mux.loss.Share(now), o.decisions(now)
	}
	if proxy := o.route.Proxy; proxy != nil {
		s.Proxy = proxy.Scheme + "://" + o.route.FirstHop()
	}
	for _, c := range o.conns {
		switch {
		case c.inFlight == 0:
			s.Conns.Idle++
		case c.salvaging:
			s.Conns.Salvaging++
		case c.retired != 0 || !c.addr.listed:
			s.Conns.Draining++
		default:
			s.Conns.Active++
		}
	}
	for _, a := range o.addrs {
		state := a.health.State.String()
		if !a.listed {
			state = "removed"
		}
		if a.ip.IsValid() {
			s.Addresses = append(s.Addresses, Address{a.ip.String(), state, a.conns, a.inFlight, a.requests, a.latency.Value()})
		}
	}
	return s
}
