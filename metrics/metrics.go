// Package metrics names the transports that its sub-packages report on: prom
// for Prometheus, otel for OpenTelemetry and debug for a web page.
//
// Each of those takes one [Source] directly. A program with several
// transports, or one that replaces a transport while it runs, puts them in a
// [Group].
//
// All three read Stats only when asked, so they add nothing to a request.
package metrics

import (
	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics/internal/tally"
)

// Source is what *evenkeel.Transport implements.
type Source interface {
	Stats() evenkeel.Stats
}

// A Group is a set of sources, each under a name that becomes a label. The
// zero value is empty and ready. Its methods may be called from any goroutine,
// and take effect on collectors and handlers that already use the group.
//
// The first 250 sources that are seen in use get series of their own. The rest are
// summed under the name "(other)".
type Group tally.Group

// Set puts s under name. If s replaces another source, the name's counters go
// on from that source's values at this moment. Setting the source that a name
// already has changes nothing.
func (g *Group) Set(name string, s Source) { (*tally.Group)(g).Set(name, s) }

// Delete removes name and ends its series.
func (g *Group) Delete(name string) { (*tally.Group)(g).Delete(name) }
