package pool

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
)

const ms = time.Millisecond

// server is a model of an HTTP/1.1 origin with one core. Computing takes no fake
// time, so only such a model shows what the brakes for a shortage of CPU do.
type server struct {
	rtt       time.Duration
	handshake time.Duration // Each takes this much of the core.
	work      time.Duration // Each request takes this much of the core.
	// wait is how long a request then waits for something other than the core.
	wait func() time.Duration
	// stall is how long a handshake waits for something other than the core.
	stall func() time.Duration

	mu     sync.Mutex // It guards the rest.
	freeAt time.Time
	random *rand.Rand
}

// compute queues for the core, and returns when the work will be done.
func (s *server) compute(d time.Duration) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); s.freeAt.Before(now) {
		s.freeAt = now
	}
	s.freeAt = s.freeAt.Add(d)
	return s.freeAt
}

// slowTail makes 3% of the requests wait so much longer than the rest.
func (s *server) slowTail(by time.Duration) *server {
	s.wait = func() time.Duration {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.random.Float64() < 0.03 {
			return by
		}
		return time.Duration(s.random.Int64N(int64(ms)))
	}
	return s
}

// laterSetUpsLag makes every handshake but the first wait so much longer.
func (s *server) laterSetUpsLag(by time.Duration) *server {
	var dials atomic.Int64
	s.stall = func() time.Duration { return time.Duration(min(dials.Add(1)-1, 1)) * by }
	return s
}

// newServer can serve 5,000 requests a second, or make 1,000 handshakes.
func newServer() *server {
	none := func() time.Duration { return 0 }
	return &server{rtt: ms / 5, handshake: ms, work: ms / 5, wait: none, stall: none, random: rand.New(rand.NewPCG(1, 2))}
}

// modelConn is an engine that carries nothing. The test plays its part.
type modelConn struct {
	exchange.Conn
	keeper exchange.Keeper
}

func (modelConn) Alive() bool           { return true }
func (modelConn) Close(exchange.Reason) {}

func (s *server) origin(t *testing.T, set func(*Config)) *Origin {
	config := Config{
		Dial: func(_ context.Context, order dial.Order) (dial.Result, exchange.Cause, error) {
			time.Sleep(s.rtt)
			order.Connected()
			time.Sleep(time.Until(s.compute(s.handshake)) + s.stall() + s.rtt)
			raw, _ := net.Pipe()
			link := exchange.Link{Conn: raw, Raw: raw, TLS: &tls.ConnectionState{Version: tls.VersionTLS13}}
			return dial.Result{Link: link, Protocol: exchange.HTTP1}, 0, nil
		},
		Start:        func(_ dial.Result, keeper exchange.Keeper) exchange.Conn { return modelConn{keeper: keeper} },
		Unresolved:   func(dial.Route) string { return "it is a model" },
		HandshakeCPU: func() time.Duration { return ms / 2 },
	}
	if set != nil {
		set(&config)
	}
	p := new(Pool)
	t.Cleanup(func() {
		p.Close()
		time.Sleep(time.Minute)
	})
	return p.Origin(Key{Config: &config, Host: "svc.test", Port: "443", TLS: true, Protocols: exchange.HTTP1 | exchange.HTTP2}, nil)
}

// call makes one request, as the root package and the engine would.
func (s *server) call(o *Origin, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var lease Lease
	if err := o.Acquire(ctx, Want{}, &lease); err != nil {
		return err
	}
	keeper := lease.Conn.Engine().(modelConn).keeper
	defer keeper.Release(exchange.NoHint) //nolint:errcheck // The conn's fate shows in the counts.
	done := s.compute(s.work).Add(s.wait() + s.rtt)
	if deadline, _ := ctx.Deadline(); done.Before(deadline) {
		time.Sleep(time.Until(done))
		lease.Report(Result{Outcome: exchange.Answered, Status: 200})
		return nil
	}
	<-ctx.Done()
	lease.Report(Result{Outcome: exchange.Failed, GaveUp: true, TimedOut: true})
	grace := keeper.Salvage(exchange.BeforeHead)
	if late := time.Until(done); late < grace {
		time.Sleep(late)
	} else {
		time.Sleep(grace)
		keeper.Closed(exchange.SalvageFailed)
	}
	return ctx.Err()
}

