package pool

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// chaosConn is an engine whose part the test plays.
type chaosConn struct {
	exchange.Conn
	keeper exchange.Keeper
	owner  any
	users  atomic.Int64
	ended  atomic.Bool
	open   *atomic.Int64
	status atomic.Pointer[exchange.Status]
}

type chaosMuxed struct{ *chaosConn }

func (c chaosMuxed) Status() exchange.Status { return *c.status.Load() }
func (chaosMuxed) Ping()                     {}
func (c *chaosConn) Alive() bool             { return !c.ended.Load() }

func (c *chaosConn) Close(reason exchange.Reason) {
	if !c.ended.Swap(true) {
		c.open.Add(-1)
		c.keeper.Closed(reason)
	}
}

type ownedConn struct {
	net.Conn
	owner any
}

type callerKey struct{}

// audit compares each of the origin's counts with what it counts.
func audit(t *testing.T, o *Origin) {
	o.mu.Lock()
	defer o.mu.Unlock()
	same := func(what string, got, want int) {
		if got != want {
			t.Errorf("%s: %d, want %d", what, got, want)
		}
	}
	places := 0
	for _, p := range o.paths {
		var counted connSet
		var expected [lanes]int
		at := map[*address]int{}
		for _, c := range p.conns.all.values() {
			counted.count(c, 1)
			at[c.addr]++
			if c.draining {
				counted.draining++
			}
		}
		for _, d := range p.dials.timely.values() {
			if !d.probe {
				expected[d.lane]++
			}
		}
		for a, n := range at {
			same("conns at an address", a.conns.total, n)
		}
		for l := range lanes {
			same("expected", p.dials.expected[l], expected[l])
		}
		same("idle", p.conns.idle, counted.idle)
		same("resting", p.conns.resting, counted.resting)
		same("draining", p.conns.draining, counted.draining)
		places += p.places()
	}
	same("waiters", o.waiters.queue.len, len(o.waiters.queue.all()))
	if most := o.config.MaxConns; most > 0 && places > most {
		t.Errorf("%d places of %d", places, most)
	}
	for _, w := range o.waiters.queue.all() {
		if len(w.dials) == 0 && w.forDial.in == nil {
			t.Error("a waiter has no dial, and is in no line for one")
		}
		if w.at != nil && (w.lane != placed || w.atAddress.in != &w.at.line.waiters || w.at.line.inQueue.in == nil) {
			t.Error("a waiter has an address, and is not served there")
		}
	}
}

func TestRandomEventsKeepTheCounts(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { chaos(t, seed) }) })
	}
}

