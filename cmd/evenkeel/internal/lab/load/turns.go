package load

import (
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

// A Turn is one counted stretch of a closed loop that takes turns.
type Turn struct {
	// It lasted From, since the run's start, To its last reply.
	From, To time.Duration
	// Good counts its good replies.
	Good int
	// CPU is what the caller used since its last turn ended, so that work which
	// is put off until the turn is over is paid for too.
	CPU time.Duration
}

// A turnGiver is the pipe to the parent. A turn starts when a value comes, and
// one goes back at its end.
type turnGiver interface {
	Receive(any) error
	Send(any) error
}

// Turns is how many turns warm up, and how many are then counted.
func (p *Plan) Turns() (warmup, counted int) {
	return int(p.Warmup / p.Turn), max(1, int(p.Duration/p.Turn))
}

// inTurns is a closed loop that sends only when the parent gives it a turn. No
// request is in flight between turns.
func (r *run) inTurns(m *meter) (turns []Turn, err error) {
	var (
		next     atomic.Int64
		inFlight sync.WaitGroup
		ends     = make(chan time.Duration, r.Workers)
	)
	// The workers last until this is closed, so that no turn pays for new stacks.
	defer close(ends)
	for range r.Workers {
		go func() {
			call := r.newCall()
			for end := range ends {
				// Each sends at least once, however late the machine runs it.
				for now, first := time.Since(r.start), true; first || now < end; now, first = time.Since(r.start), false {
					r.send(call, int(next.Add(1)-1), now)
				}
				inFlight.Done()
			}
		}()
	}

	warmup, counted := r.Turns()
	var cpuSoFar time.Duration
	var goodSoFar int
	for n := range warmup + counted {
		if n == warmup {
			r.count(true)
			m.begin()
			cpuSoFar = child.OwnCPU()
		}
		if err := r.parent.Receive(new(bool)); err != nil {
			return nil, err
		}
		from := time.Since(r.start)
		inFlight.Add(r.Workers)
		for range r.Workers {
			ends <- from + r.Turn
		}
		inFlight.Wait()
		if n >= warmup {
			cpu, good := child.OwnCPU(), r.outcome.Counts[InTime] // The workers are at rest, so no lock is needed.
			turns = append(turns, Turn{from, time.Since(r.start), good - goodSoFar, cpu - cpuSoFar})
			cpuSoFar, goodSoFar = cpu, good
		}
		if len(turns) == counted {
			m.end()
		}
		if err := r.parent.Send(true); err != nil {
			return nil, err
		}
	}
	// Summing up waits, so that it disturbs nobody's last turn.
	return turns, r.parent.Receive(new(bool))
}
