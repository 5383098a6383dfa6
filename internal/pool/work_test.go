package pool

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
)

// allocated stands in for the work that f does, since each pass over all conns copies their list.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// linear fails if four times the conns take over six times the work.
func linear(t *testing.T, job func(o *Origin, leases []Lease)) {
	var work [2]uint64
	for i, n := range []int{1000, 4000} {
		began := time.Now()
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			s.handshake = 0
			o, leases := s.origin(t, func(c *Config) { c.IdleTimeout = 10 * time.Second }), make([]Lease, n)
			for i := range leases {
				if err := o.Acquire(t.Context(), Want{}, &leases[i]); err != nil {
					t.Fatal(err)
				}
			}
			work[i] = allocated(func() { job(o, leases) })
		})
		t.Logf("%d conns: %d KiB, %v", n, work[i]>>10, time.Since(began))
	}
	if work[1] > 6*work[0] {
		t.Errorf("four times the conns took %d times the work", work[1]/work[0])
	}
}

func TestIdleConnsExpireInLinearWork(t *testing.T) {
	linear(t, func(_ *Origin, leases []Lease) {
		for i := range leases {
			leases[i].giveBack()
			time.Sleep(4 * time.Second / time.Duration(len(leases)))
		}
		time.Sleep(11 * time.Second)
	})
}

func TestTimeoutsAtASilentAddressTakeLinearWork(t *testing.T) {
	linear(t, func(o *Origin, leases []Lease) {
		time.Sleep(2 * time.Second)
		for i := range leases {
			k := keeper{o, leases[i].Conn}
			k.Closed(exchange.NotReusable)
			_ = k.Release(exchange.NoHint)
			leases[i].Report(Result{Outcome: exchange.Failed, GaveUp: true, TimedOut: true})
		}
	})
}

func TestOriginsThatAreOnlyLookedUpAreForgotten(t *testing.T) {
	p, config := new(Pool), &Config{Unresolved: func(dial.Route) string { return "it is a model" }, NoKeepAlive: true}
	for i := range 2 * rememberedOrigins {
		_ = p.Origin(Key{Config: config, Host: fmt.Sprint(i), Protocols: exchange.HTTP1}, nil).Warm(t.Context(), 1)
	}
	if n := len(p.all()); n > rememberedOrigins {
		t.Errorf("%d origins are remembered", n)
	}
}

func TestOneCancelDoesNotPaceRequestsWithoutDeadlines(t *testing.T) {
	for _, cancelOne := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			s.rtt, s.handshake, s.wait = 50*ms, 0, func() time.Duration { return time.Second }
			o := s.origin(t, nil)
			_ = s.call(o, time.Minute)
			if cancelOne {
				_ = s.call(o, 5*ms)
			}
			start := time.Now()
			if err := o.hold(t.Context(), 300); err != nil || time.Since(start) > 150*ms {
				t.Errorf("after a cancel %v: 300 conns took %v, want 100ms; error %v", cancelOne, time.Since(start), err)
			}
		})
	}
}

// instantFleet is an origin of so many addresses, whose dials take no time.
func instantFleet(b *testing.B, addresses, maxConns int) *Origin {
	p, config := new(Pool), &Config{
		Dial: func(context.Context, dial.Order) (dial.Result, exchange.Cause, error) {
			raw, _ := net.Pipe()
			return dial.Result{Link: exchange.Link{Conn: raw, Raw: raw}, Protocol: exchange.HTTP1}, 0, nil
		},
		Start: func(_ dial.Result, keeper exchange.Keeper) exchange.Conn { return modelConn{keeper: keeper} },
		Lookup: func(context.Context, string, string) (ips []netip.AddrPort, err error) {
			for i := range addresses {
				ips = append(ips, netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 80))
			}
			return ips, nil
		},
		Unresolved: func(dial.Route) string { return "" },
		MaxConns:   maxConns,
	}
	b.Cleanup(p.Close)
	return p.Origin(Key{Config: config, Host: "svc.test", Port: "80", Protocols: exchange.HTTP1}, nil)
}

// BenchmarkSpread is the pool's work for one request of 32 in flight, once each
// address has a conn.
func BenchmarkSpread(b *testing.B) {
	for _, addresses := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint(addresses), func(b *testing.B) {
			o, leases, sent := instantFleet(b, addresses, 0), make([]Lease, 32), 0
			request := func() *address {
				lease := &leases[sent%len(leases)]
				sent++
				if lease.Conn != nil {
					lease.Report(Result{Outcome: exchange.Answered, Status: 200})
					_ = keeper{o, lease.Conn}.Release(exchange.NoHint)
				}
				*lease = Lease{}
				if err := o.Acquire(b.Context(), Want{}, lease); err != nil {
					b.Fatal(err)
				}
				return lease.Conn.addr
			}
			for used := map[*address]bool{}; len(used) < addresses; runtime.Gosched() {
				used[request()] = true
			}
			for b.Loop() {
				request()
			}
		})
	}
}

// BenchmarkFullPool is one request in a pool whose waiters cannot dial.
func BenchmarkFullPool(b *testing.B) {
	for _, addresses := range []int{2, 1000} {
		b.Run(fmt.Sprint(addresses), func(b *testing.B) {
			o := instantFleet(b, addresses, 4)
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					var lease Lease
					if err := o.Acquire(b.Context(), Want{}, &lease); err != nil {
						b.Error(err)
					}
					runtime.Gosched()
					lease.giveBack()
				}
			})
		})
	}
}

// Only a new reading of the wall clock shows that the machine has slept, and so that idle conns are old.
func TestTheWallClockIsReadAfterAnyPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newServer().origin(t, func(*Config) {})
		for range 2 {
			time.Sleep(time.Millisecond)
			o.lock()
			o.mu.Unlock()
			if age := time.Since(o.clockRead); age != 0 {
				t.Errorf("the reading is %v old", age)
			}
		}
	})
}
