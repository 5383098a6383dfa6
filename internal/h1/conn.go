// Package h1 speaks HTTP/1.1 on one connection.
//
// The usual exchange runs wholly on the caller's goroutine, and an idle conn has
// neither a goroutine nor a buffer. Goroutines appear only where something may
// block: an upload writes a body that is large or streamed, a salvage reads a
// reply that its caller has left, a conn that cannot be polled keeps one read
// parked, and a conn from the user's dialer is waited on where a cancel may come.
//
// The decoder of replies can stop at any byte and go on later, which is what
// lets a cancelled exchange give its conn back.
package h1

import (
	"crypto/tls"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

type conn struct {
	keeper    exchange.Keeper
	settings  *exchange.Settings
	tls       *tls.ConnectionState
	createdAt time.Time
	wire      wire
	post      *message.Post // It is nil where a watch on a context costs a goroutine anyway.

	// These belong to whoever has made the conn busy.
	inline inline
	hint   time.Duration // It is the last reply's Keep-Alive timeout.

	// reporting is held from the moment that closed is set until the keeper
	// knows, so that no Release overtakes Closed.
	reporting sync.WaitGroup

	mu     sync.Mutex // It guards the rest.
	busy   bool       // An exchange or a poll is under way.
	used   bool       // The conn has carried an exchange.
	closed bool
	dead   bool // It was closed because the peer had stopped answering.
}

// New returns a conn that speaks on link and reports to keeper.
func New(link exchange.Link, keeper exchange.Keeper, settings *exchange.Settings) exchange.Conn {
	c := &conn{keeper: keeper, settings: settings, tls: link.TLS, createdAt: time.Now(), hint: exchange.NoHint}
	c.wire.init(link, settings.ReadBufferSize)
	if settings.Rounds != nil && c.wire.reader == nil {
		c.post = &message.Post{Rounds: settings.Rounds}
	}
	c.inline.step = c.inline.run
	c.park()
	return c
}

// markBusy makes the conn busy, unless it is closed.
func (c *conn) markBusy() (ok, used bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy = !c.closed
	return c.busy, c.used
}

// markIdle undoes markBusy, and reports whether the conn is still open.
func (c *conn) markIdle(used bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy, c.used = false, c.used || used
	return !c.closed
}

func (c *conn) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

// publicError is the error for a read or a write that failed with err. If we gave up
// on a silent peer, that is what the kernel would have said in the end, and not
// that the conn was closed, which would read as the caller's own fault.
func (c *conn) publicError(err error) error {
	c.mu.Lock()
	dead := c.dead
	c.mu.Unlock()
	if !dead {
		return err
	}
	raw := c.wire.raw
	return &net.OpError{Op: "read", Net: "tcp", Source: raw.LocalAddr(), Addr: raw.RemoteAddr(), Err: os.NewSyscallError("read", syscall.ETIMEDOUT)}
}

// Alive implements exchange.Conn.
func (c *conn) Alive() bool {
	if ok, _ := c.markBusy(); ok {
		reason := c.wire.poll()
		if c.markIdle(false) && reason == 0 {
			return true
		}
		c.Close(reason)
	}
	return false
}

// Close implements exchange.Conn.
func (c *conn) Close(reason exchange.Reason) {
	c.mu.Lock()
	again, quiet := c.closed, !c.busy
	if !again {
		c.closed, c.dead = true, reason == exchange.Dead
		c.reporting.Add(1)
	}
	c.mu.Unlock()
	if again {
		return
	}
	defer c.reporting.Done()
	c.wire.close(quiet)
	c.keeper.Closed(reason)
}

// handOver lets the conn go without closing it, unless that has already happened.
func (c *conn) handOver() bool {
	c.mu.Lock()
	closed := c.closed
	c.closed = true
	c.mu.Unlock()
	if !closed {
		c.keeper.Closed(exchange.Upgraded)
	}
	return !closed
}

// release ends an exchange, and the conn too if there is a reason to. Otherwise
// it offers the conn to the pool, whose refusal is the error.
func (c *conn) release(reason exchange.Reason) (offered bool, err error) {
	hint := c.hint
	if reason == 0 && c.markIdle(true) {
		c.park()
		return true, c.keeper.Release(hint)
	}
	c.Close(reason)
	c.reporting.Wait()
	c.keeper.Release(hint) //nolint:errcheck // There is no conn left to refuse.
	return false, nil
}

// park starts the read that stands in for polling, on a wire that needs one. Its
// goroutine ends with the first bytes of the next reply, or with the conn.
func (c *conn) park() {
	p := c.wire.reader
	if c.wire.socket != nil || p.pending {
		return
	}
	p.pending = true
	go func() {
		n, err := readSome(c.wire.conn, c.wire.first[:])
		reason := unsolicitedReason(c.wire.first[:n])
		c.mu.Lock()
		// What comes before the first request is kept for it: it may be the
		// alert that says why the server refused our certificate.
		idle := c.used && !c.busy
		p.result <- readResult{bytes: c.wire.first[:n], err: err}
		c.mu.Unlock()
		if idle {
			c.Close(reason)
		}
	}()
}
