package h2

import (
	"errors"
	"io"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// A reader turns bytes into frames. It belongs to the goroutine of readLoop.
type reader struct {
	input  input
	framer *http2.Framer
	fields *fieldReader
}

// readLoop ends with the conn.
func (c *conn) readLoop() {
	size := clearReadBuffer
	if c.link.TLS != nil {
		size = secureReadBuffer
	}
	r := &reader{input: input{from: &c.source, own: make([]byte, max(size, c.config.readBuffer))}}
	r.framer = http2.NewFramer(nil, &r.input)
	r.framer.SetMaxReadFrameSize(c.config.readFrame)
	r.fields = newFieldReader(r.framer, &c.config)
	var err error
	for err == nil {
		if err = r.input.awaitFrame(); err == nil {
			err = c.readFrame(r)
		}
	}
	if c.source.err != nil || err == errClosed {
		c.lost(err)
		return
	}
	v := asViolation(err, r.framer.ErrorDetail())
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

// readData returns the content of a DATA frame where it lies (RFC 9113, section
// 6.1). The framer would copy it, and keep a buffer as large as the largest.
func (r *reader) readData(header http2.FrameHeader) ([]byte, error) {
	payload, err := r.input.take(int(header.Length))
	switch {
	case err != nil || !header.Flags.Has(http2.FlagDataPadded):
		return payload, err
	case len(payload) == 0:
		return nil, io.ErrUnexpectedEOF
	case int(payload[0]) >= len(payload):
		return nil, violated(http2.ErrCodeProtocol, "DATA with more padding than payload")
	}
	return payload[1 : len(payload)-int(payload[0])], nil
}

func (c *conn) readFrame(r *reader) error {
	header, err := r.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	var frame http2.Frame
	var data []byte
	if header.Type == http2.FrameData {
		data, err = r.readData(header)
	} else {
		frame, err = r.framer.ReadFrameForHeader(header)
	}
	// Any other stream error is in HEADERS, and has cost us the HPACK state.
	_, zeroCredit := err.(http2.StreamError)
	if err != nil && (!zeroCredit || header.Type != http2.FrameWindowUpdate) {
		return err
	}
	var block fieldBlock
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		block, err = r.fields.read(f)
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
	if header.Type == http2.FrameData {
		return c.onData(header, data)
	}
	switch f := frame.(type) {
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
