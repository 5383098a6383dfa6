package h2

import (
	"slices"

	"golang.org/x/net/http2"
)

// outflow shares the server's connection window among request bodies.
type outflow struct {
	window  int64
	granted int64     // It is the size of that window, as far as we can tell.
	early   int64     // It counts the bytes sent before the conn settled.
	senders []*stream // These have something for the writer, and the first has the next turn.
}

func (c *conn) addSender(s *stream) {
	s.sending = true
	c.outflow.senders = append(c.outflow.senders, s)
}

func (c *conn) dropSender(s *stream) {
	if !s.sending {
		return
	}
	s.sending = false
	c.outflow.senders = without(c.outflow.senders, s)
	if len(c.outflow.senders) == 0 {
		c.setWindowShut(false)
	}
}

// sendBodies lets the senders take turns, a frame each, until the batch is full
// or all that remain wait for credit.
func (c *conn) sendBodies() {
	f := &c.outflow
	for i := 0; i < len(f.senders) && c.out.pending.Len() < batchSize; {
		s := f.senders[i]
		if !c.sendFrame(s) {
			i++
			continue
		}
		f.senders = slices.Delete(f.senders, i, i+1)
		if len(s.unsent) > 0 || s.last && !s.sentEnd {
			f.senders = append(f.senders, s)
			continue
		}
		s.sending = false
		s.pumpWake.raise()
		if s.sentEnd {
			c.notifyAfterWrite(s)
			s.endIfComplete()
		}
	}
	c.setWindowShut(f.window <= 0 && len(f.senders) > 0)
}

// sendFrame takes the next frame of a request's body, or its trailers, and
// reports whether there was one that the windows allow.
func (c *conn) sendFrame(s *stream) bool {
	f := &c.outflow
	if s.sentEnd {
		return false
	}
	if len(s.unsent) == 0 && len(s.trailers) > 0 {
		c.sendFields(s.id, s.trailers, true)
		s.trailers, s.sentEnd = nil, true
		return true
	}
	n := min(int64(len(s.unsent)), int64(c.peer.maxFrame), max(s.sendWindow, 0), f.window)
	if n == 0 && len(s.unsent) > 0 {
		if c.peer.settled && !s.windowWaited { // Before that, the window is only the RFC's default.
			s.windowWaited = true
			c.events.windowStalls++
		}
		return false
	}
	s.sentEnd = s.last && n == int64(len(s.unsent)) && len(s.trailers) == 0
	_ = c.out.framer.WriteData(s.id, s.sentEnd, s.unsent[:n])
	s.unsent = s.unsent[n:]
	s.sendWindow -= n
	f.window -= n
	if !c.peer.settled {
		f.early += n
	}
	c.floodBudget.expectUpdates(n)
	return true
}

func (c *conn) onWindowUpdate(frame *http2.WindowUpdateFrame) error {
	f, credit := &c.outflow, int64(frame.Increment)
	if frame.StreamID == 0 {
		f.window += credit
		if f.window > maxWindow {
			return violated(http2.ErrCodeFlowControl, "connection window overflows")
		}
		if size := f.window + f.early; size > f.granted {
			f.granted = size
			c.trySettling()
			c.publish()
		}
		c.setWindowShut(false)
	} else if s, err := c.streamOf(frame.FrameHeader); err != nil {
		return err
	} else if s != nil {
		s.sendWindow += credit
		if s.sendWindow > maxWindow {
			s.reject(http2.ErrCodeFlowControl, nil)
		}
	}
	if len(f.senders) > 0 {
		c.wakeWriter()
	}
	if c.floodBudget.takeUpdate() {
		return nil
	}
	return c.chargeFrame(frame.FrameHeader)
}

// resizeStreamWindows applies SETTINGS_INITIAL_WINDOW_SIZE, which may leave a
// window negative (RFC 9113, section 6.9.2).
func (c *conn) resizeStreamWindows(size int64) error {
	change := size - c.peer.streamWindow
	if change == 0 {
		return nil
	}
	c.peer.streamWindow = size
	for _, s := range c.streams {
		s.sendWindow += change
		if s.sendWindow > maxWindow {
			return violated(http2.ErrCodeFlowControl, "window of stream %d overflows", s.id)
		}
	}
	return nil
}
