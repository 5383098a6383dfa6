// Package relay puts distance between a caller and a server on one machine,
// with no privileges. It delays bytes, not packets, so it shows the cost of
// round trips and of HTTP/2's windows, but not loss or TCP's own congestion
// control. Package link has those.
package relay

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	chunkBytes = 32 << 10
	// chunksInFlight covers 1 Gbit/s for 250 ms.
	chunksInFlight = 1024
	// backlog is how far reading may run ahead of the rate.
	backlog = 20 * time.Millisecond
)

// Config describes the path.
type Config struct {
	RTT time.Duration
	// Rate caps each direction, over all connections, in bits a second. Zero
	// is no cap.
	Rate float64
}

// A Relay forwards TCP connections from a loopback port to one address.
type Relay struct {
	// Addr is the address to dial.
	Addr netip.AddrPort

	config   Config
	up, down bottleneck
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// New starts a relay to the given address.
func New(to netip.AddrPort, config Config) (*Relay, error) {
	ln, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IP{127, 0, 0, 1}})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { ln.Close() })
	r := &Relay{Addr: ln.Addr().(*net.TCPAddr).AddrPort(), config: config, stop: stop}
	r.running.Go(func() {
		for {
			caller, err := ln.AcceptTCP()
			if err != nil {
				return
			}
			r.running.Go(func() { r.join(ctx, caller, to) })
		}
	})
	return r, nil
}

// Close ends the relay and all its connections.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
}

func (r *Relay) join(ctx context.Context, caller *net.TCPConn, to netip.AddrPort) {
	defer caller.Close()
	// On a real path, the caller could send nothing until TCP's handshake
	// had taken a round trip.
	connected := time.Now().Add(r.config.RTT)
	server, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(to))
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { caller.Close(); server.Close() })()

	var both sync.WaitGroup
	both.Go(func() { r.carry(ctx, caller, server, &r.up, connected) })
	both.Go(func() { r.carry(ctx, server, caller, &r.down, connected) })
	both.Wait()
}

type chunk struct {
	due time.Time
	n   int
	buf [chunkBytes]byte
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// carry moves one direction of a connection, until its end.
func (r *Relay) carry(ctx context.Context, from, to *net.TCPConn, b *bottleneck, connected time.Time) {
	path := make(chan *chunk, chunksInFlight)
	go func() { // It ends when the connection that it reads does.
		defer close(path)
		for {
			c := chunks.Get().(*chunk)
			var err error
			c.n, err = from.Read(c.buf[:])
			passed := b.pass(c.n, r.config.Rate)
			c.due = later(passed, connected).Add(r.config.RTT / 2)
			path <- c
			if err != nil {
				return
			}
			time.Sleep(time.Until(passed) - backlog)
		}
	}()
	for c := range path {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
		if _, err := to.Write(c.buf[:c.n]); err != nil {
			from.Close()
		}
		chunks.Put(c)
	}
	_ = to.CloseWrite() // The other direction reports a failure.
}

// A bottleneck lets bytes through at a fixed rate.
type bottleneck struct {
	mu   sync.Mutex // It guards free.
	free time.Time  // All bytes taken so far will have passed by this time.
}

// pass returns when n more bytes will have passed.
func (b *bottleneck) pass(n int, rate float64) time.Time {
	if rate == 0 {
		return time.Now()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free = later(b.free, time.Now()).Add(time.Duration(float64(n) * 8e9 / rate))
	return b.free
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
