package evenkeel

import (
	"cmp"
	"slices"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/pool"
)

// Stats returns a snapshot of every origin that the transport remembers.
func (t *Transport) Stats() Stats {
	c := t.core.Load()
	if c == nil {
		return Stats{Origins: []OriginStats{}}
	}
	snapshots := c.pool.Snapshots()
	// The pool keeps apart what differs in proxy credentials or in allowed
	// protocols, and QUIC from TCP. Of those, the busiest under the present settings
	// comes first and gives the decisions.
	outdated := func(s *pool.Snapshot) int {
		if s.Config != c.config {
			return 1
		}
		return 0
	}
	slices.SortFunc(snapshots, func(a, b pool.Snapshot) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.Proxy, b.Proxy), outdated(&a)-outdated(&b),
			cmp.Compare(b.Requests, a.Requests), cmp.Compare(len(b.Decisions), len(a.Decisions)))
	})
	origins := make([]OriginStats, 0, len(snapshots))
	noResumption := c.dialer.WhyNoResumption()
	for i := range snapshots {
		s := &snapshots[i]
		if i == 0 || s.Origin != snapshots[i-1].Origin || s.Proxy != snapshots[i-1].Proxy {
			origins = append(origins, describe(s, noResumption))
		}
		origins[len(origins)-1].add(s)
	}
	return Stats{Origins: origins}
}

func describe(s *pool.Snapshot, noResumption string) OriginStats {
	o := OriginStats{
		Origin: s.Origin, Proxy: s.Proxy, RTT: s.RTT, Loss: s.Loss,
		Closes: map[string]uint64{}, Addresses: []AddressStats{}, Decisions: []Decision{},
		Replies: map[string]uint64{}, Failures: map[Cause]uint64{},
	}
	for _, bound := range pool.HeadBounds {
		o.TimeToHead.Buckets = append(o.TimeToHead.Buckets, Bucket{UpTo: bound})
	}
	for _, d := range s.Decisions {
		o.Decisions = append(o.Decisions, Decision(d))
	}
	if s.Secure && noResumption != "" {
		o.Decisions = append(o.Decisions, Decision{Topic: "resumption", Choice: "off", Reason: noResumption})
	}
	return o
}

func (o *OriginStats) add(s *pool.Snapshot) {
	o.Conns.Dialing += s.Conns.Dialing
	o.Conns.Idle += s.Conns.Idle
	o.Conns.Active += s.Conns.Active
	o.Conns.Salvaging += s.Conns.Salvaging
	o.Conns.Draining += s.Conns.Draining
	o.InFlight += s.InFlight
	o.Waiting += s.Waiting
	o.Requests += s.Requests
	o.Queued += s.Queued
	o.Shed += s.Shed
	o.QueueTime += s.QueueTime
	o.Dials += s.Dials
	o.DialErrors += s.DialErrors
	o.FullHandshakes += s.FullHandshakes
	o.ResumedHandshakes += s.ResumedHandshakes
	o.Salvages += s.Salvages
	o.SalvagesFailed += s.SalvagesFailed
	o.Retries += s.Retries
	o.RetriesDenied += s.RetriesDenied
	o.Hedges += s.Hedges
	o.HedgesWon += s.HedgesWon
	o.Ejections += s.Ejections
	o.Nudges += s.Nudges
	o.WindowStalls += s.WindowStalls
	for reason, n := range s.Closes {
		if n > 0 {
			o.Closes[exchange.Reason(reason).String()] += n
		}
	}
	o.addOutcomes(s)
	o.Trouble = cmp.Or(o.Trouble, s.Trouble)
	known := o.Addresses
	for _, a := range s.Addresses {
		i := slices.IndexFunc(known, func(b AddressStats) bool { return b.Addr == a.Addr })
		if i < 0 {
			o.Addresses = append(o.Addresses, AddressStats(a))
			continue
		}
		o.Addresses[i].Conns += a.Conns
		o.Addresses[i].InFlight += a.InFlight
		o.Addresses[i].Requests += a.Requests
		o.Addresses[i].ErrorRate = max(o.Addresses[i].ErrorRate, a.ErrorRate)
		o.Addresses[i].Trouble = cmp.Or(o.Addresses[i].Trouble, a.Trouble)
	}
}

func (o *OriginStats) addOutcomes(c *pool.Snapshot) {
	for class, n := range c.Replies {
		if n > 0 {
			o.Replies[pool.StatusClasses[class]] += n
		}
	}
	for cause, n := range c.Failures {
		if n > 0 {
			o.Failures[Cause(exchange.Cause(cause).String())] += n
		}
	}
	var within uint64
	for i := range o.TimeToHead.Buckets {
		within += c.Heads[i]
		o.TimeToHead.Buckets[i].Count += within
	}
	o.TimeToHead.Count += within + c.Heads[len(pool.HeadBounds)]
	o.TimeToHead.Sum += c.HeadTime
}
