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
	// handshakesPerLap is for each processor. Two RSA-2048 handshakes add about
	// 2.5 ms to a lap, which is within target.
	handshakesPerLap = 2

	// stale is the wait after which the newest handshakes go first: their
	// clients are the likeliest to be still there.
	stale = 500 * time.Millisecond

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
	return (&pacer{lap: new(marker).lap}).configure(config)
}

// A pacer lets a fixed number of handshakes begin in each lap of the marker.
type pacer struct {
	lap func()

	mu      sync.Mutex // guards the rest
	running bool       // watch is running
	turns   int        // left in this lap; 0 if there are waiters
	waiters list.List  // of *waiter, oldest first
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
		if err := p.wait(hello.Context()); err != nil || next == nil {
			return nil, err
		}
		return next(hello)
	}
	return paced
}

// wait returns nil when it is the caller's turn.
func (p *pacer) wait(ctx context.Context) error {
	p.mu.Lock()
	if !p.running {
		p.running, p.turns = true, turnsPerLap()
		go p.watch()
	}
	if p.turns > 0 {
		p.turns--
		p.mu.Unlock()
		return nil
	}
	w := &waiter{since: time.Now(), turn: make(chan struct{})}
	element := p.waiters.PushBack(w)
	p.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, handshakePatience, errHandshakeRefused)
	defer cancel()
	select {
	case <-w.turn:
		return nil
	case <-ctx.Done():
		p.mu.Lock()
		p.waiters.Remove(element) // does nothing if its turn has just come
		p.mu.Unlock()
		return context.Cause(ctx)
	}
}

// watch hands out turns after each lap, and ends when nobody waits for one.
func (p *pacer) watch() {
	for again := true; again; {
		p.lap()

		p.mu.Lock()
		again = p.waiters.Len() > 0
		p.running = again
		for p.turns = turnsPerLap(); p.turns > 0 && p.waiters.Len() > 0; p.turns-- {
			next := p.waiters.Front()
			if time.Since(next.Value.(*waiter).since) > stale {
				next = p.waiters.Back()
			}
			close(p.waiters.Remove(next).(*waiter).turn)
		}
		p.mu.Unlock()
	}
}

func turnsPerLap() int { return handshakesPerLap * procs() }
