package admit

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"
)

const (
	// handshakeBudget is how long the handshakes of one lap should take. It leaves
	// the other half of target to requests.
	handshakeBudget = target / 2

	// minTurns is how many handshakes may begin in a lap however long it is. Two
	// with RSA-2048 take about handshakeBudget.
	minTurns = 2

	// turnsExpiry is how long a number of turns is trusted after the last lap.
	turnsExpiry = time.Second

	// newestFirstAfter is the wait after which the newest handshakes go first:
	// their clients are the likeliest to be still there.
	newestFirstAfter = 500 * time.Millisecond

	// handshakePatience bounds the wait, and so the descriptors that waiters
	// hold. It is the handshake timeout of http.DefaultTransport.
	handshakePatience = 10 * time.Second
)

var errHandshakeRefused = errors.New("admit: server overloaded: no CPU for this TLS handshake within " + handshakePatience.String())

// PaceHandshakes returns a copy of a server's TLS configuration whose handshakes
// take turns with the rest of the process: after every few of them, all other
// work that is ready runs. With nothing else to do, they run at full speed.
//
// A handshake waits after its ClientHello has been read and before any
// cryptography, and holds nothing afterwards, so a client that stalls delays no
// other. One that has waited for ten seconds fails.
//
// The copy's GetConfigForClient does the pacing and then calls config's, if it
// has one; do not replace it. A nil config stands for an empty one.
func PaceHandshakes(config *tls.Config) *tls.Config {
	return newPacer(thisProcess()).configure(config)
}

// A pacer lets as many handshakes begin in each lap of the marker as keep the
// laps short.
type pacer struct {
	process

	mu        sync.Mutex // guards the rest
	stopwatch stopwatch
	watching  bool      // watch is running
	turns     int       // handshakes that may begin in this lap
	used      int       // those that have; equal to turns if there are waiters
	waiters   list.List // of *waiter, oldest first
}

func newPacer(p process) *pacer {
	return &pacer{process: p, stopwatch: stopwatch{activity: p.activity, cpu: p.cpu}}
}

type waiter struct {
	since time.Time
	turn  chan struct{}
}

func (p *pacer) configure(config *tls.Config) *tls.Config {
	paced := config.Clone()
	if paced == nil {
		paced = new(tls.Config)
	}
	next := paced.GetConfigForClient
	paced.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if err := p.wait(hello.Context()); err != nil {
			return nil, err
		}
		p.activity.handshakeStarts(time.Now())
		if next == nil {
			return nil, nil
		}
		return next(hello)
	}
	return paced
}

// wait returns nil when it is the caller's turn.
func (p *pacer) wait(ctx context.Context) error {
	p.mu.Lock()
	now := time.Now()
	if !p.watching {
		if now.Sub(p.stopwatch.start) > turnsExpiry {
			p.turns = minTurns
		}
		p.stopwatch.restart(now)
		p.watching = true
		go p.watch()
	}
	p.activity.mark(now)
	if p.used < p.turns {
		p.used++
		p.mu.Unlock()
		return nil
	}
	w := &waiter{since: now, turn: make(chan struct{})}
	element := p.waiters.PushBack(w)
	p.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, handshakePatience, errHandshakeRefused)
	defer cancel()
	select {
	case <-w.turn:
		return nil
	case <-ctx.Done():
		p.mu.Lock()
		p.waiters.Remove(element) // This does nothing if its turn has just come.
		p.mu.Unlock()
		return context.Cause(ctx)
	}
}

// watch hands out turns after each lap, and ends when nobody waits for one.
func (p *pacer) watch() {
	for again := true; again; {
		p.lap()

		p.mu.Lock()
		now := time.Now()
		p.turns = nextTurns(p.turns, p.used, p.stopwatch.lap(now))
		again = p.waiters.Len() > 0
		p.watching = again
		for p.used = 0; p.used < p.turns && p.waiters.Len() > 0; p.used++ {
			next := p.waiters.Front()
			if now.Sub(next.Value.(*waiter).since) > newestFirstAfter {
				next = p.waiters.Back()
			}
			close(p.waiters.Remove(next).(*waiter).turn)
		}
		p.mu.Unlock()
	}
}

// nextTurns is how many handshakes fit in the next lap, given how many began in
// the last. A lap may end before the handshakes that began in it, so a short one
// earns no more than twice the turns that it used.
func nextTurns(turns, used int, lap lapTime) int {
	fit := time.Duration(used) * (handshakeBudget + lap.allowance) / max(lap.own, time.Microsecond)
	return max(minTurns, int(min(fit, time.Duration(max(turns, 2*used)))))
}
