package inbound

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"runtime/debug"
	"time"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/h1wire"
)

const (
	// parkAfter is how long a connection may be idle before it gives up its buffer
	// and its goroutine's grown stack. It may do so after half of that.
	parkAfter = 2 * time.Second

	// firstRequestGrace is how long a drain waits for a new connection to speak.
	firstRequestGrace = time.Second

	// maxEmptyLines may come before a request (RFC 9112, section 2.2). Some
	// callers send one after a body.
	maxEmptyLines = 2

	// A caller that is still sending when its last reply is sent gets this long to
	// stop, or to fall silent. A close before that would be a reset, which can
	// destroy the reply. The limits are nginx's.
	lingerTime, lingerSilence = 30 * time.Second, 5 * time.Second
	// drainLinger takes the place of lingerTime in a drain.
	drainLinger = 500 * time.Millisecond

	// http2Preface is as much of HTTP/2's opening as looks like a head.
	http2Line, http2Preface = "PRI * HTTP/2.0\r\n", http2Line + "\r\n"
)

// An http1Conn serves the requests of one HTTP/1 connection in turn. It has one
// goroutine at a time, which ends with the connection or hands over to the next.
type http1Conn struct {
	listener *Listener
	socket   *socket
	source   source
	outlet   outlet
	decoder  h1wire.Decoder
	watch    hangUpWatch
	stream   http1Stream
	scope    *Scope // It is nil until a request needs one.

	used       bool      // A request has been served.
	idleSince  time.Time // It may be early by lateAfter.
	emptyLines int
	dropUntil  time.Time // Unless it is zero, the rest of a request is being dropped until then.
}

// serveHTTP1 serves on conn, which is s or TLS over it.
func (l *Listener) serveHTTP1(s *socket, conn net.Conn) {
	s.timed = true
	c := &http1Conn{listener: l, socket: s, idleSince: time.Now()}
	c.source.conn, c.source.socket = conn, s
	c.decoder = h1wire.Decoder{In: h1wire.Input{Source: &c.source, Size: h1wire.SmallestBuffer}, Rules: h1wire.Strict}
	c.outlet.conn, c.outlet.socket = conn, s
	c.watch.source, c.watch.outlet, c.watch.in = &c.source, &c.outlet, &c.decoder.In
	c.stream.c, c.stream.conn = c, &c.outlet
	l.http1.add(c)
	c.serve()
}

func (c *http1Conn) serve() {
	for {
		err := c.awaitRequest()
		if h1wire.IsInterruption(err) {
			c.release()
			go c.parked()
			return
		}
		if err != nil {
			c.close()
			return
		}
		if !c.serveRequest() {
			return
		}
	}
}

// awaitRequest returns once a request has begun, or it is time to park.
func (c *http1Conn) awaitRequest() error {
	for in := &c.decoder.In; ; {
		unread := in.Unread()
		if bytes.HasPrefix(unread, []byte("\r\n")) && c.emptyLines < maxEmptyLines {
			in.Skip(len("\r\n"))
			c.emptyLines++
			continue
		}
		if len(unread) > 0 && string(unread) != "\r" {
			return nil
		}
		if len(unread) > 0 { // It is half of an empty line, which cannot be parked.
			c.source.limit(time.Now().Add(headTimeout))
		} else {
			c.source.limitIdle(c.idleSince.Add(parkAfter), parkAfter/2)
		}
		if err := in.Fill(); err != nil {
			if len(unread) > 0 && h1wire.IsInterruption(err) {
				return nil
			}
			return err
		}
	}
}

// parked waits for the next request with a new, small stack and no buffer.
func (c *http1Conn) parked() {
	limit, grace := idleTimeout, quietTime
	if !c.used {
		limit, grace = headTimeout, firstRequestGrace
	}
	c.source.limitIdle(c.idleSince.Add(limit), 0)
	err := c.source.awaitByte()
	if h1wire.IsInterruption(err) && c.source.isLeaving() {
		c.source.limit(time.Now().Add(grace))
		err = c.source.awaitByte()
	}
	if err != nil {
		c.close()
		return
	}
	c.serve()
}

// release gives up all that a connection without a request can do without.
func (c *http1Conn) release() {
	c.decoder.In.Free()
	c.stream.discard()
	c.stream.head = parsedHead{}
	if c.scope != nil {
		c.scope.close()
	}
	c.scope = nil
}

// close ends the connection in good order, with TLS's closing alert.
func (c *http1Conn) close() {
	c.release()
	c.source.conn.Close()
	c.socket.decide()
	c.listener.http1.remove(c)
}

// serveRequest reports whether another may follow. If not, it has ended the connection.
func (c *http1Conn) serveRequest() bool {
	s := &c.stream
	spare := s.head.Header
	s.head = parsedHead{Request: Request{Major: 1, Minor: 1, Began: time.Now()}}
	text, fault, err := c.readHead()
	switch {
	case err != nil:
		c.close()
		return false
	case !c.used && string(text) == http2Preface:
		c.listener.queue.put(c.takeOver())
		c.socket.decide()
		c.listener.http1.remove(c)
		return false
	case fault == 0:
		fault = s.head.parse(string(text), spare) // The copy keeps every string out of the buffer.
		c.decoder.In.Skip(len(text))
	}
	c.socket.decide()
	s.head.Fault = fault
	if c.decoder.In.Buffered() == 0 {
		c.decoder.In.Free()
	}
	c.used, c.emptyLines, c.idleSince = true, 0, s.head.Began
	if c.handle() {
		c.idleSince = time.Now()
	}
	if s.ending == replied && !s.closing && (s.head.Length == 0 || c.endBody()) {
		c.decoder.Reset()
		return true
	}
	c.finish()
	return false
}

