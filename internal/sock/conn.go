package sock

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// stream is what *net.TCPConn and *net.UnixConn have in common.
type stream interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// Conn is a socket that can be polled. It allows one reader at a time, and
// gives the same errors as the socket itself.
type Conn struct {
	stream
	raw syscall.RawConn

	turning atomic.Bool
	marked  atomic.Bool // A low-water mark is set.

	// The callbacks for raw are bound once and take their arguments from the
	// fields beside them, so that no call allocates.
	onTurn, onRead, onWrite func(fd uintptr) bool

	step  func() bool // It belongs to the Turn under way, and is nil once it has been called.
	fd    uintptr     // It is valid while turning.
	in    transfer
	reads uint64
	// emptied says that the last read left nothing, and the socket has not been asked since.
	emptied bool
	// oneRecord says that the last read gave exactly one record of TLS.
	oneRecord bool

	writing sync.Mutex // It guards out and backlog, and is held across a write.
	out     transfer
	backlog []byte
}

// transfer is the argument and the result of one system call.
type transfer struct {
	p     []byte
	n     int
	errno error
}

func wrap(s stream) net.Conn {
	raw, err := s.SyscallConn()
	if err != nil {
		return s
	}
	c := &Conn{stream: s, raw: raw}
	c.onTurn, c.onRead, c.onWrite = c.turn, c.readAtMark, c.tryWrite
	return c
}

// NetConn returns the socket that c wraps.
func (c *Conn) NetConn() net.Conn { return c.stream }

// Turn implements Poller. The runtime forgets past readiness only as a read
// begins, so whatever arrives after step has emptied the socket ends the wait.
func (c *Conn) Turn(step func() (await bool)) error {
	c.step = step
	err := c.raw.Read(c.onTurn)
	c.step = nil
	return withOp(err, "read")
}

func (c *Conn) turn(fd uintptr) (done bool) {
	step := c.step
	if step == nil {
		return true
	}
	c.step, c.fd = nil, fd
	c.turning.Store(true)
	defer c.turning.Store(false)
	return !step()
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	var err error
	c.in.p = p
	if !c.turning.Load() {
		err = withOp(c.raw.Read(c.onRead), "read")
	} else if !c.tryRead(c.fd) {
		err = ErrWouldBlock
	}
	c.in.p = nil
	switch {
	case err != nil:
		return 0, err
	case c.in.errno != nil:
		return 0, c.failure("read", c.in.errno)
	case c.in.n == 0:
		return 0, io.EOF
	}
	c.reads++
	c.emptied, c.oneRecord = c.in.n < len(p), isOneRecord(p[:c.in.n])
	return c.in.n, nil
}

// Reads counts the calls of Read that have given bytes. It is for the reader.
func (c *Conn) Reads() uint64 { return c.reads }

// readAtMark honours the low-water mark, which the kernel applies to waking but
// not to a read that does not wait. Without this, a reader would chase bytes that
// trickle in with one system call after another.
func (c *Conn) readAtMark(fd uintptr) (done bool) {
	ask := c.emptied && c.marked.Load()
	c.emptied = false
	if ask && belowMark(fd) {
		return false
	}
	return c.tryRead(fd)
}

func (c *Conn) tryRead(fd uintptr) (done bool) {
	for {
		c.in.n, c.in.errno = receive(fd, c.in.p)
		if c.in.errno != syscall.EINTR {
			return c.in.errno != syscall.EAGAIN
		}
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	n := 0
	if len(c.backlog) == 0 {
		c.out = transfer{p: p}
		err := c.raw.Write(c.onWrite)
		c.out.p = nil
		n = c.out.n
		switch {
		case err != nil:
			return 0, withOp(err, "write")
		case c.out.errno != nil:
			return 0, c.failure("write", c.out.errno)
		case n == len(p):
			return n, nil
		}
	}
	if c.turning.Load() {
		c.backlog = append(c.backlog, p[n:]...)
		return len(p), nil
	}
	if err := c.flush(); err != nil {
		return n, err
	}
	more, err := c.stream.Write(p[n:])
	return n + more, err
}

// TryWrite sends as much of p as fits at once. A failure shows in the next Write.
func (c *Conn) TryWrite(p []byte) int {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out = transfer{p: p}
	if len(c.backlog) == 0 {
		_ = c.raw.Write(c.onWrite) // Then nothing is sent.
	}
	c.out.p = nil
	return c.out.n
}

// tryWrite sends what fits at once, which may be nothing.
func (c *Conn) tryWrite(fd uintptr) (done bool) {
	for {
		switch n, errno := send(fd, c.out.p); errno {
		case syscall.EINTR:
			continue
		case nil:
			c.out.n = n
		case syscall.EAGAIN:
		default:
			c.out.errno = errno
		}
		return true
	}
}

// Backlog implements Poller.
func (c *Conn) Backlog() bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	return len(c.backlog) > 0
}

// Flush implements Poller.
func (c *Conn) Flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.flush()
}

func (c *Conn) flush() error {
	if len(c.backlog) == 0 {
		return nil
	}
	n, err := c.stream.Write(c.backlog)
	c.backlog = c.backlog[n:]
	if err == nil {
		c.backlog = nil
	}
	return err
}

// failure wraps an errno as package net does.
func (c *Conn) failure(op string, errno error) error {
	local := c.LocalAddr()
	err := &net.OpError{Op: op, Source: local, Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
	if local != nil {
		err.Net = local.Network()
	}
	return err
}

// withOp turns the "raw-read" or "raw-write" of a syscall.RawConn's error into
// the operation that callers know.
func withOp(err error, op string) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		failed.Op = op
	}
	return err
}
