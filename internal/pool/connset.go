package pool

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/tune"
)

// Conn is the pool's view of one conn.
type Conn struct {
	addr     *address
	engine   exchange.Conn
	muxed    exchange.Muxed // It is engine, if that is multiplexed.
	link     dial.Result
	protocol exchange.Protocol
	why      string
	lane     lane
	shared   bool // It takes many exchanges at once.
	setup    steps
	madeAt   time.Time
	oldAt    time.Time // It is due for replacement then, unless this is zero.

	// The origin's lock guards the rest.
	state          connState
	since          time.Time // It became idle, busy or salvaging then.
	inSet, inState node[Conn]
	inFlight       int
	carried        int  // It has had so many attempts in all.
	reused         bool // It has carried a request, or has waited in the pool.
	answered       bool
	rested         bool               // Nothing has come on it since it was idle for restTime.
	hedged         bool               // A second copy of its request has been sent.
	salvaging      bool               // A salvage has begun, and has not yet released it.
	salvaged       bool               // It would have been closed, but for a salvage.
	abandoned      exchange.Abandoned // This is what the salvage under way is of.
	queuedAtServer bool               // When it was abandoned, no later request had been answered.
	draining       bool               // It counts in connSet.draining.
	replaceReason  exchange.Reason    // It is to be replaced, and is used until then.
	retireReason   exchange.Reason    // It takes no new exchange.
	closeReason    exchange.Reason

	timeoutSet  bool // Our user timeout is in force.
	inspectedAt time.Time
	path        sock.Path        // This is what the kernel said last.
	pingedAt    time.Time        // It is zero unless PINGs stand in for the kernel's counts.
	echo        tune.WindowedMin // This is the time of its PINGs.
	unheardAt   time.Time        // The kernel has been resending in vain since then.
}

type connState uint8

const (
	idle      connState = iota
	busy                // It carries at least one attempt.
	salvaging           // It waits for the rest of a reply that nobody wants.
	polling             // It is idle, and is being asked whether it is alive.
	closed
)

// Engine is what carries the conn's exchanges.
func (c *Conn) Engine() exchange.Conn { return c.engine }

// Protocol is what the conn speaks.
func (c *Conn) Protocol() exchange.Protocol { return c.protocol }

// Why says in plain words why the conn has its protocol.
func (c *Conn) Why() string { return c.why }

// RemoteAddr is the address of the first hop.
func (c *Conn) RemoteAddr() string {
	if c.addr.ip.IsValid() {
		return c.addr.ip.String()
	}
	if addr := c.link.RemoteAddr(); addr != nil {
		return addr.String()
	}
	return ""
}

// RemoteIP is the IP address in RemoteAddr, if that has one. It does not allocate.
func (c *Conn) RemoteIP() netip.Addr {
	if addr, ok := c.link.RemoteAddr().(interface{ AddrPort() netip.AddrPort }); ok && !c.addr.ip.IsValid() {
		return addr.AddrPort().Addr().Unmap()
	}
	return c.addr.ip.Addr()
}

func (c *Conn) old(now time.Time) bool { return !c.oldAt.IsZero() && now.After(c.oldAt) }

// expiry is why an idle conn may not be used any more, or zero. The wall clock
// is asked too, since the other stands still while the machine sleeps.
func (c *Conn) expiry(now time.Time, idleLimit time.Duration) exchange.Reason {
	switch idled := max(now.Sub(c.since), time.Duration(now.UnixNano()-c.since.UnixNano())); {
	case !c.reused:
	case idleLimit > 0 && idled >= idleLimit:
		return exchange.IdleTimeout
	case !c.shared && c.old(now):
		return exchange.MaxAge
	}
	return 0
}

// addressConns is the part of a conn set that leads to one address.
type addressConns struct {
	idle     [connLanes]list[Conn] // These are not shared, and the one used last is the newest.
	shared   []*Conn
	total    int
	general  int
	inFlight int // So many attempts and salvages are on them.
}

// connSet holds a path's conns, and makes every change of their state.
type connSet struct {
	all      list[Conn]
	salvages list[Conn]
	idle     int
	inFlight int // So many attempts and salvages are on them.
	draining int // So many are multiplexed and retired.
	resting  int // So many will be free in a moment, being polled or drained.
}

// add takes a new conn, as idle. Conns that are made together are not replaced
// together: each gets 70 to 90% of maxAge.
func (s *connSet) add(c *Conn, now time.Time, maxAge time.Duration) {
	c.madeAt = now
	if maxAge > 0 {
		c.oldAt = now.Add(maxAge - maxAge/10 - rand.N(maxAge/5+1))
	}
	s.all.push(&c.inSet, c)
	at := &c.addr.conns
	at.total++
	if c.lane == general {
		at.general++
	}
	if c.shared {
		at.shared = append(at.shared, c)
	}
	c.state = busy
	s.enter(c, idle, now)
}

// enter changes a conn's state. One that is polled keeps its place among the idle.
func (s *connSet) enter(c *Conn, state connState, now time.Time) {
	s.count(c, -1)
	was := c.state
	c.state = state
	s.count(c, 1)
	switch {
	case state == polling || was == polling && state == idle:
		return
	case state == idle && !c.shared:
		c.addr.conns.idle[c.lane].push(&c.inState, c)
	case state == salvaging:
		s.salvages.push(&c.inState, c)
	default:
		c.inState.unlink()
	}
	c.since = now
}

func (s *connSet) count(c *Conn, n int) {
	if c.state == idle {
		s.idle += n
	} else if c.state == polling || c.state == salvaging && c.abandoned == exchange.InBody {
		s.resting += n
	}
}

// grant puts an attempt on c.
func (s *connSet) grant(c *Conn, now time.Time) {
	if c.state == idle {
		s.enter(c, busy, now)
	}
	c.reused, c.hedged = true, false
	c.carried++
	c.inFlight++
	c.addr.conns.inFlight++
	s.inFlight++
}

// release takes an attempt or a salvage off c, which may be closed.
func (s *connSet) release(c *Conn, now time.Time) {
	c.inFlight--
	c.addr.conns.inFlight--
	s.inFlight--
	if c.inFlight == 0 && c.state != closed {
		s.enter(c, idle, now)
	}
}

// retire keeps new exchanges off c. A multiplexed conn then gives up its place
// within MaxConns, as in net/http, since one endless stream would block the
// origin. One that was made for a single request does not.
func (s *connSet) retire(c *Conn, reason exchange.Reason) {
	if c.retireReason != 0 || c.state == closed {
		return
	}
	c.retireReason = reason
	if c.shared && (reason != exchange.NotReusable || c.inFlight > 1) {
		c.draining = true
		s.draining++
	}
}

// remove forgets a conn that has ended.
func (s *connSet) remove(c *Conn, reason exchange.Reason) {
	s.enter(c, closed, c.since)
	c.closeReason = reason
	c.inSet.unlink()
	at := &c.addr.conns
	at.total--
	if c.lane == general {
		at.general--
	}
	if c.shared {
		at.shared = remove(at.shared, c)
	}
	if c.draining {
		s.draining--
	}
}

// firstIdle is an idle conn that passes a test, or nil.
func (s *connSet) firstIdle(fit func(*Conn) bool) *Conn {
	if s.idle == 0 {
		return nil
	}
	for n := s.all.first; n != nil; n = n.next {
		if c := n.value; c.state == idle && fit(c) {
			return c
		}
	}
	return nil
}
