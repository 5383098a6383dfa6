package simtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
)

func TestWaitersAreServedInOrderWithinMaxConns(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		var order []string
		h := w.Serve("10.0.0.1", false, func(_ http.ResponseWriter, r *http.Request) {
			order = append(order, r.URL.RawQuery)
			time.Sleep(time.Second)
		})
		var all sync.WaitGroup
		for i := range 10 {
			all.Go(func() { _, _, _ = Fetch(w, NewRequest(w.Context(), "GET", fmt.Sprint(SecureURL, "?", i), nil)) })
			synctest.Wait()
		}
		all.Wait()
		if len(order) != 10 || !slices.IsSorted(order) {
			w.Errorf("served in the order %v", order)
		}
		Within(w, "conns", h.Conns.Load(), 1, 1)
	})
}

func TestStandingQueueKeepsItsGoodputAndStarvesNobody(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 2 // 200 requests a second
		w.Serve("10.0.0.1", false, After(10*time.Millisecond))
		time.AfterFunc(time.Second, func() {
			start := time.Now()
			if _, _, err := Fetch(w, NewRequest(w.Context(), "GET", SecureURL, nil)); err != nil {
				w.Error(err)
			}
			Within(w, "wait of the request without a deadline", time.Since(start), 0, 200*time.Millisecond)
		})
		Within(w, "requests in time, of 2,500", 2500-w.Load(500, 5*time.Second, 50*time.Millisecond), 950, 1020)
	})
}

func TestColdBurstToADistantServerIsNotSlowed(t *testing.T) {
	InWorld(t, func(w *World) {
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(300 * time.Millisecond)
			return w.Dial(ctx, network, addr)
		}
		w.Serve("10.0.0.1", false, After(2*time.Second))
		start := time.Now()
		Together(100, func() { w.Get(SecureURL) })
		Within(w, "time for two set-ups and a reply", time.Since(start), 0, 2650*time.Millisecond)
	})
}

func TestHangingOriginHoldsUpNoOther(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, After(10*time.Millisecond))
		w.Serve("10.0.0.2", false, SayOK).Silent.Store(true)
		for port := range 20 {
			go w.Try("GET", fmt.Sprint("https://10.0.0.2:", 1000+port), time.Second) //nolint:errcheck // it is meant to hang
		}
		synctest.Wait()
		start := time.Now()
		Together(20, func() { w.Get(SecureURL) })
		Within(w, "time", time.Since(start), 0, 25*time.Millisecond)
	})
}

func TestUnusedOriginsAreForgotten(t *testing.T) {
	InWorld(t, func(w *World) {
		for port := range 10000 {
			if w.Try("GET", fmt.Sprint("http://10.9.9.9:", port+1), time.Second) == nil {
				w.Fatal("nothing listens there")
			}
		}
		Within(w, "origins remembered", len(w.Stats().Origins), 1000, 4200)
	})
}

func TestOriginsAreForgottenOnceTheirConnsHaveClosed(t *testing.T) {
	InWorld(t, func(w *World) {
		w.IdleConnTimeout = time.Second
		w.Script(func(p *Peer) {
			for p.Next() != nil {
				p.Say(OKReply)
			}
		})
		for port := range 4400 {
			w.Get(fmt.Sprint("http://svc.test:", port+1))
		}
		time.Sleep(time.Minute)
		Within(w, "origins remembered", len(w.Stats().Origins), 4096, 4096)
	})
}

func TestRetriesStayWithinTheBudget(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Script(func(p *Peer) { p.Next() })
		for range 1000 {
			if err := w.Warm(w.Context(), PlainURL, 3); err != nil { // only a reused conn earns a replay
				w.Fatal(err)
			}
			if w.Try("GET", PlainURL, time.Second) == nil {
				w.Fatal("the request succeeded")
			}
		}
		w.Logf("the server saw %d of 1,000 requests", h.Requests.Load())
		Within(w, "requests that the server saw", h.Requests.Load(), 1150, 1250)
		if o := w.Origin(); o.RetriesDenied == 0 || o.Retries != uint64(h.Requests.Load()-1000) {
			w.Errorf("stats: %+v", o)
		}
	})
}