// endBody drops what the handler has left of a body, and reports whether it all came.
func (c *http1Conn) endBody() bool {
	c.source.resume() // The handler may have interrupted a read, or have just missed one.
	if c.stream.bodyEnded.Load() {
		return true
	}
	c.dropUntil = time.Now().Add(lingerTime)
	c.source.limitIdle(c.dropUntil, 0)
	if _, err := io.Copy(io.Discard, &c.decoder); err != nil {
		return false
	}
	c.idleSince, c.dropUntil = time.Now(), time.Time{}
	return true
}

// readHead buffers a head, and returns it unread. An error means that nobody is
// left to refuse.
func (c *http1Conn) readHead() ([]byte, Fault, error) {
	in, head := &c.decoder.In, &c.stream.head
	lineChecked := false
	for waited := false; ; waited = true {
		scanned := c.decoder.Scanned
		n, unread := c.decoder.FindEmptyLine(), in.Unread()
		if n > 0 && n <= maxHead {
			if waited {
				head.Began = time.Now()
			}
			return unread[:n], 0, nil
		}
		// A caller of another protocol may send a line, or less, and then wait.
		if !httpguts.IsTokenRune(rune(unread[0])) {
			return nil, BadHead, nil
		}
		if end := bytes.IndexByte(unread[scanned:], '\n'); end >= 0 && !lineChecked {
			lineChecked = true
			if line := string(unread[:scanned+end+1]); c.used || line != http2Line {
				if fault := head.parseRequestLine(line); fault != 0 {
					return nil, fault, nil
				}
			}
		}
		if len(unread) >= maxHead {
			return nil, LargeHead, nil
		}
		since := head.Began
		if !c.used {
			since = c.idleSince
		}
		c.source.limit(since.Add(headTimeout))
		c.source.owesAck = !waited
		switch err := in.Fill(); {
		case h1wire.IsInterruption(err):
			return nil, SlowHead, nil
		case err == io.EOF:
			return nil, BadHead, nil
		case err != nil:
			return nil, 0, err
		}
	}
}

// handle runs the handler, and reports whether its reply was late.
func (c *http1Conn) handle() (late bool) {
	if c.scope != nil && c.scope.ctx.Err() != nil {
		c.scope.close()
		c.scope = nil
	}
	if c.scope == nil {
		c.scope = newScope(c.listener.alive)
	}
	c.stream.begin()
	c.outlet.begun = false // Nobody else uses it between requests.
	c.watch.begin(c.scope, c.stream.head.Length == 0)
	defer func() {
		if cause := recover(); cause != nil {
			c.stream.ending = broken
			c.listener.errorLog.Printf("panic serving %s: %v\n%s", c.socket.RemoteAddr(), cause, debug.Stack())
		}
		c.scope.StopAlarm()
		late = c.watch.end()
	}()
	c.listener.handler.Serve(&c.stream)
	return false
}

// finish ends the connection after its last request.
func (c *http1Conn) finish() {
	s := &c.stream
	switch {
	case s.ending == broken && s.head.Old():
		c.socket.reset() // In HTTP/1.0 a close is how a body ends.
	case s.ending == broken:
		c.socket.Close()
	case s.ending == replied && (!s.head.last || s.head.Fault != 0 || !s.bodyEnded.Load() || c.decoder.In.Buffered() > 0):
		c.linger()
	}
	c.close()
}

// closeWrite ends our side. It may be repeated.
func (c *http1Conn) closeWrite() {
	_ = closeWrite(c.source.conn) // If it fails, so does the next read.
	_ = c.socket.CloseWrite()     // TLS does not pass it on.
}

// linger ends our side, and drops what the caller still sends until it ends its own.
func (c *http1Conn) linger() {
	c.closeWrite()
	c.release()
	c.source.resume()
	buf := h1wire.NewBuffer(h1wire.SmallestBuffer)
	defer buf.Free()
	drop := func() error {
		_, err := c.source.Read(buf.Bytes)
		return err
	}
	var err error
	for end := cmp.Or(c.dropUntil, time.Now().Add(lingerTime)); err == nil; err = drop() {
		c.source.limitIdle(time.Now().Add(min(time.Until(end), lingerSilence)), 0)
	}
	if h1wire.IsInterruption(err) && c.source.isLeaving() {
		c.source.limit(time.Now().Add(drainLinger))
		for drop() == nil {
		}
	}
}

// takeOver gives the connection to another protocol.
func (c *http1Conn) takeOver() *takenOver {
	t := &takenOver{Conn: c.source.conn, conn: c.socket.conn, ahead: bytes.Clone(c.decoder.In.Unread())}
	c.decoder.In.Free()
	c.source.limit(time.Time{})
	c.socket.timed = false
	return t
}
