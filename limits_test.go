package evenkeel_test

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestOldConnWithAnEndlessStreamDoesNotBlockAFullPool(t *testing.T) {
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 1
		w.serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/watch" {
				_ = http.NewResponseController(rw).Flush()
				<-r.Context().Done()
			}
		})
		watch, err := w.RoundTrip(newRequest(w.Context(), "GET", secureURL+"watch", nil))
		if err != nil {
			w.Fatal(err)
		}
		defer watch.Body.Close()
		time.Sleep(31 * time.Minute)
		w.get(secureURL)
	})
}

func TestFullPoolFollowsTheResolver(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		if w.MaxConnsPerHost = 2; http2 {
			w.MaxConnsPerHost = 1
		}
		hosts, ips := w.fleet(2, http2, after(time.Millisecond))
		w.answer(ips[0])
		if err := w.Warm(w.Context(), secureURL, 2); err != nil {
			w.Fatal(err)
		}
		w.answer(ips[1])
		w.steady(10 * time.Second)
		within(w, "requests to the removed address", w.steady(time.Second, hosts[0])[0], 0, 0)
	})
}

func TestHangingDialDoesNotHoldTheOnlyPlace(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.MaxConnsPerHost = 1
		w.serve("2001:db8::1", http2, sayOK).silent.Store(true)
		w.serve("10.0.0.1", http2, sayOK)
		w.answer("2001:db8::1", "10.0.0.1")
		if err := w.try("GET", secureURL, time.Second); err != nil {
			w.Error(err)
		}
	})
}

func TestWarmAlwaysReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.HTTP2 = &http.HTTP2Config{StrictMaxConcurrentRequests: true}
		w.serve("10.0.0.1", true, sayOK, func(s *http.Server) { s.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 10} })
		w.get(secureURL)
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		if err := w.Warm(ctx, secureURL, 11); err != nil {
			w.Errorf("beyond the only conn's streams: %v", err)
		}
		defer func() {
			if p := recover(); p != nil {
				w.Errorf("a negative count: %v", p)
			}
		}()
		_ = w.Warm(ctx, secureURL, -1)
	})
}

func TestLastReplayIsNotStarvedInAFullPool(t *testing.T) {
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 4
		var drops atomic.Int64
		w.serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/unlucky" && drops.Add(1) <= 2 {
				panic(http.ErrAbortHandler)
			}
			after(10*time.Millisecond)(rw, r)
		})
		done := make(chan error)
		time.AfterFunc(time.Second, func() { done <- w.try("GET", secureURL+"unlucky", 5*time.Second) })
		start := time.Now()
		together(16, func() {
			for time.Since(start) < 8*time.Second {
				w.get(secureURL)
			}
		})
		if err := <-done; err != nil {
			w.Error(err)
		}
	})
}

func TestDistantOriginWithManyAddressesIsReachedInAFullPool(t *testing.T) {
	inWorld(t, func(w *world) {
		w.MaxConnsPerHost = 1
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(400 * time.Millisecond)
			return w.dial(ctx, network, addr)
		}
		w.fleet(8, true, sayOK)
		start := time.Now()
		w.get(secureURL)
		within(w, "time", time.Since(start), 0, time.Second)
	})
}

func TestMaxConnsHoldsWithoutKeepAlives(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.MaxConnsPerHost, w.DisableKeepAlives = 2, true
		h := w.serve("10.0.0.1", http2, after(time.Second))
		time.AfterFunc(time.Second/2, func() { within(w, "conns", h.open.Load(), 1, 2) })
		together(20, func() { w.get(secureURL) })
	})
}
