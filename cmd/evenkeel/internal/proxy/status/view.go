// Package status is the proxy's debug page. It keeps what has lately happened to
// the requests of each route and upstream, and says in plain words what is wrong.
package status

import (
	"time"
)

// View is the proxy at one moment.
type View struct {
	Now               time.Time
	Alerts            []string // These are sentences about the proxy itself.
	Routes, Upstreams []Part
}

// A Part is a route or an upstream.
type Part struct {
	Name, Detail string
	Traffic      Traffic
	Breaker      Breaker

	// Upstreams names those that a route depends on, its auth service included.
	Upstreams []string

	// The rest is for an upstream.
	Pending   int
	Troubles  []string // These are sentences about it as a whole.
	Addresses []Address
}

// Breaker is zero unless it is open.
type Breaker struct {
	Open             bool
	Since, NextTrial time.Time
	Why              string // It is the last failure.
}

// Address is a replica, or a name that should lead to some.
type Address struct {
	Name  string
	State string // It continues a sentence that begins with the name, or is empty.
	Why   string // It is empty unless something is wrong.

	InFlight  int
	Latency   time.Duration
	ErrorRate float64
}
