package h2

import (
	"bufio"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// source is the socket as the reader sees it.
type source struct {
	conn   *conn
	err    error        // It tells an I/O error from a bad frame. Only the reader uses it.
	readAt atomic.Int64 // It keeps a slow frame from being taken for silence.
	water  lowWater
}

func (s *source) Read(p []byte) (int, error) {
	s.water.beforeRead()
	n, err := s.conn.link.Conn.Read(p)
	if n > 0 {
		s.water.afterRead(n)
		s.readAt.Store(int64(s.conn.now()))
		return n, nil // An error will come again.
	}
	s.err = err
	return 0, err
}

func (s *source) lastRead() time.Duration { return time.Duration(s.readAt.Load()) }

// readLoop ends with the conn.
func (c *conn) readLoop() {
	framer := http2.NewFramer(nil, bufio.NewReaderSize(&c.source, c.config.readBuffer))
	framer.SetMaxReadFrameSize(c.config.readFrame)
	framer.SetReuseFrames()
	fields := newFieldReader(framer, &c.config)
	var err error
	for err == nil {
		err = c.readFrame(framer, fields)
	}
	if c.source.err != nil || err == errClosed || err == io.ErrNoProgress {
		c.lost(err)
		return
	}
	v := asViolation(err, framer.ErrorDetail())
	c.config.countError("read_frame_conn_error_", v.code)
	c.closeWithError(exchange.ProtocolError, v)
}

func asViolation(err, detail error) *violation {
	if v, ok := errors.AsType[*violation](err); ok {
		return v
	}
	if code, ok := errors.AsType[http2.ConnectionError](err); ok {
		if detail == nil {
			return &violation{http2.ErrCode(code), "invalid frame"}
		}
		return &violation{http2.ErrCode(code), detail.Error()}
	}
	if errors.Is(err, http2.ErrFrameTooLarge) {
		return &violation{http2.ErrCodeFrameSize, err.Error()}
	}
	if err == io.ErrUnexpectedEOF {
		return &violation{http2.ErrCodeFrameSize, "frame too short for its flags"}
	}
	return &violation{http2.ErrCodeProtocol, err.Error()}
}

func (c *conn) readFrame(framer *http2.Framer, fields *fieldReader) error {
	header, err := framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	frame, err := framer.ReadFrameForHeader(header)
	// Any other stream error is in HEADERS, and has cost us the HPACK state.
	_, zeroCredit := err.(http2.StreamError)
	if err != nil && (!zeroCredit || header.Type != http2.FrameWindowUpdate) {
		return err
	}
	var block fieldBlock
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		block, err = fields.read(f)
	case *http2.RSTStreamFrame:
		c.config.countError("recv_rststream_", f.ErrCode)
	case *http2.GoAwayFrame:
		if f.ErrCode != http2.ErrCodeNo {
			c.config.countError("recv_goaway_", f.ErrCode)
		}
	}

	c.mu.Lock()
	defer c.unlock()
	switch {
	case c.closed:
		return errClosed
	case !c.peer.known && (header.Type != http2.FrameSettings || header.Flags.Has(http2.FlagSettingsAck)):
		return violated(http2.ErrCodeProtocol, "the server began with %v, not with its SETTINGS", header.Type)
	case c.out.pending.Len() > maxBacklog:
		return violated(http2.ErrCodeEnhanceYourCalm, "the server sends frames and does not read their answers")
	}
	c.notePeerAlive()
	switch f := frame.(type) {
	case *http2.DataFrame:
		return c.onData(f)
	case *http2.HeadersFrame:
		return c.onHeaders(header, &block, err)
	case *http2.WindowUpdateFrame:
		return c.onWindowUpdate(f)
	case *http2.RSTStreamFrame:
		err = c.onReset(f)
	case *http2.SettingsFrame:
		err = c.onSettings(f)
	case *http2.PingFrame:
		c.onPing(f)
	case *http2.GoAwayFrame:
		c.onGoAway(f)
	case *http2.PushPromiseFrame:
		err = violated(http2.ErrCodeProtocol, "PUSH_PROMISE, although push is disabled")
	case nil: // This is a WINDOW_UPDATE of zero (RFC 9113, section 6.9).
		var s *stream
		s, err = c.streamOf(header)
		if s != nil {
			s.reject(http2.ErrCodeProtocol, nil)
		}
	}
	if err != nil {
		return err
	}
	return c.chargeFrame(header)
}

// streamOf returns a frame's stream, or nil if that has ended. One that we never
// opened is a violation (RFC 9113, section 5.1).
func (c *conn) streamOf(frame http2.FrameHeader) (*stream, error) {
	if frame.StreamID%2 == 0 || frame.StreamID >= c.nextID {
		return nil, violated(http2.ErrCodeProtocol, "%v on stream %d, which was never opened", frame.Type, frame.StreamID)
	}
	return c.streams[frame.StreamID], nil
}
