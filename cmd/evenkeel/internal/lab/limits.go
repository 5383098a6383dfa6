package lab

import (
	"fmt"
	"slices"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

const (
	// fullCore is the use at which a core has a queue.
	fullCore = 0.9
	// heavyGenerator leaves the contender less than half of the caller's core.
	heavyGenerator = 0.5
	// stalledShare of the run is enough to move a target of 98%.
	stalledShare = 0.01
	// stormOfDials, a second, takes a tenth of a core or more in handshakes.
	stormOfDials = 100
	// lateLink is the share of late packets that could move a p99.
	lateLink = 0.05
)

// findLimits says when the generator, the server or the link, and not the
// contender, set the figures.
func (t *Trial) findLimits(s *Stage) {
	o := t.Outcome
	limit := func(format string, share float64) {
		t.Limits = append(t.Limits, fmt.Sprintf(format, Share.Format(share)))
	}
	if o.GeneratorBusy > heavyGenerator {
		limit("the load generator was the limit: at this rate it alone needs %s of the caller's CPU", o.GeneratorBusy)
	}
	if share := o.Stalled.Seconds() / (o.To - o.From).Seconds(); share > stalledShare {
		limit("the load generator was the limit: other work on this machine kept it off the CPU for %s of the counted time", share)
	}
	if s.Link != nil {
		a, b := s.Link.A, s.Link.B
		if share := float64(a.Late.Load()+b.Late.Load()) / float64(a.Sent.Load()+b.Sent.Load()); share > lateLink {
			limit("the emulated link was the limit: it delivered %s of the packets late", share)
		}
	}
	if len(t.Logs) == 0 || t.Plan.Waves > 0 || s.ServerIsSubject {
		return
	}

	log := t.Logs[0]
	busy, where := t.serverBusy(), "the server was the limit: it used %s of its CPU"
	if slices.Equal(s.Caller.Cores, s.Server.Cores) {
		busy, where = min(1, busy+o.Busy()), "the caller and the server were the limit: they used %s of the CPU that they share"
	}
	counted := log.Between(o.From, o.To)
	dials := float64(counted.Accepted) / counted.At.Seconds()
	switch {
	case busy < fullCore:
	case dials > stormOfDials && counted.Full+counted.Resumed > 0:
		t.Notes = append(t.Notes, fmt.Sprintf("its %s new connections a second helped to fill the server's CPU", grouped(dials)))
	case t.Plan.Workers > 0:
		t.Notes = append(t.Notes, "the server's CPU set the rate, so compare the cost of a request, not the rate")
	case o.Counts.Share(load.InTime) < 1:
		limit(where, busy)
	}
}
