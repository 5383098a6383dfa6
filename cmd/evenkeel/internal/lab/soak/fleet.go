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
	Repeated, Wrong, Denied Faults
	Upsets                  int64
}

// runFleet serves, and upsets the servers until it is sent the ids that the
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
	book, fleet := new(ledger), map[string][]*replica{}
	for _, o := range origins {
		for range replicasEach {
			r := &replica{origin: o, seed: plan.Seed, ledger: book, cert: cert, conns: map[*conn]struct{}{}}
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

	ctx, calm := context.WithCancel(context.Background())
	defer calm()
	var upsetting sync.WaitGroup
	var upsets atomic.Int64
	for i, o := range origins {
		upsetting.Go(func() {
			random := rand.New(rand.NewPCG(plan.Seed, uint64(i)))
			for pause(ctx, random, plan.Lull) {
				upset(ctx, random, fleet[o.name], plan.Lull)
				upsets.Add(1)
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
	calm()
	upsetting.Wait()

	var denied faults
	book.mu.Lock()
	for _, id := range unprocessed {
		if book.has(id) {
			denied.add("request %d reached a handler, but its record says that it was not processed", id)
		}
	}
	book.mu.Unlock()
	if err := parent.Send(audit{book.repeated.sum(), book.wrong.sum(), denied.sum(), upsets.Load()}); err != nil {
		return err
	}
	return parent.Receive(new(bool)) // The servers keep serving until the parent ends this process.
}

// pause waits for half of about to one and a half, and reports whether ctx lasted.
func pause(ctx context.Context, random *rand.Rand, about time.Duration) bool {
	select {
	case <-time.After(about/2 + time.Duration(random.Int64N(int64(about)))):
		return true
	case <-ctx.Done():
		return false
	}
}

// upset does one thing to an origin's replicas, and undoes it after a while.
// A calm origin only has its addresses changed.
func upset(ctx context.Context, random *rand.Rand, replicas []*replica, lull time.Duration) {
	const move, crash, restart, blackhole, reset, kinds = 0, 1, 2, 3, 4, 5
	kind, hit := random.IntN(kinds), replicas
	if random.IntN(8) > 0 { // Otherwise every replica is hit, and a move empties the name.
		hit = replicas[random.IntN(len(replicas)):]
		hit = hit[:min(len(hit), 1+random.IntN(len(replicas)-1))]
	}
	if replicas[0].origin.calm {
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
			r.stop(lull / 4)
			defer r.start()
		case blackhole:
			r.silent.Store(true)
			defer r.silent.Store(false)
		case reset:
			r.resetConns()
		}
	}
	if kind == move {
		lull *= 4 // This is long enough for some addresses to be drained.
	}
	pause(ctx, random, lull/2)
}
