package h1

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/sock"
)

// wire is a link as the engine uses it: one that it can look at without waiting,
// and whose reader it can interrupt. At least one of socket and reader is set.
type wire struct {
	conn     net.Conn
	raw      net.Conn
	socket   sock.Poller // It is nil if a parked read has to stand in for polling.
	reader   *reader     // It is nil on a socket of our own, which a deadline interrupts.
	expired  atomic.Bool // We have set that deadline.
	readSize int

	underTLS *sock.Conn // Unless nil, it is a socket of our own with conn's TLS 1.3 directly on it.
	drained  bool       // The last read left nothing in conn that it had decrypted.

	first [16]byte // It takes what arrives unasked, and is enough to recognise a 408.
}

func (w *wire) init(link exchange.Link, readSize int) {
	w.conn, w.raw, w.readSize = link.Conn, link.Raw, max(readSize, h1wire.SmallestBuffer)
	w.socket, _ = link.Raw.(sock.Poller)
	if w.socket == nil || !link.Ours {
		w.reader = newReader(w.conn, w.socket)
	} else if secure, ok := w.conn.(*tls.Conn); ok && link.TLS != nil && link.TLS.Version >= tls.VersionTLS13 {
		// In older versions a Read sees an alert ahead, and may decrypt the record past it.
		w.underTLS, _ = secure.NetConn().(*sock.Conn)
	}
}

// public is the conn as users may see it, which is never a wrapper of ours.
func (w *wire) public() net.Conn {
	if c, ok := w.conn.(*sock.Conn); ok {
		return c.NetConn()
	}
	return w.conn
}

// poll gives the reason why a wire with no exchange cannot carry one, if any.
func (w *wire) poll() exchange.Reason {
	if w.socket == nil {
		select {
		case got := <-w.reader.result:
			w.reader.pending = false
			return unsolicitedReason(got.bytes)
		default:
			return 0
		}
	}
	reason := exchange.Broken
	w.socket.Turn(func() bool { //nolint:errcheck // The reason stays Broken.
		reason = w.pollInTurn()
		return false
	})
	return reason
}

// pollInTurn is poll for a socket whose Turn is under way.
func (w *wire) pollInTurn() exchange.Reason {
	if w.drained && w.underTLS != nil && w.underTLS.SilentAfterRecord() {
		return 0 // Asking TLS would cost half as much again, and an allocation.
	}
	n, err := w.conn.Read(w.first[:])
	if n == 0 && err == sock.ErrWouldBlock {
		return 0
	}
	return unsolicitedReason(w.first[:n])
}

// unsolicitedReason classifies what a server sent, if anything, with no request to
// answer. Many say 408 as they hang up on an idle connection.
func unsolicitedReason(b []byte) exchange.Reason {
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

// readOwn reads a socket of our own. It returns bytes, an error or both.
func (w *wire) readOwn(b []byte) (int, error) {
	n, err := readSome(w.conn, b)
	w.drained = err == nil && n < len(b)
	if err != nil && w.expired.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		err = sock.ErrWouldBlock
	}
	return n, err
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

// interrupt makes reads fail, now and until resume, without losing any bytes. It
// does not block. If it reports false, only closing will stop the reader.
func (w *wire) interrupt() bool {
	if w.reader != nil {
		return w.reader.interrupt()
	}
	w.expired.Store(true)
	return w.socket.SetReadDeadline(time.Unix(1, 0)) == nil
}

// resume undoes interrupt, once the read has returned.
func (w *wire) resume() {
	if w.reader != nil {
		w.reader.resume()
		return
	}
	w.socket.SetReadDeadline(time.Time{}) //nolint:errcheck // Only a closed socket refuses.
	w.expired.Store(false)
}

// close never waits for the peer. quiet says that nobody is using the wire, so
// that TLS can send its closing alert if the socket has room.
func (w *wire) close(quiet bool) {
	if w.reader != nil {
		close(w.reader.closed)
	}
	secure, _ := w.conn.(*tls.Conn)
	if w.socket != nil {
		if quiet && secure != nil {
			w.socket.Turn(func() bool { //nolint:errcheck // The closing alert is only a courtesy.
				secure.CloseWrite() //nolint:errcheck // The closing alert is only a courtesy.
				return false
			})
		}
		w.raw.Close()
		return
	}
	switch {
	case secure != nil && quiet:
		go secure.Close() // Package tls gives its closing alert 5 s.
	case quiet:
		w.raw.Close()
	default:
		go w.raw.Close() // The user's conn may hide a TLS of its own.
	}
}