// offer sends requests at a steady rate, and returns how many a second were
// answered in time and how many were shed.
func (s *server) offer(o *Origin, rate int, length, timeout time.Duration) (timely, shed int) {
	var all sync.WaitGroup
	var good, early atomic.Int64
	for start := time.Now(); time.Since(start) < length; time.Sleep(time.Second / time.Duration(rate)) {
		all.Go(func() {
			if err := s.call(o, timeout); err == nil {
				good.Add(1)
			} else if errors.Is(err, ErrShed) {
				early.Add(1)
			}
		})
	}
	time.Sleep(timeout)
	return int(float64(good.Load()) / length.Seconds()), int(early.Load())
}

func within[N int | uint64 | time.Duration](t *testing.T, what string, got, least, most N) {
	t.Helper()
	t.Logf("%s: %v", what, got)
	if got < least || got > most {
		t.Errorf("%s: %v, want %v to %v", what, got, least, most)
	}
}

// A pause of the server costs every conn in use. Dialling for each waiter would
// then keep the core too busy to answer anything in time, for good.
func TestHandshakesArePacedInAStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer().slowTail(2 * time.Second)
		o := s.origin(t, nil)
		s.offer(o, 2500, time.Second, 30*ms)
		s.compute(300 * ms)
		s.offer(o, 2500, time.Second, 30*ms)
		timely, _ := s.offer(o, 2500, 2*time.Second, 30*ms)
		within(t, "timely replies of 2,500 a second", timely, 2375, 2500)
	})
}

// After each stall of the server many requests wait, and a conn for each would
// take the core from those that could still be in time.
func TestPoolDoesNotGrowWithEachStallOfAStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer().slowTail(50 * ms)
		o := s.origin(t, nil)
		within(t, "timely replies of 4,000 a second", s.offerThroughStalls(o), 2750, 4000)
		within(t, "conns", o.pool.Snapshots()[0].Conns.Idle, 32, 160)
	})
}

// Requests that hang have all but stopped salvage. After a stall it has to start again,
// or each conn that the stall caught would cost a handshake.
func TestSalvageStartsAgainWhenTheCPUStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer().slowTail(2 * time.Second)
		within(t, "timely replies of 4,000 a second", s.offerThroughStalls(s.origin(t, nil)), 2400, 4000)
	})
}

// offerThroughStalls offers 4,000 requests a second while the core stalls twice a
// second, and returns how many a second were in time.
func (s *server) offerThroughStalls(o *Origin) int {
	const stalls = 6
	s.offer(o, 4000, time.Second, 30*ms)
	sum := 0
	for range stalls {
		s.compute(60 * ms)
		timely, _ := s.offer(o, 4000, time.Second/2, 30*ms)
		sum += timely
	}
	return sum / stalls
}

func TestOverloadShedsMostRequestsAsTheyCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer().slowTail(50 * ms)
		o := s.origin(t, nil)
		s.offer(o, 10000, time.Second, 30*ms)
		var all sync.WaitGroup
		var atOnce atomic.Int64
		for range 5000 {
			time.Sleep(ms / 10)
			all.Go(func() {
				began := time.Now()
				if errors.Is(s.call(o, 30*ms), ErrShed) && time.Since(began) == 0 {
					atOnce.Add(1)
				}
			})
		}
		all.Wait()
		within(t, "requests of 5,000 that were shed without a wait", int(atOnce.Load()), 1000, 3000)
	})
}

func TestSalvageIsLongOnlyWhileHandshakesAreCostly(t *testing.T) {
	for rate, saved := range map[int]struct{ least, most uint64 }{4000: {150, 300}, 200: {0, 0}} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer().slowTail(110 * ms)
			o := s.origin(t, nil)
			s.offer(o, rate, time.Second, 30*ms)
			before := o.pool.Snapshots()[0].Salvages
			timely, _ := s.offer(o, rate, 2*time.Second, 30*ms)
			within(t, "timely replies", timely, rate*95/100, rate)
			within(t, "conns saved by a wait of 80 ms", o.pool.Snapshots()[0].Salvages-before, saved.least, saved.most)
		})
	}
}

// Under a small MaxConns, the salvages of a storm would soon hold most of the conns.
func TestSalvagesOfAStormDoNotStarveAFullPool(t *testing.T) {
	for _, late := range []time.Duration{50 * ms, 110 * ms, 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer().slowTail(late)
			o := s.origin(t, func(c *Config) { c.MaxConns = 8 })
			s.offer(o, 4000, time.Second, 30*ms)
			timely, _ := s.offer(o, 4000, time.Second, 30*ms)
			within(t, "timely replies of 4,000 a second", timely, 3700, 4000)
		})
	}
}

