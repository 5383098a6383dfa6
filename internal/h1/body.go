package h1

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// body is a call as Response.Body.
type body call

// bufferedRest is what had been buffered of a body when its context ended. Programs
// that cancel first and read afterwards get a short body from net/http, and so
// must get it here.
type bufferedRest struct {
	bytes.Buffer
	whole   bool
	trailer http.Header
}

func (b *body) Read(p []byte) (n int, err error) {
	x := (*call)(b)
	x.readOrder.Lock()
	defer x.readOrder.Unlock()

	x.mu.Lock()
	if x.err != nil || len(p) == 0 {
		defer x.mu.Unlock()
		return x.readEnded(p)
	}
	x.reading = true
	x.mu.Unlock()

	returned := false
	defer func() {
		if !returned { // The user's conn has panicked.
			x.quit(message.ErrBodyClosed, exchange.Broken)
		}
	}()
	unframed := x.reply.Stage == h1wire.InUnframed
	n, err = x.reply.Read(p)
	if err == nil && x.reply.verbatim != nil && len(p)-n >= gatherRoom {
		n, err = x.gather(p, n)
	}
	if err == io.EOF && unframed && x.conn.isClosed() { // Some conns answer their own Close so.
		err = net.ErrClosed
	}
	returned = true
	return n, x.afterRead(err)
}

// gatherRoom is the room for which it pays to look for more: one record of TLS.
const gatherRoom = 16 << 10

// gather adds to the first n bytes of p whatever else has arrived. TLS and chunks
// give a body in small pieces, and a proxy pays for each with a write.
func (x *call) gather(p []byte, n int) (int, error) {
	w := &x.conn.wire
	inPieces := x.conn.tls != nil || x.reply.Stage != h1wire.InSized
	if !inPieces || w.reader != nil || !x.upload.state().whole {
		return n, nil
	}
	var err error
	w.socket.Turn(func() bool { //nolint:errcheck // The next Read would meet it too.
		for err == nil && len(p)-n >= gatherRoom {
			var more int
			more, err = x.reply.Read(p[n:])
			n += more
		}
		return false
	})
	if h1wire.IsInterruption(err) {
		err = nil
	}
	return n, err
}

// afterRead ends the call if a Read that gave err was its last.
func (x *call) afterRead(err error) error {
	reason := exchange.Reason(0)
	if err != nil && err != io.EOF {
		reason = closeReason(err)
		if x.ctx.Err() != nil {
			err = message.ContextError(x.ctx)
		} else if bodyErr := x.upload.state().bodyErr; bodyErr != nil {
			err = bodyErr
		} else {
			err = x.conn.publicError(err)
		}
	}
	x.mu.Lock()
	aborted := x.err
	x.reading = false
	if aborted == nil || err == io.EOF {
		x.err = err
	}
	x.mu.Unlock()

	if err == io.EOF {
		message.AddTrailer(&x.resp, x.reply.Trailer)
	}
	switch {
	case aborted != nil:
		x.conn.wire.resume()
		x.abandon()
		if err != io.EOF {
			return aborted
		}
	case err == io.EOF:
		x.finish()
	case err != nil:
		x.end(reason)
	}
	return err
}

// readEnded is Read once the conn is no longer the caller's. It needs x.mu.
func (x *call) readEnded(p []byte) (n int, err error) {
	if x.closed {
		return 0, message.ErrBodyClosed
	}
	if rest := x.rest; rest != nil {
		n, _ = rest.Read(p)
		if rest.Len() > 0 {
			return n, nil
		}
		x.rest = nil
		if rest.whole {
			message.AddTrailer(&x.resp, rest.trailer)
			x.err = io.EOF
		}
	}
	return n, x.err
}

// keepBuffered decodes what is buffered. It needs x.mu, and does no I/O.
func (x *call) keepBuffered() {
	if x.reply.In.Buffered() == 0 {
		return
	}
	rest := new(bufferedRest)
	x.reply.In.BufferedOnly = true
	_, err := rest.ReadFrom(&x.reply)
	x.reply.In.BufferedOnly = false
	rest.whole, rest.trailer = err == nil, x.reply.Trailer
	x.rest = rest
}

// Close never waits: not for the server, and not for a Read that is under way.
func (b *body) Close() error {
	x := (*call)(b)
	x.mu.Lock()
	x.closed, x.rest = true, nil
	x.abortAndUnlock(message.ErrBodyClosed)
	x.upload.halt() // Whoever is ending the call, the caller may now reuse its request.
	return nil
}

// upgrade ends the call by giving its conn to the caller.
func (x *call) upgrade() io.ReadWriteCloser {
	c := x.conn
	x.upload.await(writeGrace)
	u := &upgraded{conn: c.wire.public(), early: bytes.Clone(x.reply.In.Unread())}
	c.handOver()
	x.end(exchange.Upgraded)
	return u
}

// upgraded is the body of a 101: the conn itself, in whatever protocol comes next.
type upgraded struct {
	conn  net.Conn
	early []byte // These bytes came with the head.
}

func (u *upgraded) Read(p []byte) (int, error) {
	if len(u.early) == 0 {
		return u.conn.Read(p)
	}
	n := copy(p, u.early)
	u.early = u.early[n:]
	return n, nil
}

func (u *upgraded) Write(p []byte) (int, error) { return u.conn.Write(p) }

func (u *upgraded) Close() error { return u.conn.Close() }

// CloseWrite is how httputil.ReverseProxy passes on a half-close.
func (u *upgraded) CloseWrite() error {
	if c, ok := u.conn.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return fmt.Errorf("CloseWrite: %w", http.ErrNotSupported)
}
