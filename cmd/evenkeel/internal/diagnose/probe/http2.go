package probe

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// RFC 9113, section 6.5.2, gives these initial values.
const (
	defaultWindow    = 65535
	defaultFrameSize = 16384
	defaultTableSize = 4096
)

// http2Session speaks just enough HTTP/2 to see the frames that net/http hides.
// It writes to out, which is flushed before every read.
type http2Session struct {
	conn    net.Conn
	target  *target
	timeout time.Duration
	in      *bufio.Reader
	out     *bufio.Writer
	framer  *http2.Framer

	stream uint32 // It is the latest stream's id, or zero before the first.
	limits HTTP2
	// gotGoAway is set by a GOAWAY, and broken by a read that may have stopped
	// within a frame.
	gotGoAway, broken bool
}

func newHTTP2(conn net.Conn, t *target, timeout time.Duration) *http2Session {
	s := &http2Session{conn: conn, target: t, timeout: timeout, in: bufio.NewReader(conn), out: bufio.NewWriter(conn)}
	s.limits = HTTP2{StreamWindow: defaultWindow, ConnectionWindow: defaultWindow}
	s.framer = http2.NewFramer(s.out, s.in)
	s.framer.ReadMetaHeaders = hpack.NewDecoder(defaultTableSize, nil)
	s.framer.MaxHeaderListSize = maxHead
	s.framer.SetMaxReadFrameSize(defaultFrameSize)
	return s
}

func (s *http2Session) name() string { return http2Name }

func (s *http2Session) get() (*reply, error) { return s.request(false) }

func (s *http2Session) request(padded bool) (*reply, error) {
	r := &reply{start: time.Now()}
	if err := s.conn.SetDeadline(r.start.Add(s.timeout)); err != nil {
		return nil, err
	}
	if err := errors.Join(s.openStream(), s.writeRequest(padded), s.out.Flush()); err != nil {
		return nil, err
	}
	r.sent = time.Now()
	err := s.readReply(r)
	r.end = time.Now()
	if r.status != 0 && (isTimeout(err) || err == nil && r.size > maxBody) {
		r.abandoned, r.connLost = true, s.broken
		err = s.framer.WriteRSTStream(s.stream, http2.ErrCodeCancel)
	}
	if err != nil {
		return nil, err
	}
	if s.gotGoAway {
		r.closeReason = "the server sent GOAWAY with its first reply"
	}
	return r, nil
}

// openStream takes the next id, after the preface if it is the first. The
// windows that we grant outlast every body that we will read.
func (s *http2Session) openStream() error {
	if s.stream != 0 {
		s.stream += 2
		return nil
	}
	s.stream = 1
	_, err := io.WriteString(s.out, http2.ClientPreface)
	return errors.Join(err,
		s.framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: maxBody + defaultWindow}),
		s.framer.WriteWindowUpdate(0, 8*maxBody))
}

// writeRequest writes a GET. If padded, it ends with a DATA frame that carries
// nothing but counts against the windows.
func (s *http2Session) writeRequest(padded bool) (err error) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSize(0) // An empty table is valid whatever the server's setting.
	field := func(name, value string) {
		err = errors.Join(err, encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	field(":method", http.MethodGet)
	field(":scheme", s.target.url.Scheme)
	field(":authority", s.target.authority())
	field(":path", s.target.url.RequestURI())
	for name, values := range s.target.header {
		for _, value := range values {
			if name != "Host" {
				field(strings.ToLower(name), value)
			}
		}
	}
	if padded {
		field("content-length", "0")
	}
	first := block.Next(defaultFrameSize)
	err = errors.Join(err, s.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: s.stream, BlockFragment: first, EndHeaders: block.Len() == 0, EndStream: !padded,
	}))
	for block.Len() > 0 {
		more := block.Next(defaultFrameSize)
		err = errors.Join(err, s.framer.WriteContinuation(s.stream, block.Len() == 0, more))
	}
	if padded {
		// The frame is its Pad Length byte alone: HAProxy 2.6 misreads an empty
		// frame that has real padding.
		s.limits.ConnectionWindow--
		err = errors.Join(err, s.framer.WriteDataPadded(s.stream, true, nil, []byte{}))
	}
	return err
}

func (s *http2Session) readReply(r *reply) error {
	for ended := false; !ended && r.size <= maxBody; {
		frame, err := s.read()
		if err != nil {
			return err
		}
		if away, ok := frame.(*http2.GoAwayFrame); ok && away.LastStreamID < s.stream {
			return fmt.Errorf("%w (%v)", errGoAway, away.ErrCode)
		}
		if frame.Header().StreamID != s.stream {
			continue
		}
		switch f := frame.(type) {
		case *http2.MetaHeadersFrame:
			ended, err = f.StreamEnded(), s.takeHead(r, f)
		case *http2.DataFrame:
			ended = f.StreamEnded()
			r.size += int64(len(f.Data()))
		case *http2.RSTStreamFrame:
			err = fmt.Errorf("the server reset the stream with %v", f.ErrCode)
		}
		if err != nil {
			return err
		}
	}
	if r.status == 0 {
		return errMalformed
	}
	return nil
}

func (s *http2Session) takeHead(r *reply, f *http2.MetaHeadersFrame) error {
	if r.firstByte.IsZero() {
		r.firstByte = time.Now()
	}
	status, _ := strconv.Atoi(f.PseudoValue("status"))
	switch {
	case f.Truncated:
		return errHugeHead
	case r.status != 0 || status < http.StatusOK: // These are trailers, or a 1xx reply.
		return nil
	}
	r.status, r.header = status, make(http.Header)
	for _, field := range f.RegularFields() {
		r.header.Add(field.Name, field.Value)
	}
	return s.conn.SetDeadline(time.Now().Add(bodyTime))
}
