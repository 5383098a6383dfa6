package h2

import (
	"bytes"
	"runtime"
	"slices"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
)

const (
	// batchSize is where the writer stops adding to a write. It is the most
	// of other requests' bodies that a new request waits for.
	batchSize = 64 << 10
	// timedWrite is the unit of progress for HTTP2Config.WriteByteTimeout.
	timedWrite = 4 << 10
	// restAfter is how long the writer outlives its last write. A new one costs some
	// microseconds, which a conn in regular use should not pay.
	restAfter = 5 * time.Second
)

// outbox is the writer's state. Frames go into pending, under conn.mu, in the
// order in which they will be on the wire. Writing them there cannot fail.
type outbox struct {
	pending *bytes.Buffer
	framer  *http2.Framer
	encoder encoder

	running   bool      // The writer has a goroutine, or has ended for good.
	dismissed bool      // It is to end that goroutine when it finds nothing to write.
	awake     bool      // The writer will look for work before it sleeps.
	notify    []*stream // The head or the end of each of these is in the current write.

	writing    bool
	began      time.Duration // The current write began then.
	err        error         // Unless nil, it is what ended writing.
	failedAt   time.Duration
	closeTimer *time.Timer // If set, the writer owes a farewell, which this cuts short.
}

func (o *outbox) Write(p []byte) (int, error) { return o.pending.Write(p) }

// shrink lets go of the buffers, which must be empty.
func (o *outbox) shrink() {
	o.pending, o.framer = new(bytes.Buffer), http2.NewFramer(o, nil)
	o.notify = nil
	o.encoder.shrink()
}

func (c *conn) wakeWriter() {
	switch o := &c.out; {
	case o.awake:
	case o.running:
		o.awake = true
		c.writerWake.raise()
	default:
		o.awake, o.running = true, true
		go c.writeLoop()
	}
}

// dismissWriter has a writer that is not needed end its goroutine.
func (c *conn) dismissWriter() {
	c.out.dismissed = true
	c.wakeWriter()
}

// writeLoop ends when the conn closes, a write fails, or the writer is dismissed.
func (c *conn) writeLoop() {
	batch := new(bytes.Buffer)
	c.mu.Lock()
	for !c.closed && c.out.err == nil {
		holding := c.gatherRequests()
		if holding {
			c.sleep()
			continue
		}
		if c.othersRunnable() {
			c.unlock()
			runtime.Gosched()
			c.mu.Lock()
			if c.closed {
				break
			}
		}
		c.openStreams()
		c.sendBodies()
		if o := &c.out; o.pending.Len() == 0 && o.dismissed {
			o.running, o.awake, o.dismissed = false, false, false
			o.shrink()
			c.unlock()
			return
		}
		if c.out.pending.Len() == 0 {
			c.sleep()
			continue
		}
		batch, c.out.pending = c.out.pending, batch
		c.beginWrite()
		c.unlock()
		err := c.write(batch.Bytes())
		c.mu.Lock()
		c.endWrite(batch.Len(), err)
		c.prefaces.wrote(err)
		batch.Reset()
		if batch.Cap() > 4*batchSize { // The memory of a huge head is not kept.
			batch = new(bytes.Buffer)
		}
	}
	closeTimer, goAway := c.out.closeTimer, slices.Clone(c.out.pending.Bytes())
	c.unlock()
	if closeTimer != nil {
		c.sayFarewell(goAway, closeTimer)
	}
}

// sleep gives up conn.mu until there may be work.
func (c *conn) sleep() {
	c.out.awake = false
	c.unlock()
	<-c.writerWake
	c.mu.Lock()
}

// openStreams gives queued requests their ids, and encodes them in that order.
func (c *conn) openStreams() {
	if len(c.queue) == 0 {
		return
	}
	queue, taken, now := c.queue, 0, c.now()
	c.queue = nil
	for ; taken < len(queue) && c.out.pending.Len() < batchSize; taken++ {
		if s := queue[taken]; len(c.streams) < c.peer.maxStreams {
			c.open(s, now)
		} else {
			s.end(exchange.Unsent, errUnusable)
		}
	}
	c.queue = slices.Delete(queue, 0, taken)
	c.gathering.taken()
	c.expectAnswer(now)
}

