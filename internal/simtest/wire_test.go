package simtest

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

// wire is one end of a connection on which everything takes time to arrive.
// Its buffers have no limit.
type wire struct {
	peer  *wire
	delay time.Duration // This is the time for one way.
	// forgotten makes a middlebox answer each Write with a reset.
	forgotten atomic.Bool
	onClose   func()
	changed   chan struct{} // It holds one signal, for the reader.

	mu       sync.Mutex // It guards the rest.
	arriving []packet
	deadline time.Time
	closed   bool
	turning  bool
}

// packet is data, or else the end of the stream.
type packet struct {
	at   time.Time
	data []byte
	end  error
}

var (
	_        sock.Poller = (*wire)(nil)
	errReset             = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
)

func newWire(rtt time.Duration) (near, far *wire) {
	near = &wire{delay: rtt / 2, changed: make(chan struct{}, 1)}
	far = &wire{delay: rtt / 2, changed: make(chan struct{}, 1), peer: near}
	near.peer = far
	return near, far
}

func (w *wire) update(change func()) {
	w.mu.Lock()
	change()
	w.mu.Unlock()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *wire) receive(after time.Duration, data []byte, end error) {
	w.update(func() { w.arriving = append(w.arriving, packet{time.Now().Add(after), slices.Clone(data), end}) })
}

// poll is Read without waiting. If it gives nothing, again is when it might.
func (w *wire) poll(p []byte) (n int, again time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	switch {
	case w.closed:
		return 0, again, net.ErrClosed
	case !w.deadline.IsZero() && !now.Before(w.deadline):
		return 0, again, os.ErrDeadlineExceeded
	case len(w.arriving) > 0 && !now.Before(w.arriving[0].at):
		first := &w.arriving[0]
		n, err = copy(p, first.data), first.end
		if first.data = first.data[n:]; len(first.data) == 0 && err == nil {
			w.arriving = w.arriving[1:]
		}
		return n, again, err
	case w.turning:
		return 0, again, sock.ErrWouldBlock
	case len(w.arriving) > 0 && (w.deadline.IsZero() || w.arriving[0].at.Before(w.deadline)):
		return 0, w.arriving[0].at, nil
	}
	return 0, w.deadline, nil
}

func (w *wire) Read(p []byte) (int, error) {
	for {
		n, again, err := w.poll(p)
		switch {
		case n > 0 || err != nil || len(p) == 0:
			return n, err
		case again.IsZero():
			<-w.changed
		default:
			select {
			case <-w.changed:
			case <-time.After(time.Until(again)):
			}
		}
	}
}

func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	closed := w.closed
	w.mu.Unlock()
	switch {
	case closed:
		return 0, net.ErrClosed
	case w.forgotten.Load():
		w.receive(2*w.delay, nil, errReset)
		w.peer.receive(w.delay, nil, errReset)
	case len(p) > 0:
		w.peer.receive(w.delay, p, nil)
	}
	return len(p), nil
}

func (w *wire) Close() error {
	var again bool
	w.update(func() { again, w.closed = w.closed, true })
	if !again {
		w.peer.receive(w.delay, nil, io.EOF)
		if w.onClose != nil {
			w.onClose()
		}
	}
	return nil
}

func (w *wire) Turn(step func() (await bool)) error {
	var err error
	w.update(func() {
		if w.closed {
			err = net.ErrClosed
		} else if !w.deadline.IsZero() && !time.Now().Before(w.deadline) {
			err = os.ErrDeadlineExceeded
		}
		w.turning = err == nil
	})
	if err == nil {
		defer w.update(func() { w.turning = false })
		step()
	}
	return err
}

func (w *wire) SetReadDeadline(t time.Time) error {
	w.update(func() { w.deadline = t })
	return nil
}

func (w *wire) SetDeadline(t time.Time) error  { return w.SetReadDeadline(t) }
func (*wire) SetWriteDeadline(time.Time) error { return nil }
func (*wire) Backlog() bool                    { return false }
func (*wire) Flush() error                     { return nil }
func (*wire) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (w *wire) RemoteAddr() net.Addr           { return w.LocalAddr() }
