package admit

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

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
				const span = shedTerm + time.Second // One term ends in it.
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

// A census that took the first requests for costlier than they are would record a
// peak, beside which the standing queue would seem to be draining.
func TestQueueOnOneConnectionIsFoundAsSoonAfterALongCalm(t *testing.T) {
	for _, calm := range []time.Duration{shedTerm / 2, 2 * shedTerm} {
		simulate(t, 200*time.Microsecond, func(t *testing.T, m *model) {
			m.oneConn = true
			time.Sleep(calm)
			for range 1000 {
				m.group.Go(m.request)
			}
			m.offer(1.02, 1200*ms)
			if _, _, refused := m.take(); refused == 0 {
				t.Errorf("after a calm of %v the overload went unnoticed", calm)
			}
		})
	}
}

func TestNothingIsRefusedBesideBackgroundJobs(t *testing.T) {
	for name, prepare := range map[string]func(*model){
		"quick handlers": func(*model) {},
		"idle streams":   func(m *model) { m.streams(500) },
		"slow handlers":  func(m *model) { m.blocked = 150 * ms },
		"long polls":     func(m *model) { m.blocked = 20 * time.Second },
		"one connection": func(m *model) { m.oneConn = true },
		"half a core":    func(m *model) { m.quota = quotaPeriod / 2 },
	} {
		for _, jobs := range []int{0, 1, 3, 12} {
			for _, load := range []float64{0.1, 0.5} {
				t.Run(fmt.Sprintf("%s, %d jobs, load %v", name, jobs, load), func(t *testing.T) {
					simulate(t, 300*time.Microsecond, func(t *testing.T, m *model) {
						prepare(m)
						m.jobs(jobs)
						m.offer(load, 3*time.Second)
						m.group.Wait()
						if served, _, refused := m.take(); refused > 0 || served == 0 {
							t.Errorf("served %d, refused %d", served, refused)
						}
					})
				})
			}
		}
	}
}

func TestIdleStreamsAreNotTakenForDozensOfJobs(t *testing.T) {
	simulate(t, 20*time.Microsecond, func(t *testing.T, m *model) {
		m.streams(100)
		m.jobs(80)
		m.offer(0.004, 10*time.Second)
		if served, _, refused := m.take(); refused > 0 || served == 0 {
			t.Errorf("served %d, refused %d", served, refused)
		}
	})
}

func TestRefusalsEndWithTheOverloadThoughJobsGoOn(t *testing.T) {
	simulate(t, 300*time.Microsecond, func(t *testing.T, m *model) {
		m.offer(2, time.Second)
		m.jobs(5)
		m.offer(0.4, 500*ms)
		if _, _, refused := m.take(); refused == 0 {
			t.Fatal("the overload went unnoticed")
		}
		m.offer(0.4, 2*shedTerm)
		if _, _, refused := m.take(); refused > 0 {
			t.Errorf("%d refused after the overload", refused)
		}
	})
}

// Each of these overloads has silences that could be taken for harmless ones.
func TestOverloadIsShedWhateverElseTakesTime(t *testing.T) {
	for _, test := range []struct {
		name           string
		prepare        func(*model)
		deadline, span time.Duration
		want           float64 // of capacity
	}{
		{"jobs", func(m *model) { m.jobs(3) }, 200 * ms, 3 * time.Second, 0.5},
		{"idle streams", func(m *model) { m.streams(500) }, 30 * ms, 3 * time.Second, 0.8},
		{"half a core", func(m *model) { m.quota = quotaPeriod / 2 }, 100 * ms, 3 * time.Second, 0.8},
		{"half a core and a backend", func(m *model) { m.quota, m.blocked = quotaPeriod/2, ms }, 100 * ms, 3 * time.Second, 0.8},
		{"a few costly handlers", func(m *model) { m.everyNth, m.extra = 10, 8*ms }, 100 * ms, 5 * time.Second, 0.8},
		{"a few very costly handlers", func(m *model) { m.everyNth, m.extra = 50, 100*ms }, 1500 * ms, 30 * time.Second, 0.8},
		{"handlers that take three turns", func(m *model) { m.work = 25 * ms }, 1800 * ms, 30 * time.Second, 0.8},
	} {
		t.Run(test.name, func(t *testing.T) {
			simulate(t, 400*time.Microsecond, func(t *testing.T, m *model) {
				m.deadline = test.deadline
				test.prepare(m)
				m.offer(2, test.span/3)
				m.take()
				m.offer(2, test.span)
				if _, inTime, _ := m.take(); float64(inTime) < test.want*float64(m.capacity(test.span)) {
					t.Errorf("%d in time, of a capacity of %d", inTime, m.capacity(test.span))
				}
			})
		})
	}
}

