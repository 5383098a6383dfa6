package h2

import (
	"crypto/tls"
	"errors"
	"io"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
)

// closeGrace is how long a closed conn's socket stays open, for our farewell to be
// written or for the replies that came before a write error to be read.
const closeGrace = 250 * time.Millisecond

// Close implements exchange.Conn.
func (c *conn) Close(reason exchange.Reason) { c.closeWithError(reason, errClosed) }

// closeWithError ends the conn, and every exchange on it with err. A violation is first
// reported to the server.
func (c *conn) closeWithError(reason exchange.Reason, err error) {
	v, violated := err.(*violation)
	c.mu.Lock()
	if c.closed {
		c.unlock()
		return
	}
	c.closed = true
	if c.retired == 0 {
		c.retired = reason
	}
	c.refusal = err
	c.prefaces.abandon()
	c.publish()
	c.watch.alarm.stop()
	c.nudges.alarm.stop()
	c.gathering.alarm.stop()
	c.rounds.alarm.stop()
	c.peer.settleAlarm.stop()
	c.out.pending.Reset()
	if violated {
		_ = c.out.framer.WriteGoAway(0, v.code, []byte(v.detail))
	}
	quiet := c.slots == 0 && !c.watch.silent && !c.watch.blocked && reason != exchange.Dead
	farewell := c.out.err == nil && (violated || quiet && c.ownTLS() != nil)
	// An idle socket of ours takes an alert at once, and its descriptor may be needed now.
	_, plain := c.link.Raw.(*sock.Conn)
	byWriter := farewell && (violated || c.out.writing || !plain)
	if byWriter {
		c.out.closeTimer = time.AfterFunc(closeGrace, c.closeSocket)
	}
	if byWriter || c.out.running {
		c.wakeWriter()
	}
	c.unlock()

	if !farewell {
		c.closeSocket()
	} else if !byWriter {
		c.sayFarewell(nil, time.AfterFunc(closeGrace, c.closeSocket))
	}
	c.keeper.Closed(reason)

	c.mu.Lock()
	defer c.unlock()
	c.failQueued(err)
	for _, s := range c.streams {
		if s.replyBegun {
			s.end(exchange.Failed, err)
		} else {
			s.end(exchange.Unanswered, err)
		}
	}
}

// ownTLS is the layer of TLS that closing the socket would cut short, or nil.
func (c *conn) ownTLS() *tls.Conn {
	secure, _ := c.link.Conn.(*tls.Conn)
	if raw, _ := c.link.Raw.(*tls.Conn); raw == secure {
		return nil
	}
	return secure
}

// sayFarewell writes the last frames and TLS's closing alert (RFC 8446, section
// 6.1), and closes the socket, unless closeTimer has done that first. It needs
// conn.mu to be free.
func (c *conn) sayFarewell(frames []byte, closeTimer *time.Timer) {
	if len(frames) > 0 {
		_, _ = c.link.Conn.Write(frames)
	}
	if secure := c.ownTLS(); secure != nil {
		_ = secure.CloseWrite()
	}
	if closeTimer.Stop() {
		c.closeSocket()
	}
}

// closeSocket closes the socket beneath TLS, whose closing alert could block for seconds.
func (c *conn) closeSocket() {
	if _, secure := c.link.Raw.(interface{ ConnectionState() tls.ConnectionState }); secure {
		go c.link.Raw.Close() // The user's own TLS bounds the time that this takes.
		return
	}
	c.link.Raw.Close()
}

// retire stops the conn from opening streams.
func (c *conn) retire(reason exchange.Reason, refusal error) {
	if c.closed {
		return
	}
	c.retired, c.refusal = reason, refusal
	c.publish()
	c.failQueued(refusal)
}

// failQueued fails the requests of which nothing has been written.
func (c *conn) failQueued(err error) {
	queue := c.queue
	c.queue = nil
	for _, s := range queue {
		s.end(exchange.Unsent, err)
	}
}

// lost ends the conn after an I/O error.
func (c *conn) lost(err error) {
	reason := exchange.Broken
	c.mu.Lock()
	switch {
	case c.goAway != nil:
		reason, err = exchange.GoAway, c.goAway
	case c.slots == 0:
		reason = exchange.PeerClosed
	}
	c.unlock()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	c.closeWithError(reason, err)
}
