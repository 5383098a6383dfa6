package inbound

import (
	"net/http"
	"sync"
	"time"
)

// A writeWatchdog fails a write that has waited for writeTimeout. It costs less than
// a deadline on each write, which in HTTP/2 is a message to another goroutine.
// A nil writeWatchdog does nothing.
type writeWatchdog struct {
	timer *time.Timer

	mu sync.Mutex          // It guards w.
	w  http.ResponseWriter // It is nil once the handler may have returned.
}

func (s *writeWatchdog) arm() {
	if s != nil && s.timer == nil {
		s.timer = time.AfterFunc(writeTimeout, s.fire)
	} else if s != nil {
		s.timer.Reset(writeTimeout)
	}
}

// disarm returns the write's error, or ErrSlowReader if the time ran out.
func (s *writeWatchdog) disarm(err error) error {
	if s != nil && !s.timer.Stop() {
		return ErrSlowReader
	}
	return err
}

func (s *writeWatchdog) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w != nil {
		_ = http.NewResponseController(s.w).SetWriteDeadline(longAgo) // It fails only if it is closed.
	}
}

func (s *writeWatchdog) end() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.w = nil
	}
}
