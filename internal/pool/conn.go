package pool

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/tune"
)

// Conn is the pool's view of one conn, and that conn's exchange.Keeper.
type Conn struct {
	origin   *Origin
	addr     *address
	engine   exchange.Conn
	muxed    exchange.Muxed // engine, if it is that
	link     dial.Result
	protocol exchange.Protocol
	lane     lane
	shared   bool // it takes many exchanges at once
	setup    steps
	madeAt   time.Time
	oldAt    time.Time // when it is due for replacement; zero if never

	// Guarded by origin.mu.
	index       int // in origin.conns
	inFlight    int
	carried     int // attempts, in all
	reused      bool
	idleAt      time.Time
	busyAt      time.Time
	inspectedAt time.Time
	polling     bool
	draining    bool            // it counts in origin.draining
	retired     exchange.Reason // why it takes no new exchange
	worn        exchange.Reason // why it is to be replaced, while it is still used
	gone        exchange.Reason // why the origin no longer has it

	salvaging bool
	abandoned exchange.Abandoned
	salvageAt time.Time

	path        sock.Path  // as last seen
	pingedAt    time.Time  // zero unless PINGs stand in for the kernel's counts
	echo        tune.Least // of PINGs
	unheardAt   time.Time  // since when the kernel has been resending in vain
	userTimeout bool       // ours is in force
}

// Engine is what carries the conn's exchanges.
func (c *Conn) Engine() exchange.Conn { return c.engine }

// Protocol is what the conn speaks.
func (c *Conn) Protocol() exchange.Protocol { return c.protocol }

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

// add makes c one of the origin's conns, and idle.
func (o *Origin) add(c *Conn, now time.Time) {
	c.index, c.madeAt, c.idleAt = len(o.conns), now, now
	if age := o.config.MaxAge; age > 0 { // conns made together are not replaced together
		c.oldAt = now.Add(age - age/10 - rand.N(age/5+1))
	}
	o.conns = append(o.conns, c)
	o.pool.open.Add(1)
	a := c.addr
	if c.shared {
		a.shared = append(a.shared, c)
	} else {
		a.idle[c.lane] = append(a.idle[c.lane], c)
	}
	a.conns++
	if c.lane == general {
		if a.general++; a.general == 1 {
			o.rechoose(now)
		}
	}
	o.sweepSoon(now, false)
	o.sweepBy(now, c.expiry())
}

// leave takes c out of the origin's lists.
func (c *Conn) leave(reason exchange.Reason) {
	o, a := c.origin, c.addr
	c.gone = reason
	o.counts.Closes[reason]++
	last := o.conns[len(o.conns)-1]
	last.index, o.conns[c.index] = c.index, last
	o.conns[len(o.conns)-1] = nil
	o.conns = o.conns[:len(o.conns)-1]
	o.pool.open.Add(-1)
	if c.shared {
		if a.shared = remove(a.shared, c); c.draining {
			o.draining--
		}
	} else if c.inFlight == 0 {
		a.idle[c.lane] = remove(a.idle[c.lane], c)
	}
	a.conns--
	if c.lane == general {
		if a.general--; a.general == 0 {
			o.rechoose(time.Now())
		}
	}
	if len(o.conns) == 0 && o.waiting == 0 && len(o.dials) == 0 && o.timer != nil {
		o.timer.Stop()
		o.wakeAt, o.sweepAt = time.Time{}, time.Time{}
	}
}

// close ends c and whatever is on it.
func (c *Conn) close(reason exchange.Reason) {
	if c.gone == 0 {
		c.leave(reason)
		c.origin.later = append(c.origin.later, func() { c.engine.Close(reason) })
	}
}

// retire closes c once it carries no request.
func (c *Conn) retire(reason exchange.Reason) {
	if c.retired == 0 && c.gone == 0 {
		// One that was made for a single request keeps its place in MaxConns.
		if c.retired = reason; c.shared && (reason != exchange.NotReusable || c.inFlight > 1) {
			c.draining = true
			c.origin.draining++
		}
	}
	if c.inFlight == 0 || c.salvaging {
		c.close(c.retired)
	}
}

// These follow net/http's, for the PutIdleConn hook.
var (
	errBadState  = errors.New("http: putIdleConn: connection is in bad state")
	errCloseIdle = errors.New("http: putIdleConn: CloseIdleConnections was called")
)

