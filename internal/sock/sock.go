// Package sock reaches the descriptor beneath a connection: to look at it
// without waiting, to read and write it cheaply, and to ask the kernel about
// the path.
//
// A [Conn] goes beneath TLS, and is polled through it. Peeking at the socket
// is not enough in general: a session ticket makes a healthy socket readable, and
// bytes that TLS has already taken are not there to see.
package sock

import (
	"net"
)

// Poller is a connection that can be used without waiting. A [Conn] is one, and
// so is the in-memory connection of the tests.
type Poller interface {
	net.Conn

	// Turn calls step, during which nothing waits for the peer: Read gives
	// ErrWouldBlock, and Write keeps what does not fit as a backlog. Step must
	// not close the connection, and nobody else may be reading it.
	//
	// Step may return true only if a Read of its own gave ErrWouldBlock. Turn
	// may then wait until there is something to read, which saves the next Read
	// a fruitless system call. The error is the one that Read would give for a
	// passed deadline or a closed connection, and step may not have been called.
	Turn(step func() (await bool)) error

	// Backlog reports whether a Write during a Turn left bytes unsent.
	Backlog() bool

	// Flush waits until the backlog is sent.
	Flush() error
}

// ErrWouldBlock is what Read gives during a Turn when nothing has arrived. It
// is a temporary timeout, the one kind of error that crypto/tls can resume from.
var ErrWouldBlock net.Error = wouldBlock{}

type wouldBlock struct{}

func (wouldBlock) Error() string   { return "nothing to read yet" }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

// Wrap returns a *Conn if c is one of package net's own stream sockets and the
// OS lets us poll it. Anything else is returned as it is, since a wrapper may
// buffer, count or encrypt, and must not be read around.
func Wrap(c net.Conn) net.Conn {
	if !pollable {
		return c
	}
	switch c := c.(type) {
	case *net.TCPConn:
		return wrap(c)
	case *net.UnixConn:
		return wrap(c)
	}
	return c
}
