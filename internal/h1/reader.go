package h1

import (
	"net"
	"sync/atomic"

	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/sock"
)

// backgroundLimit is the most that one read on a goroutine takes.
const backgroundLimit = 64 << 10

// readMode says how a read may be stopped.
type readMode uint8

const (
	// direct reads on the caller's goroutine, which only closing the conn stops.
	direct readMode = iota
	// background reads on another goroutine, and can leave that read pending.
	background
	// pollFirst is background, unless a socket has something already. Nobody may be
	// writing, since the attempt takes a Turn.
	pollFirst
)

// The states of a reader.
const (
	notReading  = iota // Nobody is inside the conn's Read.
	reading            // Someone is inside it, where only Close can reach.
	interrupted        // Nobody may enter it.
)

// reader lets a read be interrupted without a deadline. A conn of the user's
// making may have one that we could not restore, or may ignore ours. So the read
// runs on a goroutine, into a buffer of its own, and an interrupt only ends the
// wait for it. The next read takes up that wait.
type reader struct {
	conn   net.Conn
	socket sock.Poller // It is nil if conn cannot be polled.

	result chan readResult // The pending read sends its result here.
	wake   chan struct{}   // A value here interrupts the wait for result.
	closed chan struct{}   // It is closed with the conn.
	state  atomic.Int32

	// These belong to whoever has made the conn busy.
	pending bool           // A read has been started, and its result not yet taken.
	held    readResult     // This result has been received and not yet passed on.
	into    []byte         // It is the argument of fetch or try.
	buf     *h1wire.Buffer // Unless nil, it is the memory behind into or held.

	// The methods are bound once, so that no read allocates.
	onFetch func()
	onTry   func() bool
}

// readResult is the result of one read.
type readResult struct {
	bytes    []byte
	err      error
	panicked any // It is what the conn's Read panicked with, if it did.
}

func newReader(conn net.Conn, socket sock.Poller) *reader {
	r := &reader{conn: conn, socket: socket, result: make(chan readResult, 1), wake: make(chan struct{}, 1), closed: make(chan struct{})}
	r.onFetch, r.onTry = r.fetch, r.try
	return r
}

// busy reports whether a read has begun whose bytes have not all been handed on.
func (r *reader) busy() bool { return r != nil && (r.pending || len(r.held.bytes) > 0) }

func (r *reader) read(b []byte, mode readMode) (int, error) {
	switch {
	case r.busy():
	case mode == direct:
		if !r.state.CompareAndSwap(notReading, reading) {
			return 0, sock.ErrWouldBlock
		}
		defer r.state.CompareAndSwap(reading, notReading)
		return readSome(r.conn, b)
	case r.state.Load() == interrupted:
		return 0, sock.ErrWouldBlock
	default:
		if mode == pollFirst && r.socket != nil {
			if n, err := r.readArrived(b); n > 0 || err != sock.ErrWouldBlock {
				return n, err
			}
		}
		size := min(len(b), backgroundLimit)
		r.buf = h1wire.NewBuffer(size)
		r.into, r.pending = r.buf.Bytes[:size], true
		go r.onFetch()
	}
	if r.pending {
		select {
		case r.held = <-r.result:
			r.pending, r.into = false, nil
		case <-r.wake:
			return 0, sock.ErrWouldBlock
		case <-r.closed:
			return 0, net.ErrClosed
		}
	}
	return r.takeHeld(b)
}

// fetch is the goroutine of a pending read, which ends with that read.
func (r *reader) fetch() {
	var got readResult
	defer func() {
		got.panicked = recover()
		r.result <- got
	}()
	n, err := readSome(r.conn, r.into)
	got.bytes, got.err = r.into[:n], err
}

// takeHeld gives what is held, and its error with the last of it.
func (r *reader) takeHeld(b []byte) (int, error) {
	got := r.held
	n := copy(b, got.bytes)
	if n < len(got.bytes) {
		r.held.bytes = got.bytes[n:]
		return n, nil
	}
	if r.buf != nil {
		r.buf.Free()
	}
	r.held, r.buf = readResult{}, nil
	if got.panicked != nil {
		panic(got.panicked) // It belongs on the goroutine that asked for the read.
	}
	return n, got.err
}

// readArrived reads the socket without waiting.
func (r *reader) readArrived(b []byte) (int, error) {
	r.into = b
	err := r.socket.Turn(r.onTry)
	got := r.held
	r.into, r.held = nil, readResult{}
	if err != nil {
		return 0, err
	}
	return len(got.bytes), got.err
}

func (r *reader) try() (await bool) {
	n, err := readSome(r.conn, r.into)
	r.held = readResult{bytes: r.into[:n], err: err}
	return false
}

// interrupt makes read fail until resume. It reports false if a direct read is
// under way.
func (r *reader) interrupt() bool {
	r.wake <- struct{}{}
	return r.state.Swap(interrupted) != reading
}

func (r *reader) resume() {
	r.state.Store(notReading)
	select {
	case <-r.wake:
	default:
	}
}
