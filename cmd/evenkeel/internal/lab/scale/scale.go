// Package scale measures what a request costs as origins and requests in flight
// grow many. Its caller spreads a closed loop over names that all lead to one
// server, in cleartext HTTP/1.1, where the pool's own work shows most.
package scale

import (
	"context"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// A Plan is one point of the measurement. Where there are origins enough, no two
// callers have one in common.
type Plan struct {
	Client           load.Client
	Server           netip.AddrPort
	Origins, Callers int
	// Ramp is the time over which callers start. Counting begins when every
	// origin has answered, and lasts for Duration.
	Ramp, Duration time.Duration
	// Threads, if not zero, sets GOMAXPROCS and has waits for locks profiled.
	Threads int
	// Profile, if set, is a file for that profile, or else for the CPU's.
	Profile string
}

// An Outcome covers the counted time.
type Outcome struct {
	Requests int64
	CPU      time.Duration
	// Before is the process without a conn, and Idle is with all of them idle.
	Before, Idle child.Resources
	// LockWaits counts the times that a request kept a goroutine waiting for a
	// mutex, by the function that held it.
	LockWaits map[string]int64
}

// Run carries out the plan in a child. Any request that fails is an error.
func Run(ctx context.Context, at child.Place, plan Plan) (*Outcome, error) {
	caller, err := callerRole.Start(ctx, at)
	if err != nil {
		return nil, err
	}
	defer caller.Stop()
	if err := caller.Send(plan); err != nil {
		return nil, err
	}
	outcome := new(Outcome)
	return outcome, caller.Receive(outcome)
}
