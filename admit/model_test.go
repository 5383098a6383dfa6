package admit

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	ms          = time.Millisecond
	readCost    = 20 * time.Microsecond
	timeSlice   = 10 * ms
	quotaPeriod = 100 * ms
)

// A model is a one-processor server in simulated time, behind a real gate and a
// real pacer.
type model struct {
	work      time.Duration // processor time per request
	blocked   time.Duration // time a handler then spends waiting
	workLast  bool          // a handler waits first, and computes afterwards
	everyNth  int64         // if not 0, so many requests include one that takes extra
	extra     time.Duration
	oneConn   bool          // requests are read one by one, as from an HTTP/2 connection
	quota     time.Duration // processor time in each quotaPeriod, or 0 for no limit
	deadline  time.Duration // a reply within it is in time
	gate      *gate
	pacer     *pacer
	activity  activity
	processor chan struct{} // full while in use; its senders queue in order
	conn      chan struct{}
	runnable  atomic.Int64
	laps      atomic.Int64
	requests  atomic.Int64
	used      atomic.Int64 // processor time so far
	group     sync.WaitGroup
	ended     chan struct{} // closed when the script returns

	// These belong to whoever holds the processor.
	periodEnd time.Time
	quotaLeft time.Duration

	mu                      sync.Mutex // guards the rest
	served, inTime, refused int
	slowestHandshake        time.Duration
}

func simulate(t *testing.T, work time.Duration, script func(*testing.T, *model)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := &model{
			work: work, deadline: 30 * ms,
			processor: make(chan struct{}, 1), conn: make(chan struct{}, 1), ended: make(chan struct{}),
		}
		p := process{
			lap: m.lap, activity: &m.activity,
			runnable: func() int { return int(m.runnable.Load()) },
			cpu:      func() time.Duration { return time.Duration(m.used.Load()) },
		}
		m.gate, m.pacer = newGate(p), newPacer(p)
		defer time.Sleep(time.Minute) // The bubble then fails if any goroutine remains.
		defer close(m.ended)
		script(t, m)
	})
}

// lap follows the runtime, which polls the network when it has nothing else to
// do, and otherwise every 10 ms.
func (m *model) lap() {
	m.laps.Add(1)
	select {
	case m.conn <- struct{}{}:
		<-m.conn
	case <-time.After(10 * ms):
	}
	m.compute(time.Microsecond)
}

func (m *model) acquire() {
	m.runnable.Add(1)
	m.processor <- struct{}{}
	m.runnable.Add(-1)
}

// spend uses the processor, which the caller holds, as fast as the quota allows.
func (m *model) spend(d time.Duration) {
	if m.quota > 0 {
		if m.quotaLeft <= 0 {
			time.Sleep(time.Until(m.periodEnd))
		}
		if now := time.Now(); !now.Before(m.periodEnd) {
			m.periodEnd, m.quotaLeft = now.Truncate(quotaPeriod).Add(quotaPeriod), m.quota+min(0, m.quotaLeft)
		}
		m.quotaLeft -= d
	}
	time.Sleep(d)
	m.used.Add(int64(d))
}

// compute takes the processor for d, in the scheduler's time slices.
func (m *model) compute(d time.Duration) {
	m.acquire()
	m.finish(d)
	<-m.processor
}

// finish is compute for a caller that holds the processor, before and after.
func (m *model) finish(d time.Duration) {
	for ; d > timeSlice; d -= timeSlice {
		m.spend(timeSlice)
		<-m.processor
		m.acquire()
	}
	m.spend(d)
}

// stall stops the whole process for d.
func (m *model) stall(d time.Duration) {
	m.acquire()
	time.Sleep(d)
	<-m.processor
}

// jobs starts n goroutines that compute until the script returns.
func (m *model) jobs(n int) {
	for range n {
		go func() {
			for {
				select {
				case <-m.ended:
					return
				default:
					m.compute(timeSlice)
				}
			}
		}()
	}
}

// streams starts n handlers that stay idle until the script returns.
func (m *model) streams(n int) {
	for range n {
		go func() {
			m.gate.arrive()
			defer m.gate.leave(m.gate.enter())
			<-m.ended
		}()
	}
	time.Sleep(10 * ms)
}

func (m *model) request() {
	start := time.Now()
	if m.oneConn {
		m.conn <- struct{}{}
	}
	m.acquire()
	m.spend(readCost)
	leaveConn := sync.OnceFunc(func() {
		if m.oneConn {
			<-m.conn
		}
	})
	v := m.gate.arrive()
	ok := v == pass
	if !ok {
		<-m.processor
		leaveConn()
		if ok = m.gate.wait(v); ok {
			m.acquire()
		}
	}
	if ok {
		m.handle(leaveConn)
		<-m.processor
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if !ok {
		m.refused++
		return
	}
	m.served++
	if time.Since(start) <= m.deadline {
		m.inTime++
	}
}

// handle is the handler, whose caller holds the processor. It calls leaveConn by
// the time it first gives the processor up.
func (m *model) handle(leaveConn func()) {
	defer m.gate.leave(m.gate.enter())
	first, last := m.work, time.Duration(0)
	if m.everyNth > 0 && m.requests.Add(1)%m.everyNth == 0 {
		first += m.extra
	}
	if m.workLast {
		first, last = last, first
	}
	m.spend(min(first, timeSlice))
	leaveConn()
	if first > timeSlice {
		<-m.processor
		m.acquire()
		m.finish(first - timeSlice)
	}
	if m.blocked > 0 {
		<-m.processor
		time.Sleep(m.blocked)
		m.acquire()
		m.finish(last)
	}
}

// handshakes offers one of the given cost at each interval, for d.
func (m *model) handshakes(cost, interval, d time.Duration) {
	for range d / interval {
		m.group.Go(func() {
			start := time.Now()
			m.compute(readCost)
			if m.pacer.wait(context.Background()) == nil {
				m.acquire()
				m.activity.handshakeStarts(time.Now())
				m.finish(cost)
				<-m.processor
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			m.slowestHandshake = max(m.slowestHandshake, time.Since(start))
		})
		time.Sleep(interval)
	}
}

// capacity is how many requests the processor can serve in d.
func (m *model) capacity(d time.Duration) int { return int(d / m.cost()) }

// cost is how much time an average request takes from a server that is never idle.
func (m *model) cost() time.Duration {
	cost := m.work + readCost
	if m.everyNth > 0 {
		cost += m.extra / time.Duration(m.everyNth)
	}
	if m.quota > 0 {
		cost = time.Duration(float64(cost) * float64(quotaPeriod) / float64(m.quota))
	}
	return cost
}

// offer sends the given multiple of capacity for d, in an open loop.
func (m *model) offer(load float64, d time.Duration) {
	gap := time.Duration(float64(m.cost()) / load)
	for range d / gap {
		m.group.Go(m.request)
		time.Sleep(gap)
	}
}

// callers starts n closed loops that last for d and retry a refusal at once.
func (m *model) callers(n int, d time.Duration) {
	end := time.Now().Add(d)
	for range n {
		m.group.Go(func() {
			for time.Now().Before(end) {
				m.request()
			}
		})
	}
}

// take returns the counts since it was last called.
func (m *model) take() (served, inTime, refused int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	served, inTime, refused = m.served, m.inTime, m.refused
	m.served, m.inTime, m.refused = 0, 0, 0
	return served, inTime, refused
}
