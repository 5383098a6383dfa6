package upstream

import (
	"slices"
	"sync"
	"sync/atomic"
)

// maxLogins bounds the connections that one caller can keep with logins that it
// never completes. It is above the number that a browser begins for one page.
const maxLogins = 128

// A Caller is the connection on which requests reach the proxy.
type Caller interface {
	// OnClose has f called once the connection has closed, at once if it has.
	OnClose(f func())
}

// idleLogins holds a client's logins between their callers' requests.
type idleLogins struct {
	used atomic.Bool // It spares the lock where nobody has ever logged in.

	mu       sync.Mutex          // It guards the fields below.
	byCaller map[Caller][]*login // Each list is oldest first. A key stays until its caller closes.
	closed   bool
}

func (s *idleLogins) take(caller Caller, key loginKey) *login {
	if !s.used.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.byCaller[caller]
	i := slices.IndexFunc(held, func(l *login) bool { return l.key == key })
	if i < 0 {
		return nil
	}
	l := held[i]
	s.byCaller[caller] = slices.Delete(held, i, i+1)
	return l
}

func (s *idleLogins) put(l *login) {
	caller := l.caller
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		l.transport.Close()
		return
	}
	if !s.used.Swap(true) {
		s.byCaller = map[Caller][]*login{}
	}
	held, known := s.byCaller[caller]
	held = append(held, l)
	excess := max(len(held)-maxLogins, 0)
	s.byCaller[caller] = held[excess:]
	s.mu.Unlock()

	closeLogins(held[:excess])
	if !known {
		caller.OnClose(func() { s.forget(caller) })
	}
}

func (s *idleLogins) forget(caller Caller) {
	s.mu.Lock()
	held := s.byCaller[caller]
	delete(s.byCaller, caller)
	s.mu.Unlock()
	closeLogins(held)
}

// close ends every login, now or as soon as it is put back.
func (s *idleLogins) close() {
	s.mu.Lock()
	all := s.byCaller
	s.byCaller, s.closed = nil, true
	s.mu.Unlock()
	for _, held := range all {
		closeLogins(held)
	}
}

func closeLogins(logins []*login) {
	for _, l := range logins {
		l.transport.Close()
	}
}
