package evenkeel_test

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
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 1
		var order []string
		h := w.serve("10.0.0.1", false, func(_ http.ResponseWriter, r *http.Request) {
			order = append(order, r.URL.RawQuery)
			time.Sleep(time.Second)
		})
		var all sync.WaitGroup
		for i := range 10 {
			all.Go(func() { _, _, _ = fetch(w, newRequest(w.Context(), "GET", fmt.Sprint(secureURL, "?", i), nil)) })
			synctest.Wait()
		}
		all.Wait()
		if len(order) != 10 || !slices.IsSorted(order) {
			w.Errorf("served in the order %v", order)
		}
		within(w, "conns", h.conns.Load(), 1, 1)
	})
}

func TestStandingQueueKeepsItsGoodputAndStarvesNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 2 // 200 requests a second
		w.serve("10.0.0.1", false, after(10*time.Millisecond))
		time.AfterFunc(time.Second, func() {
			start := time.Now()
			if _, _, err := fetch(w, newRequest(w.Context(), "GET", secureURL, nil)); err != nil {
				w.Error(err)
			}
			within(w, "wait of the request without a deadline", time.Since(start), 0, 200*time.Millisecond)
		})
		within(w, "requests in time, of 2,500", 2500-w.load(500, 5*time.Second, 50*time.Millisecond), 950, 1020)
	})
}

func TestColdBurstToADistantServerIsNotSlowed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(300 * time.Millisecond)
			return w.dial(ctx, network, addr)
		}
		w.serve("10.0.0.1", false, after(2*time.Second))
		start := time.Now()
		together(100, func() { w.get(secureURL) })
		within(w, "time for two set-ups and a reply", time.Since(start), 0, 2650*time.Millisecond)
	})
}

func TestHangingOriginHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("10.0.0.1", false, after(10*time.Millisecond))
		w.serve("10.0.0.2", false, sayOK).silent.Store(true)
		for port := range 20 {
			go w.try("GET", fmt.Sprint("https://10.0.0.2:", 1000+port), time.Second) //nolint:errcheck // it is meant to hang
		}
		synctest.Wait()
		start := time.Now()
		together(20, func() { w.get(secureURL) })
		within(w, "time", time.Since(start), 0, 25*time.Millisecond)
	})
}

func TestUnusedOriginsAreForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		for port := range 10000 {
			if w.try("GET", fmt.Sprint("http://10.9.9.9:", port+1), time.Second) == nil {
				w.Fatal("nothing listens there")
			}
		}
		within(w, "origins remembered", len(w.Stats().Origins), 1000, 4200)
	})
}

func TestRetriesStayWithinTheBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.script(func(p *peer) { p.next() })
		for range 1000 {
			if err := w.Warm(w.Context(), plainURL, 3); err != nil { // only a reused conn earns a replay
				w.Fatal(err)
			}
			if w.try("GET", plainURL, time.Second) == nil {
				w.Fatal("the request succeeded")
			}
		}
		w.Logf("the server saw %d of 1,000 requests", h.requests.Load())
		within(w, "requests that the server saw", h.requests.Load(), 1150, 1250)
		if o := w.origin(); o.RetriesDenied == 0 || o.Retries != uint64(h.requests.Load()-1000) {
			w.Errorf("stats: %+v", o)
		}
	})
}

