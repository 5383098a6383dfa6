package h3

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// A piece is enough of a body to keep QUIC's sender busy, behind room for the
// header of its frame.
type piece [frameHeaderRoom + 32<<10]byte

var pieces = sync.Pool{New: func() any { return new(piece) }}

// A pump sends a body that is large or may block. Its goroutine ends with the
// body, or when the stream stops sending.
type pump struct {
	stream  *stream
	request *http.Request
	trace   message.Tracer
	// It has either the source, or the frames of a small body that the server's
	// window could not take at once.
	source message.SizedReader
	frames []byte
}

func (p *pump) run() {
	s, body := p.stream, p.source.Body
	defer body.Done()
	// When the server stops the upload, the pump may be blocked in the source.
	defer context.AfterFunc(s.quic.Context(), func() {
		s.stopSending()
		s.startTimeout()
		body.Done()
	})()

	var err error
	if body == nil {
		err = p.write(p.frames)
	} else {
		err = p.sendBody()
		if err == nil {
			err = p.sendTrailers()
		}
	}
	switch err {
	case nil:
		s.endRequest(p.trace)
	case message.ErrAbandoned:
		s.stopSending()
		s.startTimeout()
	default:
		s.wroteRequest(p.trace, err)
		s.interrupt(exchange.Failed, err)
	}
	s.wroteRequest(p.trace, message.ErrAbandoned)
}

func (p *pump) sendBody() error {
	s := p.stream
	if s.proceed != nil {
		timer := time.NewTimer(s.conn.settings.ExpectContinueTimeout)
		defer timer.Stop()
		select {
		case <-s.proceed:
		case <-timer.C:
		case <-s.quic.Context().Done():
			return message.ErrAbandoned
		}
	}
	buf := pieces.Get().(*piece)
	defer pieces.Put(buf)
	for {
		n, err := p.source.Read(buf[frameHeaderRoom:])
		if err != nil && err != io.EOF {
			return err
		}
		if n > 0 {
			header := appendFrameHeader(make([]byte, 0, frameHeaderRoom), frameData, n)
			frame := buf[frameHeaderRoom-len(header) : frameHeaderRoom+n]
			copy(frame, header)
			if err := p.write(frame); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		}
	}
}

func (p *pump) sendTrailers() error {
	s := p.stream
	s.conn.mu.Lock() // The request is the caller's again once the stream stops sending.
	list, err := []hpack.HeaderField(nil), message.ErrAbandoned
	if s.sending {
		list, err = fields.Trailers(p.request.Trailer)
	}
	s.conn.mu.Unlock()
	if len(list) == 0 {
		return err
	}
	d := newDraft()
	defer d.recycle()
	if err := d.addFields(list, s.conn.peerHeadLimit, p.trace); err != nil {
		return err
	}
	return p.write(d.frames)
}

// write leaves the reason for a failure to the reader of the reply.
func (p *pump) write(frames []byte) error {
	c := p.stream.conn
	c.mu.Lock()
	c.expectAnswer()
	c.mu.Unlock()
	if _, err := p.stream.quic.Write(frames); err != nil {
		return message.ErrAbandoned
	}
	return nil
}
