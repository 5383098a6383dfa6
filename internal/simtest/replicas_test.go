package simtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func ejections(w *World) uint64 { return w.Origin().Ejections }

// oddFleet has three replicas that take 40 ms, and a fourth that behaves as odd does.
func (w *World) oddFleet(http2 bool, odd http.HandlerFunc) *Host {
	var broken atomic.Bool
	_, ips := w.Fleet(3, http2, After(40*ms))
	h := w.Serve("10.0.0.9", http2, func(rw http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			odd(rw, r)
		} else {
			After(40*ms)(rw, r)
		}
	})
	w.Answer(append(ips, "10.0.0.9")...)
	w.Steady(3 * time.Second)
	broken.Store(true)
	h.Requests.Store(0)
	return h
}

func TestQuickRefusalsWinNoTraffic(t *testing.T) {
	for status, c := range map[int]struct {
		most    int64
		ejected bool
	}{400: {250, false}, 404: {250, false}, 429: {15, true}, 500: {15, true}, 503: {15, true}} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				odd := w.oddFleet(http2, func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(status) })
				w.Steady(10 * time.Second)
				Within(w, "requests of 1,000 at the odd replica", odd.Requests.Load(), 5, c.most)
				if (ejections(w) > 0) != c.ejected {
					w.Errorf("%d ejections", ejections(w))
				}
			})
		})
	}
}

// A burst is given out before any of its replies can show that the replica still fails.
func TestReplicaThatReturnsFromEjectionGetsOneRequestOfABurst(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		odd := w.oddFleet(http2, func(rw http.ResponseWriter, _ *http.Request) {
			time.Sleep(40 * ms)
			rw.WriteHeader(http.StatusServiceUnavailable)
		})
		w.Steady(time.Second)
		Within(w, "ejections", ejections(w), 1, 1)
		odd.Requests.Store(0)
		for range 10 {
			time.Sleep(time.Second)
			Together(100, func() { w.Get(SecureURL) })
		}
		Within(w, "requests of 1,000 at the failing replica", odd.Requests.Load(), 1, 5)
	})
}

func TestHungReplicaIsLeft(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.oddFleet(http2, func(_ http.ResponseWriter, r *http.Request) { <-w.Over })
		Within(w, "failures of 2,000", w.Load(100, 20*time.Second, time.Second), 1, 20)
		Within(w, "ejections", ejections(w), 1, 6)
	})
}

// hungBesidePolls has a replica that holds so many long polls, and one that has just hung.
func (w *World) hungBesidePolls(longPolls int) *Host {
	var hung atomic.Bool
	polls := func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			<-w.Over
		}
		After(20*ms)(rw, r)
	}
	w.Serve("10.0.0.1", true, polls)
	for range longPolls {
		go w.Try("GET", SecureURL, time.Minute) //nolint:errcheck // It is meant to hang.
	}
	time.Sleep(time.Second)
	odd := w.Serve("10.0.0.2", true, func(rw http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			<-w.Over
		}
		After(20*ms)(rw, r)
	})
	w.Answer("10.0.0.1", "10.0.0.2")
	w.Steady(2 * time.Second)
	hung.Store(true)
	odd.Requests.Store(0)
	return odd
}

// Long polls keep the healthy replicas loaded, so load alone does not steer away.
func TestReplicaThatOwesRepliesGetsFewWhileLongPollsLoadItsPeers(t *testing.T) {
	InWorld(t, func(w *World) {
		odd := w.hungBesidePolls(100)
		w.Load(100, 3*time.Second, 10*time.Second)
		Within(w, "requests of 300 at the hung replica", odd.Requests.Load(), 4, 50)
	})
}

// No request times out while these are sent, and the peer stays the busier by any weight.
func TestReplicaThatHasStoppedAnsweringGetsARequestOnlyNowAndThen(t *testing.T) {
	InWorld(t, func(w *World) {
		odd := w.hungBesidePolls(240)
		w.Load(20, 10*time.Second, 20*time.Second)
		Within(w, "requests of 200 at the hung replica", odd.Requests.Load(), 4, 20)
	})
}

func TestTimeoutsEverywhereEjectNobody(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		var calls atomic.Int64
		hosts, _ := w.Fleet(3, http2, func(rw http.ResponseWriter, r *http.Request) {
			if rand.New(rand.NewPCG(uint64(calls.Add(1)), 1)).IntN(5) < 2 {
				<-w.Over
			}
			After(30*ms)(rw, r)
		})
		Within(w, "failures of 1,000", w.Load(100, 10*time.Second, 400*ms), 350, 450)
		Within(w, "ejections", ejections(w), 0, 0)
		for _, h := range hosts {
			Within(w, "requests at one replica", h.Requests.Load(), 200, 470)
		}
	})
}