func chaos(t *testing.T, seed uint64) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 7))
	n := func(below int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(below)
	}
	upTo := func(most int) time.Duration { return time.Duration(1+n(most*1000)) * time.Microsecond }
	var open atomic.Int64
	processOpen := process.open.Load()
	http2, addresses, quic := n(3), 1+n(4), n(3) == 0
	choosy := int(seed % 5) // So many quarters of the requests mind their address.
	config := Config{
		Dial: func(ctx context.Context, order dial.Order) (dial.Result, exchange.Cause, error) {
			select {
			case <-time.After([]time.Duration{upTo(5), upTo(5), upTo(50), upTo(50), upTo(600), upTo(4000)}[n(6)]):
			case <-ctx.Done():
				return dial.Result{}, exchange.CauseConnectTimeout, ctx.Err()
			}
			if n(6) == 0 {
				return dial.Result{}, []exchange.Cause{exchange.CauseConnect, exchange.CauseProtocol}[n(2)], syscall.ECONNREFUSED
			}
			order.Connected()
			pipe, _ := net.Pipe()
			raw := ownedConn{pipe, ctx.Value(callerKey{})}
			r := dial.Result{Link: exchange.Link{Conn: raw, Raw: raw, TLS: &tls.ConnectionState{NegotiatedProtocol: "http/1.1"}}, Protocol: exchange.HTTP1}
			if order.Protocols == exchange.HTTP3 {
				r.Protocol = exchange.HTTP3
			} else if order.Protocols != exchange.HTTP1 && n(2) < http2 {
				r.Protocol = exchange.HTTP2
			}
			return r, 0, nil
		},
		Start: func(r dial.Result, keeper exchange.Keeper) exchange.Conn {
			open.Add(1)
			c := &chaosConn{keeper: keeper, open: &open, owner: r.Raw.(ownedConn).owner}
			if r.Protocol == exchange.HTTP1 {
				return c
			}
			c.status.Store(&exchange.Status{Streams: 4, Settled: true, Window: 1 << 16})
			time.AfterFunc(ms, keeper.Changed)
			return chaosMuxed{c}
		},
		Lookup: func(context.Context, string, string) (ips []netip.AddrPort, err error) {
			time.Sleep(upTo(30))
			if n(8) == 0 {
				return nil, errors.New("no answer")
			}
			for i, from := 0, n(3); i < addresses; i++ {
				ips = append(ips, netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(from + i)}), 443))
			}
			return ips, nil
		},
		Unresolved:   func(dial.Route) string { return "" },
		HandshakeCPU: func() time.Duration { return ms },
		QUIC:         &exchange.QUIC{Always: true},
		OwnResolver:  n(2) == 0, WholeFleet: n(3) == 0, OwnDialer: n(3) == 0, NoKeepAlive: n(5) == 0, StrictStreams: n(4) == 0,
		MaxConns: []int{0, 0, 1, 2, 6}[n(5)], DialTimeout: 2 * time.Second, IdleTimeout: time.Hour, MaxAge: time.Duration(n(2)) * 3 * time.Second,
	}
	if n(3) == 0 {
		config.Prefer = func(ip netip.AddrPort) bool { return ip.Addr().As4()[3] == 1 }
	}
	p := new(Pool)
	o := p.Origin(Key{Config: &config, Host: "svc.test", Port: "443", TLS: true, Protocols: exchange.HTTP1 | exchange.HTTP2, QUIC: quic}, nil)
	request := func(id int) {
		const patient = 10 * time.Minute
		timeout := []time.Duration{upTo(100), upTo(2000), patient}[n(3)]
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), callerKey{}, id), timeout)
		defer cancel()
		want := Want{Fresh: n(15) == 0, Last: config.NoKeepAlive || n(15) == 0, Timed: true}
		if n(8) == 0 {
			want.Upload = tune.Upload{Size: 1 << 30, MayLeave: n(2) == 0, Forced: true}
		}
		if n(4) < choosy {
			want.Affinity = tune.Affinity(n(6))
			if n(2) == 0 {
				want.Tried = []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(n(4))}), 443)}
			}
		}
		var lease Lease
		if o.Acquire(ctx, want, &lease) != nil {
			if timeout == patient && ctx.Err() != nil {
				t.Errorf("a request was stranded, with strict streams %v and MaxConns %d", config.StrictStreams, config.MaxConns)
			}
			return
		}
		c, http1 := lease.Conn.Engine().(*chaosConn)
		if !http1 {
			c = lease.Conn.Engine().(chaosMuxed).chaosConn
		}
		if users := c.users.Add(1); http1 && users > 1 || users > 4 || config.NoKeepAlive && c.owner != id {
			t.Errorf("request %d is one of %d on the conn of %v", id, users, c.owner)
		}
		time.Sleep(upTo(150))
		result := Result{Outcome: exchange.Answered, Status: []int{200, 200, 200, 404, 503}[n(5)]}
		if quic && n(3) == 0 {
			result.AltSvc = []string{[]string{`h3=":443"`, `h3=":443"`, `h3=":443"`, `h3=":444"`, "clear"}[n(5)]}
		}
		switch n(12) {
		case 0:
			result = Result{Outcome: exchange.Unanswered, Lost: true}
			c.Close(exchange.PeerClosed)
		case 1:
			result = Result{Outcome: exchange.Failed, GaveUp: true, TimedOut: true}
		case 2:
			if !http1 {
				c.status.Store(&exchange.Status{Streams: 4, Settled: true, Retired: exchange.GoAway})
				c.keeper.Changed()
			}
		}
		lease.Report(result)
		if http1 && result.GaveUp {
			time.Sleep(c.keeper.Salvage(exchange.Abandoned(n(2))) / 2)
		}
		c.users.Add(-1)
		_ = c.keeper.Release(exchange.NoHint)
	}
	var all sync.WaitGroup
	for id := range 300 {
		all.Go(func() { request(id) })
		time.Sleep(upTo(30))
		switch n(80) {
		case 0:
			p.CloseIdle()
		case 1:
			p.Rotate()
		case 2, 3, 4:
			time.Sleep(upTo(15000))
		case 5:
			all.Wait()
		}
		audit(t, o)
	}
	all.Wait()
	p.Close()
	time.Sleep(time.Minute)
	audit(t, o)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, path := range o.paths {
		if !path.empty() || path.addrs.heads != 0 {
			t.Errorf("left: %d open, %d in flight, %d heads", path.open(), path.conns.inFlight, path.addrs.heads)
		}
	}
	if open.Load() != 0 || process.open.Load() != processOpen || !o.timerAt.IsZero() {
		t.Errorf("left: %d engines, %d descriptors, timer %v", open.Load(), process.open.Load()-processOpen, o.timerAt)
	}
}