func TestHedging(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Hedge = true
		var stall atomic.Bool
		h := w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			if stall.Swap(false) {
				time.Sleep(80 * time.Millisecond)
			}
			time.Sleep(10 * time.Millisecond)
			_, _ = io.Copy(rw, r.Body)
		})
		stalled := func(req *http.Request) evenkeel.Summary {
			for range 20 {
				w.Get(SecureURL)
			}
			var record evenkeel.Record
			stall.Store(true)
			if _, body, err := Fetch(w, req.WithContext(evenkeel.WithRecord(req.Context(), &record))); err != nil || body != "data" {
				w.Errorf("%q, %v", body, err)
			}
			return record.Summary()
		}
		marked := func(ctx context.Context) *http.Request {
			req := Post(ctx)
			req.Header["Idempotency-Key"] = nil
			return req
		}
		if s := stalled(marked(w.Context())); !s.Hedged || s.Waiting > 25*time.Millisecond || s.Delivery != evenkeel.Answered {
			w.Errorf("a replayable request: %+v", s)
		}
		if stalled(Post(w.Context())).Hedged {
			w.Error("a POST was sent twice")
		}
		if stalled(marked(evenkeel.WithOptions(w.Context(), evenkeel.Options{DisableHedge: true}))).Hedged {
			w.Error("an exempt request was sent twice")
		}
		if o := w.Origin(); o.Hedges != 1 || o.HedgesWon != 1 || h.Open.Load() != 2 {
			w.Errorf("the loser's conn should live on: %+v", o)
		}
	})
}

func TestHedgesStayWithinTheBudget(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Hedge = true
		var delay atomic.Int64 // every reply is later than any before it
		h := w.Serve("10.0.0.1", false, func(http.ResponseWriter, *http.Request) {
			d := time.Duration(delay.Load())
			delay.Store(int64(d + d/100 + time.Microsecond*20))
			time.Sleep(d)
		})
		for range 500 {
			w.Get(SecureURL)
		}
		Within(w, "requests that the server saw, of 500", h.Requests.Load(), 520, 550)
	})
}

func TestExpiredWaiterGetsItsContextsCause(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		w.Serve("10.0.0.1", false, After(time.Second))
		go w.Get(SecureURL)
		synctest.Wait()
		cause := errors.New("out of patience")
		ctx, cancel := context.WithTimeoutCause(w.Context(), time.Second, cause)
		defer cancel()
		if _, _, err := Fetch(w.Transport, Post(ctx)); !errors.Is(err, cause) || !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("the error is %v", err)
		}
		time.Sleep(time.Second)
	})
}

// A queue that cannot be served in time is no overload of the CPU, and neither
// are slow dials. Package pool tests shedding, on a model that has a CPU.
func TestNothingIsShedWithoutAnOverloadOfTheCPU(t *testing.T) {
	for name, c := range map[string]struct {
		maxConns int
		dials    time.Duration
		replies  int
	}{"slow dials": {dials: 200 * time.Millisecond, replies: 3200}, "a full pool": {maxConns: 64, replies: 1280}} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				w.MaxConnsPerHost = c.maxConns
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if w.DialCount() >= 64 {
						time.Sleep(c.dials)
					}
					return w.Dial(ctx, network, addr)
				}
				w.Serve("10.0.0.1", false, After(200*time.Millisecond))
				if err := w.Warm(w.Context(), SecureURL, 64); err != nil {
					w.Fatal(err)
				}
				// Of 800 requests a second, 64 conns carry 320.
				Within(w, "replies", 3200-w.Load(800, 4*time.Second, time.Second), c.replies, 3200)
				Within(w, "requests shed", w.Origin().Shed, 0, 0)
			})
		})
	}
}

// Served in order, each of these is in time. One missed deadline must not change that.
func TestLongQueueThatFitsIsServedInOrder(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 2
		w.Serve("10.0.0.1", false, After(100*time.Millisecond))
		time.AfterFunc(time.Second, func() { _ = w.Try("GET", SecureURL, 300*time.Millisecond) })
		Together(14, func() {
			for range 20 {
				if err := w.Try("GET", SecureURL, time.Second); err != nil {
					w.Error(err)
				}
			}
		})
	})
}

// detached has a deadline that ends nothing.
type detached struct {
	context.Context
	deadline time.Time
}

func (d detached) Deadline() (time.Time, bool) { return d.deadline, true }

func TestDeadlineThatEndsNothingStrandsNoWaiter(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		w.Serve("10.0.0.1", false, After(time.Second))
		for _, from := range []time.Duration{-time.Hour, time.Millisecond} {
			Together(3, func() {
				if _, _, err := Fetch(w.Transport, Post(detached{w.Context(), time.Now().Add(from)})); err != nil {
					w.Error(err)
				}
			})
		}
	})
}
