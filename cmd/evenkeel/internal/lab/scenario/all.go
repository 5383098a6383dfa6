// Package scenario holds the lab's built-in scenarios, a family to a file.
package scenario

import (
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

// Scenarios share these definitions.
const (
	// inTime is the deadline of the scenarios that count replies in time.
	inTime = 30 * time.Millisecond
	// warmup is not counted.
	warmup = time.Second
	// longDeadline is a deadline that only a failure reaches.
	longDeadline = 10 * time.Second
)

// All returns the scenarios in the order in which they are listed. The first
// runs when none is named.
func All() []lab.Scenario {
	return []lab.Scenario{
		storm(),
		stormHang(),
		stormH2(),
		overload(),
		recovery(),
		cost(),
		costClient(),
		costPost(),
		costH2(),
		costH3(),
		churn(),
		cold(),
		loss(),
		lossH3(),
		clean(),
		upload(),
		uploadStream(),
		uploadH3(),
		download(),
		downloadH3(),
		failover(),
		failoverH2(),
		slowReplica(),
		slowReplicaH2(),
		admission(),
		deadlines(),
		chain(),
		chainBusy(),
		chainDeadline(),
		gateway(),
		scaling(),
		locks(),
		soakScenario(),
	}
}

// ofEvenkeel returns one of Evenkeel's figures.
func ofEvenkeel(r *lab.Result, f lab.Figure) float64 { return r.Get(lab.Evenkeel.Name, f) }
