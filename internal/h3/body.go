package h3

import (
	"io"
	"net/http"
	"sync"

	"evenkeel.example/evenkeel/internal/message"
)

// body is a stream's Response.Body.
type body struct {
	stream   *stream
	borrowed *message.Reader // It is the caller's memory, which the pump may be reading.

	reading   sync.Mutex // It is held by Read, and guards the rest.
	remaining int64      // So much of the declared length is still to come. It is negative if there is none.
	inFrame   int64      // So much of the current DATA frame is unread.
	trailer   http.Header
	err       error
}

// Read gives an error together with bytes only if it is io.EOF.
func (b *body) Read(p []byte) (n int, err error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	s := b.stream
	s.conn.mu.Lock()
	abandoned, cause := s.abandoned, s.err
	s.conn.mu.Unlock()
	switch {
	case abandoned:
		return 0, cause
	case b.err != nil || len(p) == 0:
		return 0, b.err
	}
	n, err = b.read(p)
	if err == nil && b.inFrame == 0 && s.in.atEnd() {
		err = b.nextData()
	}
	switch err {
	case nil:
		return n, nil
	case io.EOF:
		b.err = err
		message.AddTrailer(&s.response, b.trailer)
		return n, err
	}
	b.err = s.fail(err)
	if _, cut := b.err.(peerClosedError); cut {
		b.err = io.ErrUnexpectedEOF
	}
	if n > 0 {
		return n, nil
	}
	return 0, b.err
}

func (b *body) read(p []byte) (int, error) {
	if err := b.nextData(); err != nil {
		return 0, err
	}
	if b.remaining == 0 {
		return 0, message.ErrResponseTooLong
	}
	most := min(int64(len(p)), b.inFrame)
	if b.remaining > 0 {
		most = min(most, b.remaining)
	}
	n, err := b.stream.in.Read(p[:most])
	b.inFrame -= int64(n)
	if b.remaining > 0 {
		b.remaining -= int64(n)
	}
	return n, message.Truncated(err)
}

// nextData moves to the next byte of content, and gives io.EOF at a proper end.
func (b *body) nextData() error {
	s := b.stream
	for b.inFrame == 0 {
		kind, length, err := s.in.knownFrame()
		switch {
		case err == io.EOF && b.remaining > 0:
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case b.trailer != nil || kind != frameData && kind != frameHeaders:
			return misplaced(kind)
		case kind == frameData:
			b.inFrame = length
			continue
		}
		section, err := readFields(&s.in, length, s.conn.headerLimit)
		if err != nil {
			return err
		}
		b.trailer, err = section.Trailers()
		if err != nil {
			return err
		}
	}
	return nil
}

// Close ends a stream that is still open. It waits for nothing on the network.
func (b *body) Close() error {
	if b.reading.TryLock() {
		if b.remaining <= 0 {
			b.stream.linger(b.remaining == 0, codeCancelled)
		}
		b.reading.Unlock()
	}
	b.stream.abandon(errBodyClosed)
	b.borrowed.Done()
	return nil
}
