// Package memnet is an in-memory network for tests. Its connections behave like
// TCP's, with buffers, back-pressure, deadlines and half-closes, and they block
// only in ways that testing/synctest understands.
package memnet

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

// Capacity is how many unread bytes each direction holds before Write waits.
const Capacity = 64 << 10

// Conn is one end of a connection. It is a sock.Poller; to test what happens on
// a connection that is not, hide it in a struct{ net.Conn }.
type Conn struct {
	local, remote net.Addr
	peer          *Conn

	changed     *sync.Cond // Both ends share it, and its lock guards the rest of both.
	unread      []byte
	closed      bool
	writeClosed bool // CloseWrite has been called.
	reset       bool // A Write has found the peer closed.
	writing     bool // A Write is under way, and others wait their turn.
	turning     bool

	readBy, writeBy deadline
}

var _ sock.Poller = (*Conn)(nil)

// Pipe returns the two ends of a connection. Each is a *Conn.
func Pipe() (net.Conn, net.Conn) {
	return pipe(loopback(firstPort), loopback(listenPort))
}

func pipe(from, to net.Addr) (*Conn, *Conn) {
	changed := sync.NewCond(new(sync.Mutex))
	a := &Conn{local: from, remote: to, changed: changed}
	b := &Conn{local: to, remote: from, changed: changed, peer: a}
	a.peer = b
	return a, b
}

func loopback(port uint16) net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
}

func (c *Conn) lock() { c.changed.L.Lock() }

// unlock wakes every waiter, to look again at what it is waiting for.
func (c *Conn) unlock() {
	c.changed.Broadcast()
	c.changed.L.Unlock()
}

func (c *Conn) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}

// opError is why an operation with the given deadline cannot go on, if it cannot.
func (c *Conn) opError(op string, by *deadline) error {
	switch {
	case c.closed:
		return c.failure(op, net.ErrClosed)
	case by.passed():
		return c.failure(op, os.ErrDeadlineExceeded)
	}
	return nil
}

func (c *Conn) Read(p []byte) (int, error) {
	c.lock()
	defer c.unlock()
	for {
		switch err := c.opError("read", &c.readBy); {
		case err != nil:
			return 0, err
		case len(c.unread) > 0 || len(p) == 0:
			n := copy(p, c.unread)
			c.unread = c.unread[n:]
			return n, nil
		case c.peer.closed || c.peer.writeClosed:
			return 0, io.EOF
		case c.turning:
			return 0, sock.ErrWouldBlock
		}
		c.changed.Wait()
	}
}

// Write waits for room. As on TCP, the first one after the peer has closed seems
// to succeed, and later ones fail.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.lock()
	defer c.unlock()
	for c.writing {
		c.changed.Wait()
	}
	c.writing = true
	defer func() { c.writing = false }()
	for {
		switch err := c.opError("write", &c.writeBy); {
		case err != nil:
			return n, err
		case c.writeClosed || c.reset:
			return n, c.failure("write", os.NewSyscallError("write", syscall.EPIPE))
		case c.peer.closed:
			c.reset = true
			if n == 0 && len(p) <= Capacity {
				return len(p), nil
			}
			continue
		}
		fits := len(p) - n
		if !c.turning {
			fits = min(fits, max(0, Capacity-len(c.peer.unread)))
		}
		c.peer.unread = append(c.peer.unread, p[n:n+fits]...)
		n += fits
		if n == len(p) {
			return n, nil
		}
		if fits > 0 {
			c.changed.Broadcast()
		}
		c.changed.Wait()
	}
}

// Turn implements sock.Poller.
func (c *Conn) Turn(step func() (await bool)) error {
	c.lock()
	err := c.opError("read", &c.readBy)
	c.turning = err == nil
	c.unlock()
	if err != nil {
		return err
	}
	defer func() {
		c.lock()
		defer c.unlock()
		c.turning = false
	}()
	step()
	return nil
}

// Backlog implements sock.Poller.
func (c *Conn) Backlog() bool {
	c.lock()
	defer c.unlock()
	return len(c.peer.unread) > Capacity
}

// Flush implements sock.Poller.
func (c *Conn) Flush() error {
	c.lock()
	defer c.unlock()
	for len(c.peer.unread) > Capacity {
		if err := c.opError("write", &c.writeBy); err != nil {
			return err
		}
		if c.peer.closed {
			return c.failure("write", os.NewSyscallError("write", syscall.EPIPE))
		}
		c.changed.Wait()
	}
	return nil
}

// CloseWrite gives the peer an EOF after what has been written.
func (c *Conn) CloseWrite() error {
	c.lock()
	defer c.unlock()
	if c.closed {
		return c.failure("close", net.ErrClosed)
	}
	c.writeClosed = true
	return nil
}

// Close ends both directions. The peer can still read what has been written,
// except for a backlog.
func (c *Conn) Close() error {
	c.lock()
	defer c.unlock()
	if c.closed {
		return c.failure("close", net.ErrClosed)
	}
	c.closed = true
	c.peer.unread = c.peer.unread[:min(len(c.peer.unread), Capacity)]
	c.readBy.set(time.Time{}, c)
	c.writeBy.set(time.Time{}, c)
	return nil
}

// LocalAddr is a *net.TCPAddr.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is a *net.TCPAddr.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }
