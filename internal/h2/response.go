package h2

import (
	"net/http"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/fields"
)

// interimBacklog is how far 1xx heads may run ahead of the caller's hook, even
// where the limit on a head is smaller.
const interimBacklog = 1 << 20

// onHeaders takes the result of fieldReader.read.
func (c *conn) onHeaders(frame http2.FrameHeader, block *fieldBlock, readErr error) error {
	s, err := c.streamOf(frame)
	if s != nil {
		s.replyBegun = true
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
		frame.Length = uint32(min(block.Size, maxFrameSize))
		return c.chargeFrame(frame)
	case s.replyEnded:
		s.reject(http2.ErrCodeStreamClosed, nil)
	case block.streamErr != nil:
		s.reject(http2.ErrCodeProtocol, block.streamErr)
	case s.answered:
		s.onTrailers(block)
	default:
		s.onHead(block)
	}
	return nil
}

func (s *stream) onHead(block *fieldBlock) {
	switch code, err := block.Code(); {
	case err != nil:
		s.reject(http2.ErrCodeProtocol, err)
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
	s.interimSize += block.Size
	switch {
	case block.endStream:
		s.reject(http2.ErrCodeProtocol, fields.Malformed("1xx informational response with END_STREAM flag"))
	case s.interimSize > limit:
		s.reject(http2.ErrCodeEnhanceYourCalm, errInterimHeaders)
	case s.wantInterim:
		s.interim = append(s.interim, interim{code, block.Header})
	case code == http.StatusContinue && len(s.interim) == 0:
		s.interim = append(s.interim, interim{code: code})
	}
	s.wake.raise()
}

func (s *stream) onFinal(code int, block *fieldBlock) {
	c := s.conn
	res := &s.response
	block.Response(res, code, 2)
	res.Body, res.TLS = (*body)(s), c.link.TLS
	if block.endStream && !s.isHead {
		res.ContentLength = max(res.ContentLength, 0)
	}
	s.remaining = fields.BodyLength(res, s.isHead)
	s.answered = true
	s.stopTimeout()
	now := c.source.lastRead()
	c.watch.usual.Add(now - s.openedAt)
	busy := c.gatherReplies(now, now-s.openedAt)
	s.recvWindow.sampleStart = now

	if fields.StopsUpload(code) {
		s.stopSending()
	}
	switch {
	case block.endStream:
		s.endReply()
	case s.isHead: // Nobody need close this body, so nothing may depend on that.
		s.abandon(errBodyClosed)
	case busy && s.remaining > 0 && s.remaining <= minFrameSize:
		c.withholdHead(s, now)
	default:
		s.wake.raise()
	}
	// While an upload goes on, closing the body is the caller's way to stop it.
	if (s.ended || s.lingering) && s.remaining == 0 && (s.pumpWake == nil || s.sentEnd || s.isHead) {
		res.Body = http.NoBody
	}
}

func (s *stream) onTrailers(block *fieldBlock) {
	switch trailer, err := block.Trailers(); {
	case !block.endStream:
		s.reject(http2.ErrCodeProtocol, fields.Malformed("trailers without END_STREAM"))
	case err != nil:
		s.reject(http2.ErrCodeProtocol, err)
	default:
		s.trailer = trailer
		s.endReply()
	}
}
