package simtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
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

func TestConnsLostToCancelsAreReplacedBeforeAnyoneWaits(t *testing.T) {
	InWorld(t, func(w *World) {
		var n atomic.Int64
		w.Serve("10.0.0.1", false, func(http.ResponseWriter, *http.Request) {
			if time.Sleep(20 * time.Millisecond); n.Add(1)%50 == 0 {
				time.Sleep(time.Second)
			}
		})
		w.DisableSalvage = true
		if err := w.Warm(w.Context(), SecureURL, 40); err != nil {
			w.Fatal(err)
		}
		before := w.Origin()
		Within(w, "timeouts", w.Load(1000, 3*time.Second, 50*time.Millisecond), 60, 60)
		after := w.Origin()
		Within(w, "requests that waited", after.Queued-before.Queued, 0, 0)
		Within(w, "dials", after.Dials-before.Dials, 40, 60)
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

// Set-ups that have become slow are the sign of a saturated CPU.
func TestWaitersWithNoChanceAreShedOnlyInAnOverloadOfTheCPU(t *testing.T) {
	for name, c := range map[string]struct{ saturated, disabled, shed bool }{
		"saturated": {saturated: true, shed: true},
		"disabled":  {saturated: true, disabled: true},
		"limited":   {},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				if w.DisableShedding = c.disabled; !c.saturated {
					w.MaxConnsPerHost = 64
				}
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if c.saturated && w.DialCount() >= 64 {
						time.Sleep(200 * time.Millisecond)
					}
					return w.Dial(ctx, network, addr)
				}
				w.Serve("10.0.0.1", false, After(200*time.Millisecond))
				if err := w.Warm(w.Context(), SecureURL, 64); err != nil {
					w.Fatal(err)
				}
				var all sync.WaitGroup
				var good, early atomic.Int64
				for range 3200 { // at 800 a second, of which 64 conns carry 320
					all.Go(func() {
						start := time.Now()
						switch err := w.Try("GET", SecureURL, time.Second); {
						case err == nil:
							good.Add(1)
						case !errors.Is(err, context.DeadlineExceeded) || !os.IsTimeout(err):
							w.Errorf("%v is not a timeout", err)
						case time.Since(start) < time.Second:
							early.Add(1)
						}
					})
					time.Sleep(time.Second / 800)
				}
				all.Wait()
				Within(w, "replies", good.Load(), 1280, 3200)
				if shed := int64(w.Origin().Shed); shed != early.Load() || (shed > 0) != c.shed {
					w.Errorf("%d were shed, and %d failed early", shed, early.Load())
				}
			})
		})
	}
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
