package h2

import (
	"io"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	// maxStreamWindow fills 1 Gbit/s at an RTT of 250 ms.
	maxStreamWindow = 32 << 20
	// growthBudget bounds what all the windows of a conn's streams have gained.
	growthBudget = 64 << 20
)

// A window is credit that we give the server.
type window struct {
	size int64
	open int64 // The server may still send this much.
	owed int64 // We are done with this much, and have not yet given it back.
}

// free counts n bytes as done with, and returns the credit to send, if enough
// is owed to be worth a frame. Most of the window thus stays open.
func (w *window) free(n int64) (credit int64) {
	w.owed += n
	if w.owed == 0 || w.owed < w.size/8 {
		return 0
	}
	credit, w.owed = w.owed, 0
	w.open += credit
	return credit
}

// inflow is the connection's receive window. Unless the user caps it, its credit
// goes back as data arrives, so that unread bodies starve nobody; each stream's
// own window then bounds its memory.
type inflow struct {
	window
	grown int64 // This much of growthBudget is in use.
}

// recvWindow is a stream's receive window, whose credit goes back as the caller reads.
type recvWindow struct {
	window
	grown       int64
	sample      int64 // It counts the bytes read since sampleStart.
	sampleStart time.Duration
}

func (c *conn) sendWindowUpdate(id uint32, credit int64) {
	if credit > 0 && !c.closed {
		_ = c.out.framer.WriteWindowUpdate(id, uint32(credit))
		c.wakeWriter()
	}
}

func (c *conn) onData(frame http2.FrameHeader, data []byte) error {
	s, err := c.streamOf(frame)
	if err != nil {
		return err
	}
	size := int64(frame.Length) // The size includes padding.
	c.inflow.open -= size
	if c.inflow.open < 0 {
		return violated(http2.ErrCodeFlowControl, "DATA exceeds the connection's window")
	}
	c.pings.replied()
	kept := 0
	if s != nil {
		s.recvWindow.open -= size
		if s.recvWindow.open < 0 {
			return violated(http2.ErrCodeFlowControl, "DATA exceeds the window of stream %d", s.id)
		}
		kept = s.receive(data, frame.Flags.Has(http2.FlagDataEndStream))
		c.freeStream(s, size-int64(kept))
	}
	if c.config.capBuffered {
		c.freeConn(size - int64(kept))
	} else {
		c.freeConn(size)
	}
	switch {
	case kept > 0:
		c.floodBudget.earn()
	case s == nil && len(data) > 0 && c.floodBudget.takeLateData(size):
	default:
		return c.chargeFrame(frame)
	}
	return nil
}

// receive buffers a DATA frame's payload, and returns how much of it.
func (s *stream) receive(data []byte, last bool) int {
	s.replyBegun = true
	switch {
	case s.replyEnded:
		s.reject(http2.ErrCodeStreamClosed, nil)
		return 0
	case !s.answered:
		s.reject(http2.ErrCodeProtocol, fields.Malformed("DATA before the response's HEADERS"))
		return 0
	case s.lingering && len(data) > 0:
		s.reset(http2.ErrCodeCancel, errBodyClosed)
		return 0
	case s.remaining >= 0 && int64(len(data)) > s.remaining:
		data = data[:s.remaining]
		s.received.write(data)
		s.reset(http2.ErrCodeProtocol, message.ErrResponseTooLong)
		return len(data)
	case s.remaining >= 0:
		s.remaining -= int64(len(data))
	}
	s.received.write(data)
	if last {
		s.endReply()
	} else {
		s.wake.raise()
	}
	return len(data)
}

// endReply handles the server's END_STREAM. As in net/http, an upload that the
// server has neither refused nor reset goes on, and keeps the slot.
func (s *stream) endReply() {
	s.replyEnded = true
	switch {
	case s.lingering: // The caller keeps the error with which it left.
	case s.remaining > 0:
		s.err = io.ErrUnexpectedEOF
	default:
		s.err = io.EOF
	}
	s.endIfComplete()
	if !s.ended {
		s.conn.stopNudging(s)
		s.wake.raise()
	}
}

func (c *conn) freeConn(n int64) {
	w := &c.inflow.window
	if c.config.capBuffered && w.open < w.size/4 { // Unread bodies hold the rest.
		n, w.owed = n+w.owed, 0
		w.open += n
		c.sendWindowUpdate(0, n)
		return
	}
	c.sendWindowUpdate(0, w.free(n))
}

func (c *conn) freeStream(s *stream, n int64) {
	if s.ended || s.replyEnded {
		return
	}
	if credit := s.recvWindow.free(n); credit > 0 {
		c.sendWindowUpdate(s.id, credit+c.grow(&s.recvWindow, credit))
	}
}

// grow doubles a window of which the caller has read half within a round trip
// and a half, and returns the gain. A window thus ends at three times the
// path's bandwidth-delay product or more, ahead of TCP's own, and that of a
// slow reader stays as it is. This needs no PING.
func (c *conn) grow(w *recvWindow, read int64) int64 {
	w.sample += read
	if !c.config.growWindows || w.sample < w.size/2 {
		return 0
	}
	now := c.now()
	took := now - w.sampleStart
	w.sample, w.sampleStart = 0, now
	if took >= c.pings.rtt*3/2 {
		return 0
	}
	gain := min(w.size, maxStreamWindow-w.size, growthBudget-c.inflow.grown)
	w.size += gain
	w.open += gain
	w.grown += gain
	c.inflow.grown += gain
	return gain
}

// consumed returns the credit for bytes that the caller has read.
func (c *conn) consumed(s *stream, n int) {
	c.freeStream(s, int64(n))
	if c.config.capBuffered {
		c.freeConn(int64(n))
	}
}

// discard drops what an ended stream has buffered.
func (c *conn) discard(s *stream) {
	c.consumed(s, s.received.size)
	s.received.reset()
}
