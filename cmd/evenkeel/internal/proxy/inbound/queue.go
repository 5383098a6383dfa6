package inbound

import (
	"net"
	"sync"
	"sync/atomic"
)

// queueLength lets a burst of connections be accepted in one go. Handed over
// singly, each would wait for a whole round of the scheduler, and a busy proxy
// would fall behind callers that redial (lab scenario proxy-storm).
const queueLength = 1024

// queue is the net.Listener through which the HTTP/2 server gets connections.
type queue struct {
	addr   net.Addr
	used   atomic.Bool
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue(addr net.Addr) *queue {
	return &queue{addr: addr, conns: make(chan net.Conn, queueLength), closed: make(chan struct{})}
}

func (q *queue) put(c net.Conn) {
	q.used.Store(true)
	select {
	case q.conns <- c:
	case <-q.closed:
		c.Close()
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

// discard closes the connections that the server never took. Nothing may be
// putting or accepting.
func (q *queue) discard() {
	for len(q.conns) > 0 {
		(<-q.conns).Close()
	}
}

func (q *queue) Addr() net.Addr { return q.addr }
