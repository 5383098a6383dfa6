package soak

import (
	"context"
	"crypto/tls"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

const replicasEach = 3

var fleetRole = child.NewRole("soak's servers", runFleet)

// audit is the servers' side of the result.
type audit struct {
	Repeated, Wrong, Misreported Faults
	Injected                     int64
}

// runFleet serves, and injects faults until it is sent the ids that the
// caller was told had not been processed.
func runFleet(parent *child.Pipe) error {
	var plan Plan
	if err := parent.Receive(&plan); err != nil {
		return err
	}
	cert, err := tls.X509KeyPair(plan.Identity.Certificate, plan.Identity.Key)
	if err != nil {
		return err
	}
	received, fleet := new(ledger), map[string][]*replica{}
	for _, o := range origins {
		for range replicasEach {
			r := &replica{origin: o, seed: plan.Seed, ledger: received, cert: cert, conns: map[*conn]struct{}{}}
			if err := r.listen(); err != nil {
				return err
			}
			r.listed.Store(true)
			r.start()
			go r.accept()
			fleet[o.name] = append(fleet[o.name], r)
		}
	}
	directory, err := serveDirectory(fleet)
	if err != nil {
		return err
	}

	ctx, stopFaults := context.WithCancel(context.Background())
	defer stopFaults()
	var injecting sync.WaitGroup
	var injected atomic.Int64
	for i, o := range origins {
		injecting.Go(func() {
			random := rand.New(rand.NewPCG(plan.Seed, uint64(i)))
			for pause(ctx, random, plan.FaultInterval) {
				injectFault(ctx, random, fleet[o.name], plan.FaultInterval)
				injected.Add(1)
			}
		})
	}
	if err := parent.Send(directory); err != nil {
		return err
	}
	var unprocessed []uint64
	if err := parent.Receive(&unprocessed); err != nil {
		return err
	}
	stopFaults()
	injecting.Wait()

	var misreported faults
	received.mu.Lock()
	for _, id := range unprocessed {
		if received.has(id) {
			misreported.add("request %d reached a handler, but its record says that it was not processed", id)
		}
	}
	received.mu.Unlock()
	if err := parent.Send(audit{received.repeated.sum(), received.wrong.sum(), misreported.sum(), injected.Load()}); err != nil {
		return err
	}
	return parent.Receive(new(bool)) // The servers keep serving until the parent ends this process.
}

// pause waits for between 0.5 and 1.5 times mean, and reports whether ctx lasted.
func pause(ctx context.Context, random *rand.Rand, mean time.Duration) bool {
	select {
	case <-time.After(mean/2 + time.Duration(random.Int64N(int64(mean)))):
		return true
	case <-ctx.Done():
		return false
	}
}

// injectFault applies one fault to an origin's replicas, and undoes it after a while.
// A fault-free origin only has its addresses changed.
func injectFault(ctx context.Context, random *rand.Rand, replicas []*replica, interval time.Duration) {
	const move, crash, restart, blackhole, reset, kinds = 0, 1, 2, 3, 4, 5
	kind, hit := random.IntN(kinds), replicas
	if random.IntN(8) > 0 { // Otherwise every replica is hit, and a move empties the name.
		hit = replicas[random.IntN(len(replicas)):]
		hit = hit[:min(len(hit), 1+random.IntN(len(replicas)-1))]
	}
	if replicas[0].origin.faultFree {
		kind, hit = move, hit[:min(len(hit), len(replicas)-1)]
	}
	for _, r := range hit {
		switch kind {
		case move:
			r.listed.Store(false)
			defer r.listed.Store(true)
		case crash:
			r.stop(0)
			defer r.start()
		case restart:
			r.stop(interval / 4)
			defer r.start()
		case blackhole:
			r.silent.Store(true)
			defer r.silent.Store(false)
		case reset:
			r.resetConns()
		}
	}
	if kind == move {
		interval *= 4 // This is long enough for some addresses to be drained.
	}
	pause(ctx, random, interval/2)
}
