// Package metricstest provides sources for the tests of the exporters.
package metricstest

import (
	"fmt"
	"time"

	"evenkeel.example/evenkeel"
)

// Source reports whatever Origins holds.
type Source struct{ Origins []evenkeel.OriginStats }

// Of returns a source with the given origins.
func Of(origins ...evenkeel.OriginStats) *Source { return &Source{origins} }

// Stats implements metrics.Source.
func (s *Source) Stats() evenkeel.Stats { return evenkeel.Stats{Origins: s.Origins} }

// Func makes a source of a function.
type Func func() evenkeel.Stats

// Stats implements metrics.Source.
func (f Func) Stats() evenkeel.Stats { return f() }

// Many returns n origins, numbered from first, each with one request and one
// idle connection.
func Many(first, n int) []evenkeel.OriginStats {
	all := make([]evenkeel.OriginStats, n)
	for i := range all {
		all[i] = evenkeel.OriginStats{
			Origin:   fmt.Sprintf("https://host%d.example:443", first+i),
			Requests: 1, Conns: evenkeel.ConnStats{Idle: 1}, RTT: time.Millisecond,
		}
	}
	return all
}

// Full returns an origin in which no two figures are equal, so that a metric
// that reads the wrong field shows.
func Full() evenkeel.OriginStats {
	return evenkeel.OriginStats{
		Origin: "https://api.example:443", Proxy: "http://egress.example:3128",
		Conns:    evenkeel.ConnStats{Dialing: 3, Idle: 4, Active: 5, Salvaging: 6, Draining: 7},
		InFlight: 8, Waiting: 9,
		Requests: 100, Queued: 101, QueueTime: 1500 * time.Millisecond,
		Dials: 102, DialErrors: 103, FullHandshakes: 104, ResumedHandshakes: 105,
		Closes:   map[string]uint64{"peer_closed": 106, "max_age": 107},
		Salvages: 108, SalvagesFailed: 109, Retries: 110, RetriesDenied: 111,
		Hedges: 112, HedgesWon: 113, Ejections: 114, Nudges: 115, WindowStalls: 116, Shed: 117,
		Replies: map[string]uint64{"2xx": 118, "5xx": 119}, Failures: map[evenkeel.Cause]uint64{evenkeel.CauseReset: 120},
		TimeToHead: evenkeel.Histogram{
			Count: 237, Sum: 12500 * time.Millisecond,
			Buckets: []evenkeel.Bucket{{UpTo: 2500 * time.Microsecond, Count: 121}, {UpTo: time.Second, Count: 122}},
		},
		RTT: 20 * time.Millisecond, Loss: 0.03,
		Addresses: []evenkeel.AddressStats{
			{Addr: "192.0.2.1:443", State: "healthy"},
			{Addr: "192.0.2.2:443", State: "healthy"},
			{Addr: "192.0.2.3:443", State: "ejected", ErrorRate: 0.75},
		},
	}
}
