package admit

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	ms       = time.Millisecond
	readCost = 20 * time.Microsecond
)

// A model is a one-processor server in simulated time, behind a real gate.
type model struct {
	work     time.Duration // processor time per request
	blocked  time.Duration // time a handler then spends waiting
	oneConn  bool          // requests are read one by one, as from an HTTP/2 connection
	gate     *gate
	cpu      chan struct{} // full while in use; its senders queue in order
	conn     chan struct{}
	runnable atomic.Int64
	laps     atomic.Int64
	group    sync.WaitGroup

	mu                      sync.Mutex
	served, inTime, refused int
}

func simulate(t *testing.T, work time.Duration, script func(*testing.T, *model)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		m := &model{work: work, cpu: make(chan struct{}, 1), conn: make(chan struct{}, 1)}
		m.gate = newGate(m.lap, func() int { return int(m.runnable.Load()) }, func() int { return 1 })
		defer time.Sleep(time.Minute) // the bubble then fails if any goroutine remains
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
	m.cpu <- struct{}{}
	m.runnable.Add(-1)
}

// compute takes the processor for d, in the scheduler's time slices.
func (m *model) compute(d time.Duration) {
	for ; d > 0; d -= 10 * ms {
		m.stall(min(d, 10*ms))
	}
}

func (m *model) stall(d time.Duration) {
	m.acquire()
	time.Sleep(d)
	<-m.cpu
}

func (m *model) request() {
	start := time.Now()
	if m.oneConn {
		m.conn <- struct{}{}
	}
	m.acquire()
	time.Sleep(readCost)
	v, rest := m.gate.arrive(), m.work
	if v == pass {
		time.Sleep(min(rest, 10*ms))
		rest -= 10 * ms
	}
	<-m.cpu
	if m.oneConn {
		<-m.conn
	}
	ok := v == pass || m.gate.wait(v)
	if ok {
		m.gate.serving.Add(1)
		m.compute(rest)
		time.Sleep(m.blocked)
		m.gate.serving.Add(-1)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if !ok {
		m.refused++
		return
	}
	m.served++
	if time.Since(start) <= 30*ms {
		m.inTime++
	}
}

// capacity is how many requests the processor can serve in d.
func (m *model) capacity(d time.Duration) int { return int(d / (m.work + readCost)) }

// offer sends the given multiple of capacity for d, in an open loop.
func (m *model) offer(load float64, d time.Duration) {
	gap := time.Duration(float64(m.work+readCost) / load)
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

func TestRefusesNothing(t *testing.T) {
	const work = 200 * time.Microsecond
	for name, load := range map[string]func(*model){
		"just below capacity": func(m *model) { m.offer(0.98, 2*time.Second) },
		"a burst on top of steady load": func(m *model) {
			m.offer(0.6, 100*ms)
			for range 2000 {
				m.group.Go(m.request)
			}
			m.offer(0.6, 2*time.Second)
		},
		"three times capacity for a moment": func(m *model) {
			m.offer(3, 100*ms)
			m.offer(0.5, time.Second)
		},
		"repeated bursts": func(m *model) {
			for range 5 {
				m.offer(50, 4*ms)
				time.Sleep(300 * ms)
			}
		},
		"stalls": func(m *model) {
			for _, d := range []time.Duration{30 * ms, 100 * ms, 300 * ms} {
				m.offer(0.8, 50*ms)
				m.group.Go(func() { m.stall(d) })
				m.offer(0.8, 6*d)
			}
		},
		"slow handlers": func(m *model) {
			m.blocked = 10 * time.Second
			m.offer(0.8, 2*time.Second)
		},
		"a busy background goroutine": func(m *model) {
			m.group.Go(func() { m.compute(time.Second) })
			m.offer(0.4, 2*time.Second)
		},
		"32 callers": func(m *model) { m.callers(32, 2*time.Second) },
		"32 callers of a costly handler": func(m *model) {
			m.work = 45 * ms
			m.callers(32, 30*time.Second)
		},
		"32 callers in a starved process": func(m *model) {
			for range 8 {
				m.group.Go(func() { m.compute(time.Second) })
			}
			m.callers(32, 8*time.Second)
		},
		"400 callers of a cheap handler": func(m *model) {
			m.work = 20 * time.Microsecond
			m.callers(400, time.Second)
		},
	} {
		for suffix, oneConn := range map[string]bool{"": false, " on one connection": true} {
			t.Run(name+suffix, func(t *testing.T) {
				simulate(t, work, func(t *testing.T, m *model) {
					m.oneConn = oneConn
					load(m)
					m.group.Wait()
					if served, _, refused := m.take(); refused > 0 || served == 0 {
						t.Errorf("served %d, refused %d", served, refused)
					}
				})
			})
		}
	}
}

func TestOverloadIsServedInTime(t *testing.T) {
	for _, test := range []struct {
		name    string
		load    float64
		oneConn bool
		want    float64 // of capacity; reading the refused requests takes most of the rest
	}{
		{"slight", 1.2, false, 0.85},
		{"double", 2, false, 0.8},
		{"fourfold", 4, false, 0.6},
		{"double on one connection", 2, true, 0.8},
	} {
		t.Run(test.name, func(t *testing.T) {
			simulate(t, 200*time.Microsecond, func(t *testing.T, m *model) {
				m.oneConn = test.oneConn
				m.offer(test.load, 2*time.Second)
				m.take()
				const span = term + time.Second // so that one term ends
				m.offer(test.load, span)
				if _, inTime, _ := m.take(); float64(inTime) < test.want*float64(m.capacity(span)) {
					t.Errorf("%d in time, of a capacity of %d", inTime, m.capacity(span))
				}

				m.offer(0.8, 100*ms)
				m.take()
				m.offer(0.8, time.Second)
				if served, inTime, refused := m.take(); refused > 0 || inTime < served {
					t.Errorf("after the overload: served %d, %d in time, refused %d", served, inTime, refused)
				}
			})
		})
	}
}

func TestCostlyHandlersDoNotPileUp(t *testing.T) {
	simulate(t, 100*ms, func(t *testing.T, m *model) {
		m.offer(2, time.Minute)
		served, _, _ := m.take()
		if n := m.gate.serving.Load(); n > 2*minPlaces || served < m.capacity(50*time.Second) {
			t.Errorf("%d requests are running, and %d were served", n, served)
		}
	})
}

func TestEagerRetriesDoNotProlongShedding(t *testing.T) {
	simulate(t, 40*time.Microsecond, func(t *testing.T, m *model) {
		m.callers(200, 5*time.Second)
		m.offer(2, time.Second)
		if _, _, refused := m.take(); refused == 0 {
			t.Fatal("the overload went unnoticed")
		}
		time.Sleep(term + 100*ms)
		m.take()
		m.group.Wait()
		if _, _, refused := m.take(); refused > 0 {
			t.Errorf("%d refused long after the overload", refused)
		}
	})
}

func TestLapsAreRareBelowCapacityAndStopWhenIdle(t *testing.T) {
	simulate(t, 20*time.Microsecond, func(t *testing.T, m *model) {
		m.offer(0.5, time.Second)
		m.group.Go(func() { m.compute(time.Second) })
		time.Sleep(100 * ms)
		laps := m.laps.Load()
		if laps == 0 || laps > int64(time.Second/target)+3 {
			t.Errorf("%d laps in a second", laps)
		}
		time.Sleep(time.Hour)
		if more := m.laps.Load() - laps; more > 0 {
			t.Errorf("%d laps with no requests", more)
		}
	})
}
