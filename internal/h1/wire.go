package h1

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
)

// wire is a link as the engine uses it: one that it can look at without waiting,
// and whose reader it can interrupt. Exactly one of socket and parked is set.
type wire struct {
	conn     net.Conn
	raw      net.Conn
	socket   sock.Poller
	parked   *parked
	readSize int

	first [16]byte // for what arrives unasked; enough to recognise a 408
}

// parked stands in for a socket on a conn of the user's making. Its deadlines are
// never touched, since it may ignore them, set its own, or not survive one.
type parked struct {
	pending bool // a read has been started, and its result not yet taken
	result  chan arrival
	wake    chan struct{} // an interrupt of the wait for result
	gone    chan struct{} // closed with the conn
	state   atomic.Int32
}

// The states of a parked wire's reader.
const (
	resting     = iota // not inside the conn's Read
	reading            // inside it, where only Close can reach
	interrupted        // not to enter it
)

type arrival struct {
	n   int
	err error
}

func (w *wire) init(link exchange.Link, readSize int) {
	w.conn, w.raw, w.readSize = link.Conn, link.Raw, max(readSize, smallestBuffer)
	if w.socket, _ = link.Raw.(sock.Poller); w.socket == nil {
		w.parked = &parked{result: make(chan arrival, 1), wake: make(chan struct{}, 1), gone: make(chan struct{})}
	}
}

// public is the conn as users may see it, which is never a wrapper of ours.
func (w *wire) public() net.Conn {
	if c, ok := w.conn.(*sock.Conn); ok {
		return c.NetConn()
	}
	return w.conn
}

// poll gives the reason why a wire with no exchange is unfit for one, if any.
func (w *wire) poll() exchange.Reason {
	if w.socket == nil {
		select {
		case got := <-w.parked.result:
			w.parked.pending = false
			return unprompted(w.first[:got.n])
		default:
			return 0
		}
	}
	reason := exchange.Broken
	w.socket.Turn(func() bool { //nolint:errcheck // reason stays Broken
		reason = w.listen()
		return false
	})
	return reason
}

// listen is poll for a socket whose Turn is under way.
func (w *wire) listen() exchange.Reason {
	n, err := w.conn.Read(w.first[:])
	if n == 0 && err == sock.ErrWouldBlock {
		return 0
	}
	return unprompted(w.first[:n])
}

// unprompted classifies what a server sent, if anything, with no request to
// answer. Many say 408 as they hang up on an idle connection.
func unprompted(b []byte) exchange.Reason {
	if len(b) >= len("HTTP/1.x 408") {
		var resp http.Response
		if parseStatus(string(b[:len("HTTP/1.x 408")]), &resp) == nil && resp.StatusCode == http.StatusRequestTimeout {
			return exchange.PeerClosed
		}
	}
	if len(b) == 0 {
		return exchange.PeerClosed
	}
	return exchange.ProtocolError
}

// Read returns bytes, an error or both. The first Read of a reply has room for
// all of w.first.
func (w *wire) Read(b []byte) (int, error) {
	p := w.parked
	switch {
	case p == nil:
		return readSome(w.conn, b)
	case p.pending:
		got, err := p.await()
		if err != nil {
			return 0, err
		}
		return copy(b, w.first[:got.n]), got.err
	case !p.state.CompareAndSwap(resting, reading):
		return 0, sock.ErrWouldBlock
	}
	defer p.state.CompareAndSwap(reading, resting)
	return readSome(w.conn, b)
}

func (p *parked) await() (got arrival, err error) {
	select {
	case got = <-p.result:
		p.pending = false
	case <-p.wake:
		err = sock.ErrWouldBlock
	case <-p.gone:
		err = net.ErrClosed
	}
	return got, err
}

// readSome insists on progress, as far as bufio does.
func readSome(r io.Reader, b []byte) (int, error) {
	for range 100 {
		if n, err := r.Read(b); n > 0 || err != nil {
			return n, err
		}
	}
	return 0, io.ErrNoProgress
}

// interrupt makes Read fail, now and until resume, without losing any bytes. It
// does not block. If it reports false, only closing will stop the reader.
func (w *wire) interrupt() bool {
	if w.socket != nil {
		return w.socket.SetReadDeadline(time.Unix(1, 0)) == nil
	}
	w.parked.wake <- struct{}{}
	return w.parked.state.Swap(interrupted) != reading
}

// resume undoes interrupt, once Read has returned.
func (w *wire) resume() {
	if w.socket != nil {
		w.socket.SetReadDeadline(time.Time{}) //nolint:errcheck // only a closed socket refuses
		return
	}
	w.parked.state.Store(resting)
	select {
	case <-w.parked.wake:
	default:
	}
}

// close never waits for the peer. quiet says that nobody is using the wire, so
// that TLS can say goodbye if the socket has room.
func (w *wire) close(quiet bool) {
	secure, _ := w.conn.(*tls.Conn)
	if w.socket != nil {
		if quiet && secure != nil {
			w.socket.Turn(func() bool { //nolint:errcheck // a courtesy
				secure.CloseWrite() //nolint:errcheck // a courtesy
				return false
			})
		}
		w.raw.Close()
		return
	}
	close(w.parked.gone)
	switch {
	case secure != nil && quiet:
		go secure.Close() // crypto/tls gives its goodbye 5 s
	case quiet:
		w.raw.Close()
	default:
		go w.raw.Close() // the user's conn may hide a TLS of its own
	}
}
