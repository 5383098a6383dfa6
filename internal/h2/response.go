package h2

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2"
)

// interimBacklog is how far 1xx heads may run ahead of the caller's hook, even
// where the limit on a head is smaller.
const interimBacklog = 1 << 20

// onHeaders takes the result of fieldReader.read.
func (c *conn) onHeaders(frame http2.FrameHeader, block *fieldBlock, readErr error) error {
	s, err := c.streamOf(frame)
	if s != nil {
		s.heard = true
	}
	switch {
	case readErr != nil:
		return readErr
	case err != nil:
		return err
	}
	c.settle()
	c.pings.replied()
	switch {
	case s == nil:
		frame.Length = uint32(min(block.size, maxFrameSize))
		return c.tolerate(frame)
	case s.whole:
		s.reject(http2.ErrCodeStreamClosed, nil)
	case block.flaw != nil:
		s.reject(http2.ErrCodeProtocol, block.flaw)
	case s.answered:
		s.onTrailers(block)
	default:
		s.onHead(block)
	}
	return nil
}

func (s *stream) onHead(block *fieldBlock) {
	code, err := strconv.Atoi(block.status)
	switch {
	case !block.hasStatus:
		s.reject(http2.ErrCodeProtocol, malformed("missing status pseudo header"))
	case err != nil || len(block.status) != 3 || code < 100:
		s.reject(http2.ErrCodeProtocol, malformed("status pseudo header is not a three-digit code"))
	case code == http.StatusSwitchingProtocols: // RFC 9113, section 8.6
		s.reject(http2.ErrCodeProtocol, malformed("status 101, which HTTP/2 does not have"))
	case code < 200:
		s.onInterim(code, block)
	default:
		s.onFinal(code, block)
	}
}

func (s *stream) onInterim(code int, block *fieldBlock) {
	limit := s.conn.config.headerLimit
	if s.wantInterim {
		limit = max(limit, interimBacklog)
	}
	switch s.interimSize += block.size; {
	case block.endStream:
		s.reject(http2.ErrCodeProtocol, malformed("1xx informational response with END_STREAM flag"))
	case s.interimSize > limit:
		s.reject(http2.ErrCodeEnhanceYourCalm, errInterimHeaders)
	case s.wantInterim:
		s.interim = append(s.interim, interim{code, block.header})
	case code == http.StatusContinue && len(s.interim) == 0:
		s.interim = append(s.interim, interim{code: code})
	}
	s.wake.raise()
}

func (s *stream) onFinal(code int, block *fieldBlock) {
	c := s.conn
	s.response = http.Response{
		Status:        statusLine(code),
		StatusCode:    code,
		Proto:         "HTTP/2.0",
		ProtoMajor:    2,
		Header:        block.header,
		Trailer:       declaredTrailers(block.header),
		ContentLength: declaredLength(block.header["Content-Length"]),
		Body:          (*body)(s),
		TLS:           c.link.TLS,
	}
	res := &s.response
	if block.endStream && !s.isHead {
		res.ContentLength = max(res.ContentLength, 0)
	}
	s.remaining = res.ContentLength
	if s.isHead || code == http.StatusNoContent || code == http.StatusNotModified {
		s.remaining = 0
	}
	s.answered = true
	s.stopTimeout()
	now := c.source.lastRead()
	busy := c.gatherReplies(now, now-s.openedAt)
	s.intake.lapAt = now

	if code > 299 {
		s.stopSending()
	}
	switch {
	case block.endStream:
		s.endReply()
	case s.isHead: // nobody need close this body, so nothing may depend on that
		s.reset(http2.ErrCodeCancel, errBodyClosed)
	case busy && s.remaining > 0 && s.remaining <= minFrameSize:
		c.withholdHead(s, now)
	default:
		s.wake.raise()
	}
	// While an upload goes on, closing the body is the caller's way to stop it.
	if s.ended && s.remaining == 0 && (s.pumpWake == nil || s.sentEnd || s.isHead) {
		res.Body = http.NoBody
	}
}

func (s *stream) onTrailers(block *fieldBlock) {
	switch {
	case !block.endStream:
		s.reject(http2.ErrCodeProtocol, malformed("trailers without END_STREAM"))
	case block.hasStatus:
		s.reject(http2.ErrCodeProtocol, malformed("pseudo header in trailers"))
	default:
		s.trailer = block.header
		s.endReply()
	}
}

func statusLine(code int) string {
	if code == http.StatusOK {
		return "200 OK"
	}
	return strconv.Itoa(code) + " " + http.StatusText(code)
}

// declaredLength is -1 unless the values agree on a length. HTTP/2 does not
// frame by it, so a bad one can do no harm.
func declaredLength(values []string) int64 {
	if len(values) == 0 || slices.ContainsFunc(values[1:], func(v string) bool { return v != values[0] }) {
		return -1
	}
	n, err := strconv.ParseUint(values[0], 10, 63)
	if err != nil {
		return -1
	}
	return int64(n)
}

// declaredTrailers moves the Trailer field out of header, as keys with no values.
func declaredTrailers(header http.Header) http.Header {
	lines, ok := header["Trailer"]
	if !ok {
		return nil
	}
	delete(header, "Trailer")
	trailer := make(http.Header)
	for _, line := range lines {
		for key := range strings.SplitSeq(line, ",") {
			if key = trimSpace(key); key != "" {
				trailer[http.CanonicalHeaderKey(key)] = nil
			}
		}
	}
	return trailer
}
