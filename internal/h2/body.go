package h2

import (
	"io"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

// body is a stream as its Response.Body.
type body stream

// Read gives what is buffered before any error, and the error with the last bytes
// only if it is io.EOF.
func (b *body) Read(p []byte) (int, error) {
	s := (*stream)(b)
	c := s.conn
	c.mu.Lock()
	for s.received.size == 0 && s.err == nil && len(p) > 0 {
		c.mu.Unlock()
		<-s.wake
		c.mu.Lock()
	}
	n := s.received.read(p[:min(len(p), 4*largeChunk)]) // The limit bounds the time under the lock.
	c.consumed(s, n)
	if s.received.size > 0 || s.err == nil || n > 0 && s.err != io.EOF {
		c.mu.Unlock()
		return n, nil
	}
	err, ended, trailer := s.err, s.ended, s.trailer
	s.trailer = nil
	c.mu.Unlock()

	if ended {
		s.release()
	}
	if err == io.EOF {
		message.AddTrailer(&s.response, trailer)
	}
	return n, err
}

// AwaitShort returns when a body that is declared to be short has all come, or
// cannot, or when limit has passed. It is for before the first Read.
func (b *body) AwaitShort(limit time.Duration) {
	s := (*stream)(b)
	coming := func() bool {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		return s.err == nil && s.remaining > 0
	}
	if s.response.ContentLength > minFrameSize || !coming() {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for coming() {
		select {
		case <-s.wake:
		case <-timer.C:
			return
		}
	}
}

// Close ends a stream that is still open. It waits for nothing on the network.
func (b *body) Close() error {
	s := (*stream)(b)
	s.conn.mu.Lock()
	s.abandon(errBodyClosed)
	ended := s.ended
	s.conn.unlock()
	if ended {
		s.release()
	}
	s.borrowed.Done()
	return nil
}
