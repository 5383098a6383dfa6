package memnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
)

const (
	listenPort = 80
	firstPort  = 32768 // The dialling ends take the upper half of the ports in rotation.
)

// Listener accepts the connections that its own DialContext makes.
type Listener struct {
	changed *sync.Cond // Its lock guards the rest.
	queue   []*Conn
	dials   int
	closed  bool
}

// Listen returns a Listener with an endless accept queue.
func Listen() *Listener { return &Listener{changed: sync.NewCond(new(sync.Mutex))} }

// DialContext connects to l at once, whatever the address. One that is an IP
// address and a port becomes the RemoteAddr. A closed Listener refuses.
func (l *Listener) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	to := l.Addr()
	if parsed, err := netip.ParseAddrPort(addr); err == nil {
		to = net.TCPAddrFromAddrPort(parsed)
	}
	err := ctx.Err()
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	if err == nil && l.closed {
		err = os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: to, Err: err}
	}
	near, far := pipe(loopback(uint16(firstPort+l.dials%firstPort)), to)
	l.dials++
	l.queue = append(l.queue, far)
	l.changed.Signal()
	return near, nil
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for len(l.queue) == 0 {
		if l.closed {
			return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
		}
		l.changed.Wait()
	}
	c := l.queue[0]
	l.queue = l.queue[1:]
	return c, nil
}

// Close also closes the connections that were not yet accepted.
func (l *Listener) Close() error {
	l.changed.L.Lock()
	queue := l.queue
	l.queue, l.closed = nil, true
	l.changed.Broadcast()
	l.changed.L.Unlock()
	for _, c := range queue {
		c.Close()
	}
	return nil
}

// Addr is 127.0.0.1:80.
func (l *Listener) Addr() net.Addr { return loopback(listenPort) }
