package dial

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

const (
	// refusalLife is how long a peer that refused a ticket is offered none.
	refusalLife = 10 * time.Minute
	// A peer that has served a resumed conn within proofLife takes tickets. If it
	// hangs up or falls silent, it is more likely overloaded, and needs them most.
	proofLife = time.Minute

	// Some middleboxes and servers take a ClientHello only in one piece. A packet
	// holds largestPacket on Ethernet, and smallestPacket inside common tunnels.
	smallestPacket, largestPacket = 1360, 1460
	// ticketOverhead is what a ticket adds beside itself (RFC 8446, section 4.2.11).
	ticketOverhead = 73
)

// ticketLog remembers how peers have taken our session tickets.
type ticketLog struct {
	mu    sync.Mutex // It guards peers.
	peers map[string]ticketHistory
}

type ticketHistory struct{ workedAt, refusedAt time.Time }

func (l *ticketLog) history(peer string) ticketHistory {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.peers[peer]
}

func (l *ticketLog) update(peer string, change func(*ticketHistory)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h, known := l.peers[peer]
	if l.peers == nil || !known && len(l.peers) >= cachedSessions {
		l.peers = make(map[string]ticketHistory)
	}
	change(&h)
	l.peers[peer] = h
}

// Ticket stands for the use of session tickets on one conn.
type Ticket struct {
	log  *ticketLog
	peer string
}

func (t Ticket) allowed() bool { return time.Since(t.log.history(t.peer).refusedAt) >= refusalLife }

// Worked records the first reply on the conn.
func (t Ticket) Worked() {
	if t.log != nil {
		t.log.update(t.peer, func(h *ticketHistory) { h.workedAt = time.Now() })
	}
}

// Failed records that the conn failed with err before any reply. The second such
// failure in a row counts even against a peer that has just taken tickets.
func (t Ticket) Failed(err error) {
	t.refused(err)
	t.log.update(t.peer, func(h *ticketHistory) { h.workedAt = time.Time{} })
}

// refused stops tickets for a while, unless overload explains err better.
func (t Ticket) refused(err error) {
	t.log.update(t.peer, func(h *ticketHistory) {
		if alertIn(err) != nil || time.Since(h.workedAt) >= proofLife {
			h.refusedAt = time.Now()
		}
	})
}

// alertIn returns the TLS alert from the peer that caused err, or nil.
func alertIn(err error) error {
	for ; err != nil; err = errors.Unwrap(err) {
		if op, ok := err.(*net.OpError); ok && op.Op == "remote error" {
			return op.Err
		}
	}
	return nil
}

// handshakeAlerts are those that only a failed handshake gives (RFC 8446, section 6.2).
var handshakeAlerts = []tls.AlertError{40, 42, 43, 44, 45, 46, 47, 48, 49, 51, 71, 115, 116}

// HandshakeRefused reports whether err is the server's refusal of a handshake.
// Our side of a resumed one ends first, so a request may have been written by
// then. The server has not read it.
func HandshakeRefused(err error) bool {
	alert := alertIn(err) // Its type is not exported, but its text is that of an AlertError.
	return alert != nil && slices.ContainsFunc(handshakeAlerts, func(a tls.AlertError) bool { return a.Error() == alert.Error() })
}

// ticketSuspected reports whether a set-up that failed with err might succeed
// without a ticket.
func (s *setup) ticketSuspected(err error) bool {
	switch {
	case !s.offered.Load():
		return false
	case s.Protocols == exchange.HTTP3: // Silence means that UDP is blocked.
		return err != errHandshakeTimeout
	case s.step == exchange.CauseProxy: // The ticket was the proxy's.
		return alertIn(err) != nil || HungUp(err)
	}
	return s.step == exchange.CauseTLS && causeOf(s.step, err) != exchange.CauseCertificate
}

// sessions is one handshake's view of a cache.
type sessions struct {
	setup *setup
	cache tls.ClientSessionCache
	// crypto/tls keys sessions by server name alone, but a ticket is good only
	// at the replica that issued it. prefix tells them apart.
	prefix string
	// hello, unless nil, gives the size of the ClientHello without a ticket.
	hello func() int
}

func (s sessions) Put(key string, state *tls.ClientSessionState) { s.cache.Put(s.prefix+key, state) }

func (s sessions) Get(key string) (*tls.ClientSessionState, bool) {
	if s.setup.noTicket {
		return nil, false
	}
	state, ok := s.cache.Get(s.prefix + key)
	if !ok || state == nil || s.splitsHello(state) {
		return nil, false
	}
	s.setup.offered.Store(true)
	return state, true
}

// splitsHello reports whether the ticket would take the ClientHello past one packet.
func (s sessions) splitsHello(state *tls.ClientSessionState) bool {
	if s.hello == nil {
		return false
	}
	ticket, _, _ := state.ResumptionState() // It has no error to give.
	bare := s.hello()
	return bare <= largestPacket && bare+ticketOverhead+len(ticket) > smallestPacket
}

// helloSize measures the ClientHello that config gives with a name and a protocol
// of one letter each.
func helloSize(config *tls.Config) int {
	config = config.Clone()
	config.ServerName, config.NextProtos = "a", []string{"a"}
	var sink helloSink
	_ = tls.Client(&sink, config).Handshake() // It fails at its first write.
	return sink.size
}

// helloSink is a conn that only measures what is written to it.
type helloSink struct {
	net.Conn
	size int
}

func (h *helloSink) Write(p []byte) (int, error) {
	h.size += len(p)
	return 0, io.ErrClosedPipe
}