func (c *conn) open(s *stream, now time.Duration) {
	s.id, s.openedAt = c.nextID, now
	c.nextID += 2
	c.streams[s.id] = s
	s.sendWindow = c.peer.streamWindow
	s.recvWindow.window = window{size: c.config.streamWindow, open: c.config.streamWindow}

	s.sentEnd = s.last && len(s.unsent) == 0 && len(s.trailers) == 0
	c.sendFields(s.id, s.fields, s.sentEnd)
	s.fields = nil
	if s.last && !s.sentEnd {
		for c.sendFrame(s) {
		}
		if !s.sentEnd {
			c.addSender(s)
		}
	}
	c.notifyAfterWrite(s)
}

func (c *conn) sendFields(id uint32, fields []hpack.HeaderField, endStream bool) {
	o, block := &c.out, &c.out.encoder.block
	for _, f := range fields {
		o.encoder.write(f)
	}
	first := block.Next(c.peer.maxFrame)
	_ = o.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: id, BlockFragment: first, EndStream: endStream, EndHeaders: block.Len() == 0,
	})
	for block.Len() > 0 {
		fragment := block.Next(c.peer.maxFrame)
		_ = o.framer.WriteContinuation(id, block.Len() == 0, fragment)
	}
	block.Reset()
	if block.Cap() > batchSize {
		o.encoder.shrink()
	}
	c.floodBudget.earn()
}

// notifyAfterWrite is for a stream whose head or end the writer has just taken.
// Most have nothing that waits for the write.
func (c *conn) notifyAfterWrite(s *stream) {
	if s.traced || s.pumpWake != nil || s.nudge.Times > 0 || c.config.headerTimeout > 0 {
		c.out.notify = append(c.out.notify, s)
	}
}

func (c *conn) beginWrite() {
	o := &c.out
	o.writing, o.began, o.dismissed = true, c.now(), false
	c.watchBy(o.began + c.blockWait())
	if limit := c.config.byteTimeout; limit > 0 {
		c.watchBy(o.began + limit)
	}
}

// write needs conn.mu to be free. It sets no deadline: the watch closes the
// socket instead, which works on any net.Conn.
func (c *conn) write(p []byte) error {
	for c.config.byteTimeout > 0 && len(p) > timedWrite {
		if _, err := c.link.Conn.Write(p[:timedWrite]); err != nil {
			return err
		}
		p = p[timedWrite:]
		c.mu.Lock()
		c.out.began = c.now()
		c.mu.Unlock()
	}
	_, err := c.link.Conn.Write(p)
	return err
}

func (c *conn) endWrite(size int, err error) {
	o := &c.out
	o.writing = false
	if err != nil {
		// A reply or a GOAWAY may lie unread, so the reader gets time to end the conn.
		o.err, o.failedAt = err, c.now()
		if c.goAway == nil {
			c.retire(exchange.Broken, err)
		}
		c.watchBy(o.failedAt + closeGrace)
	} else {
		c.noteWriteDone(size)
		for _, s := range o.notify {
			c.wrote(s)
		}
	}
	clear(o.notify)
	o.notify = o.notify[:0]
}

// wrote starts what waits for a stream's head or end to be on the wire.
func (c *conn) wrote(s *stream) {
	if s.traced || !s.headWritten && s.pumpWake != nil {
		s.wake.raise()
	}
	s.headWritten = true
	if !s.sentEnd || s.written {
		return
	}
	s.written = true
	s.pumpWake.raise()
	if s.ended || s.replyEnded {
		return
	}
	c.startNudging(s)
	if limit := c.config.headerTimeout; limit > 0 && !s.answered {
		s.timeout = time.AfterFunc(limit, func() {
			c.mu.Lock()
			defer c.unlock()
			if !s.answered {
				s.reset(http2.ErrCodeCancel, errHeaderTimeout)
			}
		})
	}
}
