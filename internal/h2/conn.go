// Package h2 is one HTTP/2 client connection (RFC 9113).
//
// A conn has two goroutines. The reader parses frames and never waits for a
// write or runs a request's hooks. The writer takes whatever is due, control
// frames first, then new requests, then a bounded share of request bodies, and
// sends it in one write. A request has no stream id and no effect on the HPACK
// table until the writer takes it, so up to then it can be withdrawn without
// trace. Callers touch only memory, and so are always free to leave. The writer's
// goroutine ends while there is nothing to write, and its buffers go with it.
package h2

import (
	"cmp"
	"math"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

type conn struct {
	link       exchange.Link
	keeper     exchange.Keeper
	config     config
	createdAt  time.Time
	writerWake signal // It wakes the writer.
	status     status
	source     source

	prefaces prefaces

	// mu guards the rest, and every stream. Release it with unlock, which
	// tells the keeper of what happened meanwhile.
	mu     sync.Mutex
	events events

	retired exchange.Reason // Unless zero, it is why no new exchange is taken.
	refusal error           // The exchanges that are not taken get this error.
	closed  bool
	goAway  *goAwayError

	slots   int                // It counts the exchanges that have begun and not ended.
	queue   []*stream          // These wait for the writer to open them.
	streams map[uint32]*stream // The writer has opened these.
	nextID  uint32
	resets  int

	peer        peerSettings
	out         outbox
	gathering   gathering
	rounds      rounds
	outflow     outflow
	inflow      inflow
	floodBudget floodBudget
	pings       pings
	probes      probeBudget
	nudges      nudges
	watch       watch
}

// New starts a conn on link. It does no I/O and does not call keeper, though
// its goroutines may at once. They end when the conn closes.
func New(link exchange.Link, keeper exchange.Keeper, settings *exchange.Settings) exchange.Muxed {
	c := &conn{
		link:       link,
		keeper:     keeper,
		config:     newConfig(settings),
		createdAt:  time.Now(),
		writerWake: newSignal(),
		streams:    make(map[uint32]*stream),
		nextID:     1,
		peer: peerSettings{
			maxStreams:    assumedStreams,
			maxFrame:      minFrameSize,
			maxHeaderList: math.MaxInt64,
			streamWindow:  initialWindow,
		},
		outflow:     outflow{window: initialWindow, granted: initialWindow},
		floodBudget: floodBudget{allowance: floodBurst},
	}
	c.prefaces = prefaces{written: make(chan struct{}), received: make(chan struct{})}
	c.source.init(c, link.Raw)
	c.inflow.window = window{size: c.config.connWindow, open: c.config.connWindow}
	c.out.shrink()
	c.out.encoder.init(c.config.encoderTable)

	c.mu.Lock()
	c.sendPreface()
	c.publish()
	c.events = events{}
	c.mu.Unlock()
	go c.readLoop()
	return c
}

// sendPreface queues the preface. Its SETTINGS are the conn's first probe.
func (c *conn) sendPreface() {
	c.out.pending.WriteString(http2.ClientPreface)
	c.sendSettings(c.config.announced()...)
	if extra := c.config.connWindow - initialWindow; extra > 0 {
		c.sendWindowUpdate(0, extra)
	}
	c.watch.probing = true
	c.watchBy(min(c.stallWait(), cmp.Or(c.config.pingTimeout, probeTimeout)))
}

// now is the conn's age, which is the clock for all of its timers.
func (c *conn) now() time.Duration { return time.Since(c.createdAt) }

// RoundTrip implements exchange.Conn.
func (c *conn) RoundTrip(a exchange.Attempt) (*http.Response, exchange.Outcome, error) {
	decline := func(outcome exchange.Outcome, err error) (*http.Response, exchange.Outcome, error) {
		a.Body.Done()
		_ = c.keeper.Release(exchange.NoHint)
		return nil, outcome, err
	}
	if err := c.prefaces.await(&a); err != nil {
		return decline(exchange.Withdrawn, err)
	}
	s, headerLimit, err := c.begin(&a)
	if err != nil {
		return decline(exchange.Stale, err)
	}
	return s.roundTrip(&a, headerLimit)
}

// begin takes one of the server's stream slots, if the pool's still exists.
func (c *conn) begin(a *exchange.Attempt) (s *stream, headerLimit int64, err error) {
	s = newStream(c, a)
	c.mu.Lock()
	defer c.unlock()
	switch {
	case c.retired != 0:
		return nil, 0, c.refusal
	case c.slots >= c.peer.maxStreams:
		return nil, 0, errUnusable
	}
	c.slots++
	if int64(c.nextID)+2*int64(c.slots) > maxStreamID {
		c.retired, c.refusal = exchange.MaxAge, errUnusable
		c.publish()
	}
	return s, c.peer.maxHeaderList, nil
}

// Alive implements exchange.Conn. The reader has already seen any hang-up.
func (c *conn) Alive() bool {
	reason := c.Status().Retired
	if reason != 0 {
		c.Close(reason)
	}
	return reason == 0
}

// A signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
