package proxy

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// requestBody streams a caller's body to the transport, which reads it on a
// goroutine that may outlive the handler.
type requestBody struct {
	sender *sender
	done   chan struct{} // It is closed when the transport will read no more.
	readMu sync.Mutex    // It is held across a Read of the caller's body.

	mu       sync.Mutex // It guards the fields below.
	closed   bool
	reading  bool
	ended    bool
	count    int64
	fault    *failure
	timed    bool
	timeLeft time.Duration
	watchdog *time.Timer
}

func (b *requestBody) Read(p []byte) (int, error) {
	s := b.sender
	b.readMu.Lock()
	defer b.readMu.Unlock()
	if !b.beginRead() {
		return 0, http.ErrBodyReadAfterClose
	}
	if s.request.r.Expects {
		_ = s.kept.trace.Got1xxResponse(http.StatusContinue, nil) // It never fails.
	}
	s.timer.pause()
	began := time.Now()
	n, err := s.stream.Read(p)
	s.timer.restart()
	if s.request.route.tooLarge(b.count + int64(n)) { // Only a Read changes the count.
		n, err = 0, largeBody
	}
	if b.endRead(n, err, time.Since(began)) && s.out.Trailer != nil {
		s.copyTrailer()
	}
	return n, err
}

func (b *requestBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.done:
	default:
		close(b.done)
	}
	b.closed = true
	return nil
}

func (b *requestBody) progress() (count int64, reading, closed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.count, b.reading, b.closed
}

func (b *requestBody) beginRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return false
	}
	b.reading = true
	if b.timed && b.watchdog == nil {
		b.watchdog = time.AfterFunc(b.timeLeft, b.failSlowSender)
	} else if b.timed {
		b.watchdog.Reset(b.timeLeft)
	}
	return true
}

// endRead reports whether this read was the one that reached the end.
func (b *requestBody) endRead(n int, err error, waited time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timed {
		b.watchdog.Stop()
	}
	b.reading, b.count = false, b.count+int64(n)
	if b.sender.request.r.Length > 0 {
		b.timeLeft = min(b.timeLeft-waited+time.Duration(n)*timePerByte, senderTimeout)
	}
	if err == error(largeBody) {
		b.fault, b.closed = largeBody, true
	} else if err != nil && err != io.EOF && b.fault == nil {
		b.fault = badBody
	}
	first := err == io.EOF && !b.ended
	b.ended = b.ended || first
	return first
}

func (b *requestBody) failSlowSender() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timed && b.reading && b.fault == nil {
		b.fault = slowSender
		b.sender.stream.Scope().Cancel(slowSender)
		b.sender.stream.InterruptRead()
	}
}

func (b *requestBody) finished() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended
}

// stopTiming ends the limit on the caller, who may rightly fall silent once there is
// a reply, and returns its fault so far.
func (b *requestBody) stopTiming() *failure {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timed = false
	if b.watchdog != nil {
		b.watchdog.Stop()
	}
	return b.fault
}

// release takes the body back from the transport, as a stream requires before
// its handler returns, and reports how much of it was read.
func (b *requestBody) release() int64 {
	b.mu.Lock()
	b.closed, b.timed = true, false
	if b.reading && !b.ended {
		b.sender.stream.InterruptRead()
	}
	b.mu.Unlock()
	b.readMu.Lock()
	defer b.readMu.Unlock()
	return b.count
}