func TestOverloadKeepsMostOfTheCapacity(t *testing.T) {
	for _, shedding := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer().slowTail(50 * ms)
			o := s.origin(t, func(c *Config) { c.NoShedding = !shedding })
			s.offer(o, 10000, time.Second, 30*ms)
			timely, shed := s.offer(o, 10000, 2*time.Second, 30*ms)
			within(t, "timely replies of a possible 4,850", timely, 4000, 5000)
			if (shed > 0) != shedding {
				t.Errorf("with shedding %v, %d requests were shed", shedding, shed)
			}

			s.offer(o, 2500, time.Second/2, 30*ms)
			timely, shed = s.offer(o, 2500, time.Second, 30*ms)
			within(t, "timely replies of 2,500 afterwards", timely, 2375, 2500)
			within(t, "requests shed afterwards", shed, 0, 0)
		})
	}
}

// Set-ups have become slow and many deadlines are missed, but not for want of CPU.
// Where most are missed a limit is tried, and let go when it only costs replies.
func TestSlowSetUpsAndTimeoutsAreNoOverload(t *testing.T) {
	for _, c := range []struct{ lateInTen, least int }{{3, 420}, {6, 228}} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer().laterSetUpsLag(40 * ms)
			s.handshake, s.work = 0, 0
			var calls atomic.Int64
			s.wait = func() time.Duration {
				if int(calls.Add(1)%10) < c.lateInTen {
					return time.Minute
				}
				return 100 * ms
			}
			o := s.origin(t, nil)
			s.offer(o, 600, 3*time.Second, 300*ms)
			timely, _ := s.offer(o, 600, 20*time.Second, 300*ms)
			within(t, "timely replies", timely, c.least, 600)
		})
	}
}

// Each request that hangs holds one of a few workers until its conn is closed. The
// handshakes that this takes are a storm by their cost, and yet the CPU keeps up.
func TestLongSalvagesLeaveASmallServerItsWorkers(t *testing.T) {
	for _, lag := range []time.Duration{0, 3 * ms, 6 * ms} { // A busy host slows set-ups a little.
		synctest.Test(t, func(t *testing.T) {
			within(t, "timely replies of 8,000", offerToWorkers(t, 8000, 12, ms, lag), 6400, 8000)
		})
	}
}

// The quick requests that queue behind a slow one's salvage are late, and then saved.
// To take that for success would keep the workers on requests that nobody waits for.
func TestSalvagesThatQueueBehindOthersDoNotKeepSalvageGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		within(t, "timely replies of 6,000", offerToWorkers(t, 6000, 4, ms/2, 0), 3000, 6000)
	})
}

// offerToWorkers sends 2,000 requests a second to a server with so many workers,
// and returns how many were in time. One in twelve hangs, and set-ups after the first lag.
func offerToWorkers(t *testing.T, requests, workers int, quick, lag time.Duration) int {
	s := newServer().laterSetUpsLag(lag)
	s.handshake = ms / 10
	o, busy := s.origin(t, nil), make(chan struct{}, workers)
	var inTime atomic.Int64
	var all sync.WaitGroup
	for i := range requests {
		time.Sleep(ms / 2)
		all.Go(func() {
			if callWorker(o, busy, map[bool]time.Duration{true: 2 * time.Second, false: quick}[i%12 == 0]) {
				inTime.Add(1)
			}
		})
	}
	all.Wait()
	return int(inTime.Load())
}

// callWorker makes a request that needs a worker for so long, and may take 30 ms.
func callWorker(o *Origin, workers chan struct{}, work time.Duration) (inTime bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*ms)
	defer cancel()
	var lease Lease
	if o.Acquire(ctx, Want{}, &lease) != nil {
		return false
	}
	keeper := lease.Conn.Engine().(modelConn).keeper
	defer keeper.Release(exchange.NoHint) //nolint:errcheck // The conn's fate shows in the counts.
	replied, hungUp := make(chan struct{}), make(chan struct{})
	defer close(hungUp)
	go func() {
		select {
		case workers <- struct{}{}:
			defer func() { <-workers }()
		case <-hungUp:
			return
		}
		select {
		case <-time.After(work):
			close(replied)
		case <-hungUp:
		}
	}()
	select {
	case <-replied:
		lease.Report(Result{Outcome: exchange.Answered, Status: 200})
		return true
	case <-ctx.Done():
	}
	lease.Report(Result{Outcome: exchange.Failed, GaveUp: true, TimedOut: true})
	select {
	case <-replied:
	case <-time.After(keeper.Salvage(exchange.BeforeHead)):
		keeper.Closed(exchange.SalvageFailed)
	}
	return false
}