// servedBy makes so many requests, one at a time, and returns how many each host got.
func (w *World) servedBy(n int, pause time.Duration, hosts []*Host) (got []int64) {
	for _, h := range hosts {
		h.Requests.Store(0)
	}
	for range n {
		_ = w.Try("POST", SecureURL, time.Second)
		time.Sleep(pause)
	}
	for _, h := range hosts {
		got = append(got, h.Requests.Load())
	}
	return got
}

func TestSerialCallerStaysWhileItsAddressIsListedAndWell(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		var status atomic.Int64
		hosts, ips := w.Fleet(3, http2, func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(15 * ms)
			if r.Context().Value(http.LocalAddrContextKey).(fmt.Stringer).String() == "10.0.0.1:443" && status.Load() > 0 {
				rw.WriteHeader(int(status.Load()))
			}
		})
		want := func(what string, got []int64, counts ...int64) {
			w.Helper()
			if !slices.Equal(got, counts) {
				w.Errorf("%s: requests went %v, want %v", what, got, counts)
			}
		}
		want("at once", w.servedBy(300, 0, hosts), 300, 0, 0)
		w.Answer(ips[2], ips[1], ips[0])
		want("with conns that expire", w.servedBy(3, 5*time.Minute, hosts), 3, 0, 0)
		status.Store(http.StatusUnauthorized)
		want("while it is challenged", w.servedBy(50, 0, hosts), 50, 0, 0)
		status.Store(http.StatusInternalServerError)
		want("once it fails", w.servedBy(30, 900*ms, hosts), 5, 0, 25)
	})
}

func TestSerialCallerFindsTheOneReplicaThatWorks(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, _ := w.Fleet(4, http2, func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * ms)
			if r.Context().Value(http.LocalAddrContextKey).(fmt.Stringer).String() != "10.0.0.4:443" {
				rw.WriteHeader(http.StatusInternalServerError)
			}
		})
		Within(w, "requests at the replica that works", w.servedBy(250, 0, hosts)[3], 230, 250)
	})
}

func TestSerialCallerStaysWhereConnsToOtherAddressesAreIdle(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, _ := w.Fleet(3, http2, After(30*ms))
		w.Steady(3 * time.Second)
		Within(w, "requests at its address", slices.Max(w.servedBy(200, ms, hosts)), 200, 200)
	})
}

func TestTrafficLeavesAnAddressAfterARollback(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, ips := w.Fleet(2, http2, After(30*ms))
		for _, ip := range []string{ips[0], ips[1], ips[0]} {
			w.Answer(ip)
			w.Steady(2500 * ms)
		}
		Within(w, "requests at the withdrawn address", w.Steady(5*time.Second, hosts[1])[0], 0, 0)
	})
}

// With so many callers, an even share of them keeps each replica at the edge of the
// deadline. Any that one is spared for its timeouts would push the other past it.
func TestTimeoutsOfACrowdedFleetMoveNoLoad(t *testing.T) {
	InWorld(t, func(w *World) {
		const callers, work, deadline = 96, 10 * ms, 125 * ms
		var workers [2]chan struct{}
		var served atomic.Int64
		w.Fleet(2, false, func(_ http.ResponseWriter, r *http.Request) {
			at := workers[0]
			if r.Context().Value(http.LocalAddrContextKey).(fmt.Stringer).String() == "10.0.0.2:443" {
				at = workers[1]
			}
			select {
			case at <- struct{}{}:
			case <-r.Context().Done():
				return
			}
			defer func() { <-at }()
			select {
			case <-time.After(work/2 + time.Duration(served.Add(1)*7919%100)*work/100):
			case <-r.Context().Done():
			}
		})
		workers = [2]chan struct{}{make(chan struct{}, 4), make(chan struct{}, 4)}
		var sent, failed atomic.Int64
		began := time.Now()
		Together(callers, func() {
			for time.Since(began) < 5*time.Second {
				sent.Add(1)
				if w.Try("GET", SecureURL, deadline) != nil {
					failed.Add(1)
				}
			}
		})
		Within(w, "failures", failed.Load(), 0, sent.Load()*3/10) // Moving the load makes it over four in ten.
	})
}