func TestHedging(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.Hedge = true
		var stall atomic.Bool
		h := w.serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			if stall.Swap(false) {
				time.Sleep(80 * time.Millisecond)
			}
			time.Sleep(10 * time.Millisecond)
			_, _ = io.Copy(rw, r.Body)
		})
		stalled := func(req *http.Request) evenkeel.Summary {
			for range 20 {
				w.get(secureURL)
			}
			var record evenkeel.Record
			stall.Store(true)
			if _, body, err := fetch(w, req.WithContext(evenkeel.WithRecord(req.Context(), &record))); err != nil || body != "data" {
				w.Errorf("%q, %v", body, err)
			}
			return record.Summary()
		}
		marked := func(ctx context.Context) *http.Request {
			req := post(ctx)
			req.Header["Idempotency-Key"] = nil
			return req
		}
		if s := stalled(marked(w.Context())); !s.Hedged || s.Waiting > 25*time.Millisecond || s.Delivery != evenkeel.Answered {
			w.Errorf("a replayable request: %+v", s)
		}
		if stalled(post(w.Context())).Hedged {
			w.Error("a POST was sent twice")
		}
		if stalled(marked(evenkeel.WithOptions(w.Context(), evenkeel.Options{DisableHedge: true}))).Hedged {
			w.Error("an exempt request was sent twice")
		}
		if o := w.origin(); o.Hedges != 1 || o.HedgesWon != 1 || h.open.Load() != 2 {
			w.Errorf("the loser's conn should live on: %+v", o)
		}
	})
}

func TestHedgesStayWithinTheBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Hedge = true
		var delay atomic.Int64 // every reply is later than any before it
		h := w.serve("10.0.0.1", false, func(http.ResponseWriter, *http.Request) {
			d := time.Duration(delay.Load())
			delay.Store(int64(d + d/100 + time.Microsecond*20))
			time.Sleep(d)
		})
		for range 500 {
			w.get(secureURL)
		}
		within(w, "requests that the server saw, of 500", h.requests.Load(), 520, 550)
	})
}

func TestConnsLostToCancelsAreReplacedBeforeAnyoneWaits(t *testing.T) {
	inWorld(t, func(w *world) {
		var n atomic.Int64
		w.serve("10.0.0.1", false, func(http.ResponseWriter, *http.Request) {
			if time.Sleep(20 * time.Millisecond); n.Add(1)%50 == 0 {
				time.Sleep(time.Second)
			}
		})
		w.DisableSalvage = true
		if err := w.Warm(w.Context(), secureURL, 40); err != nil {
			w.Fatal(err)
		}
		before := w.origin()
		within(w, "timeouts", w.load(1000, 3*time.Second, 50*time.Millisecond), 60, 60)
		after := w.origin()
		within(w, "requests that waited", after.Queued-before.Queued, 0, 0)
		within(w, "dials", after.Dials-before.Dials, 40, 60)
	})
}

func TestExpiredWaiterGetsItsContextsCause(t *testing.T) {
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 1
		w.serve("10.0.0.1", false, after(time.Second))
		go w.get(secureURL)
		synctest.Wait()
		cause := errors.New("out of patience")
		ctx, cancel := context.WithTimeoutCause(w.Context(), time.Second, cause)
		defer cancel()
		if _, _, err := fetch(w.Transport, post(ctx)); !errors.Is(err, cause) || !errors.Is(err, context.DeadlineExceeded) {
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
			inWorld(t, func(w *world) {
				if w.DisableShedding = c.disabled; !c.saturated {
					w.MaxConnsPerHost = 64
				}
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					if c.saturated && w.dialCount() >= 64 {
						time.Sleep(200 * time.Millisecond)
					}
					return w.dial(ctx, network, addr)
				}
				w.serve("10.0.0.1", false, after(200*time.Millisecond))
				if err := w.Warm(w.Context(), secureURL, 64); err != nil {
					w.Fatal(err)
				}
				var all sync.WaitGroup
				var good, early atomic.Int64
				for range 3200 { // at 800 a second, of which 64 conns carry 320
					all.Go(func() {
						start := time.Now()
						switch err := w.try("GET", secureURL, time.Second); {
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
				within(w, "replies", good.Load(), 1280, 3200)
				if shed := int64(w.origin().Shed); shed != early.Load() || (shed > 0) != c.shed {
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
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 1
		w.serve("10.0.0.1", false, after(time.Second))
		for _, from := range []time.Duration{-time.Hour, time.Millisecond} {
			together(3, func() {
				if _, _, err := fetch(w.Transport, post(detached{w.Context(), time.Now().Add(from)})); err != nil {
					w.Error(err)
				}
			})
		}
	})
}