// Release implements exchange.Keeper.
func (c *Conn) Release(hint time.Duration) error {
	o, a := c.origin, c.addr
	now := o.lock()
	defer o.unlock()
	c.inFlight--
	a.inFlight--
	o.inFlight--
	if hint > 0 {
		o.hint = hint
	}
	if c.salvaging {
		c.endSalvage(now)
	}
	var err error
	switch {
	case c.gone != 0:
		err = errBadState
	case c.inFlight > 0:
	case o.stopped() && o.waiting == 0:
		c.close(exchange.Shutdown)
		err = errCloseIdle
	case c.retired != 0:
		c.close(c.retired)
		err = errBadState
	case !c.shared && c.old(now):
		c.close(exchange.MaxAge)
		err = errBadState
	default:
		c.idleAt = now
		if !c.shared {
			a.idle[c.lane] = append(a.idle[c.lane], c)
		}
		o.sweepBy(now, c.expiry())
	}
	if err == nil {
		o.demand.freed(now)
	}
	o.dispatch(now)
	return err
}

func (c *Conn) old(now time.Time) bool { return !c.oldAt.IsZero() && now.After(c.oldAt) }

// Closed implements exchange.Keeper.
func (c *Conn) Closed(reason exchange.Reason) {
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if c.gone != 0 {
		return
	}
	if reason == exchange.PeerClosed && c.inFlight == 0 && c.protocol == exchange.HTTP1 {
		o.hangUp.Closed(now, now.Sub(c.idleAt))
	}
	if c.shared {
		o.uploads.giveUp()
	}
	if reason == exchange.Dead {
		o.log(slog.LevelWarn, "connection lost to a silent peer", c.addr.attr())
	}
	if a := c.addr; (reason == exchange.Cancelled || reason == exchange.SalvageFailed) && c.lane == general {
		a.lost = min(a.lost+1, a.inFlight)
	}
	if reason == exchange.Upgraded {
		c.liftUserTimeout() // no sweep will see it again
	}
	c.leave(reason)
	if reason == exchange.Dead && o.home != nil {
		o.closeIdleAt(c.addr, reason, now) // the server may have restarted, and forgotten them all
	}
	o.dispatch(now)
}

// mostSalvages bounds the descriptors that cancels can tie up at one origin.
const mostSalvages = 1024

// Salvage implements exchange.Keeper.
func (c *Conn) Salvage(at exchange.Abandoned) time.Duration {
	o := c.origin
	now := o.lock()
	defer o.unlock()
	if c.gone != 0 || c.retired != 0 || o.stopped() || o.demand.salvaging >= mostSalvages || o.pool.short() {
		return 0
	}
	grace := o.salvages[at].Begin()
	if grace > 0 && !c.salvaging {
		c.salvaging, c.abandoned, c.salvageAt = true, at, now
		o.demand.salvaging++
		if at == exchange.InBody {
			o.resting++
		}
		o.dispatch(now) // a waiter may need its place under MaxConns
	}
	return grace
}

func (c *Conn) endSalvage(now time.Time) {
	o := c.origin
	c.salvaging = false
	o.demand.salvaging--
	if c.abandoned == exchange.InBody {
		o.resting--
	}
	policy := &o.salvages[c.abandoned]
	paid := policy.Grace() > 0
	switch c.gone {
	case 0:
		o.counts.Salvages++
		policy.Saved(now.Sub(c.salvageAt))
		o.heard(c, now)
	case exchange.Shutdown, exchange.Surplus: // our doing, which teaches nothing
	default:
		o.counts.SalvagesFailed++
		policy.Lost()
	}
	if pays := policy.Grace() > 0; pays != paid && c.abandoned == exchange.BeforeHead {
		o.log(slog.LevelInfo, "salvage changed", slog.Bool("on", pays))
	}
}

// idleLimit is how long a conn may wait for a request before it is closed.
func (c *Conn) idleLimit() (limit time.Duration) {
	o := c.origin
	limit = max(o.config.IdleTimeout, 0)
	if o.hint > 0 && c.protocol == exchange.HTTP1 {
		if hinted := tune.HintLimit(o.hint, o.roundTrip()); limit == 0 || hinted < limit {
			return hinted
		}
	}
	return limit
}

// expiry is when an idle conn reaches its limit, or zero.
func (c *Conn) expiry() time.Time {
	if limit := c.idleLimit(); limit > 0 {
		return c.idleAt.Add(limit)
	}
	return time.Time{}
}

// expired is why an idle conn may not be used any more, if that is so. The wall
// clock is asked too, since the other stands still while the machine sleeps.
func (c *Conn) expired(now time.Time) exchange.Reason {
	if !c.reused {
		return 0
	}
	if limit := c.idleLimit(); limit > 0 && (now.Sub(c.idleAt) >= limit || time.Duration(now.UnixNano()-c.idleAt.UnixNano()) >= limit) {
		return exchange.IdleTimeout
	}
	if !c.shared && c.old(now) {
		return exchange.MaxAge
	}
	return 0
}
