package inbound

import (
	"maps"
	"slices"
	"sync"
)

// http1Set is the HTTP/1 connections of a listener.
type http1Set struct {
	open sync.WaitGroup // It also counts the connections that have yet to be added.

	mu      sync.Mutex // It guards the fields below.
	conns   map[*http1Conn]struct{}
	leaving bool
	killed  bool
}

// add takes a connection that open already counts.
func (s *http1Set) add(c *http1Conn) {
	s.mu.Lock()
	if s.conns == nil {
		s.conns = map[*http1Conn]struct{}{}
	}
	s.conns[c] = struct{}{}
	leaving, killed := s.leaving, s.killed
	s.mu.Unlock()
	if killed {
		c.socket.Close()
	} else if leaving {
		c.source.leave()
	}
}

func (s *http1Set) remove(c *http1Conn) {
	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
	s.open.Done()
}

// mark sets a flag that add obeys, and returns the connections that came before it.
func (s *http1Set) mark(flag *bool) []*http1Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	*flag = true
	return slices.Collect(maps.Keys(s.conns))
}

// leave has each connection close once it is idle.
func (s *http1Set) leave() {
	for _, c := range s.mark(&s.leaving) {
		c.source.leave()
	}
}

// kill closes every connection.
func (s *http1Set) kill() {
	for _, c := range s.mark(&s.killed) {
		c.socket.Close()
	}
}