// These handlers all start at once, as cheap ones do, and only return slowly.
func TestWorkAfterABackendCallIsNoJob(t *testing.T) {
	simulate(t, 8*ms, func(t *testing.T, m *model) {
		m.blocked, m.workLast = ms, true
		m.offer(5, 10*time.Second)
		if _, _, refused := m.take(); refused == 0 {
			t.Error("the overload went unnoticed")
		}
		if total := m.activity.mark(time.Now()); total.certain+total.likely > time.Second {
			t.Errorf("%+v of 10 s was taken for other work", total)
		}
	})
}

func TestHandshakesKeepUpBesideBackgroundJobs(t *testing.T) {
	for _, jobs := range []int{1, 4} {
		simulate(t, 50*time.Microsecond, func(t *testing.T, m *model) {
			m.jobs(jobs)
			m.group.Go(func() { m.offer(0.05, 3*time.Second) })
			m.handshakes(ms, 3*ms, 3*time.Second)
			m.group.Wait()
			if m.slowestHandshake > 400*ms {
				t.Errorf("beside %d jobs a handshake took %v", jobs, m.slowestHandshake)
			}
		})
	}
}

func TestHandshakeFloodLeavesRequestsInTime(t *testing.T) {
	for _, test := range []struct{ cost, quota, deadline time.Duration }{
		{cost: ms / 4, deadline: 15 * ms},
		{cost: ms, deadline: 15 * ms},
		{cost: 8 * ms, deadline: 70 * ms},
		{cost: ms, quota: quotaPeriod / 2, deadline: 70 * ms},
	} {
		simulate(t, 200*time.Microsecond, func(t *testing.T, m *model) {
			m.quota, m.deadline = test.quota, test.deadline
			m.group.Go(func() { m.handshakes(test.cost, test.cost/3, 2*time.Second) })
			m.offer(0.3, 2*time.Second)
			if served, inTime, refused := m.take(); inTime < (served+refused)*9/10 {
				t.Errorf("%+v: served %d, %d in time, refused %d", test, served, inTime, refused)
			}
		})
	}
}

func TestCostlyHandlersDoNotPileUp(t *testing.T) {
	simulate(t, 100*ms, func(t *testing.T, m *model) {
		m.offer(2, time.Minute)
		served, _, _ := m.take()
		if n := m.activity.serving.Load(); n > 2*maxBatch || served < m.capacity(50*time.Second) {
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
		time.Sleep(shedTerm + 100*ms)
		m.take()
		m.group.Wait()
		if _, _, refused := m.take(); refused > 0 {
			t.Errorf("%d refused long after the overload", refused)
		}
	})
}

func TestOneShortLapDoesNotEndTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var laps atomic.Int64
		g := newGate(process{
			lap: func() {
				if laps.Add(1) == 1 {
					time.Sleep(tolerable)
				}
			},
			cpu: func() time.Duration { return 0 }, activity: new(activity),
		})
		g.arrive()
		time.Sleep(2 * target)
		g.arrive()
		time.Sleep(time.Second)
		if laps.Load() != 3 {
			t.Errorf("%d laps, want a long one and two short ones", laps.Load())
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
