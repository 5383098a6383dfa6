package simtest

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestOldConnWithAnEndlessStreamDoesNotBlockAFullPool(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/watch" {
				_ = http.NewResponseController(rw).Flush()
				<-r.Context().Done()
			}
		})
		watch, err := w.RoundTrip(NewRequest(w.Context(), "GET", SecureURL+"watch", nil))
		if err != nil {
			w.Fatal(err)
		}
		defer watch.Body.Close()
		time.Sleep(31 * time.Minute)
		w.Get(SecureURL)
	})
}

func TestFullPoolFollowsTheResolver(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		if w.MaxConnsPerHost = 2; http2 {
			w.MaxConnsPerHost = 1
		}
		hosts, ips := w.Fleet(2, http2, After(time.Millisecond))
		w.Answer(ips[0])
		if err := w.Warm(w.Context(), SecureURL, 2); err != nil {
			w.Fatal(err)
		}
		w.Answer(ips[1])
		w.Steady(10 * time.Second)
		Within(w, "requests to the removed address", w.Steady(time.Second, hosts[0])[0], 0, 0)
	})
}

func TestHangingDialDoesNotHoldTheOnlyPlace(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.MaxConnsPerHost = 1
		w.Serve("2001:db8::1", http2, SayOK).Silent.Store(true)
		w.Serve("10.0.0.1", http2, SayOK)
		w.Answer("2001:db8::1", "10.0.0.1")
		if err := w.Try("GET", SecureURL, time.Second); err != nil {
			w.Error(err)
		}
	})
}

func TestWarmAlwaysReturns(t *testing.T) {
	InWorld(t, func(w *World) {
		w.HTTP2 = &http.HTTP2Config{StrictMaxConcurrentRequests: true}
		w.Serve("10.0.0.1", true, SayOK, func(s *http.Server) { s.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 10} })
		w.Get(SecureURL)
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		if err := w.Warm(ctx, SecureURL, 11); err != nil {
			w.Errorf("beyond the only conn's streams: %v", err)
		}
		defer func() {
			if p := recover(); p != nil {
				w.Errorf("a negative count: %v", p)
			}
		}()
		_ = w.Warm(ctx, SecureURL, -1)
	})
}

func TestLastReplayIsNotStarvedInAFullPool(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 4
		var drops atomic.Int64
		w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/unlucky" && drops.Add(1) <= 2 {
				panic(http.ErrAbortHandler)
			}
			After(10*time.Millisecond)(rw, r)
		})
		done := make(chan error)
		time.AfterFunc(time.Second, func() { done <- w.Try("GET", SecureURL+"unlucky", 5*time.Second) })
		start := time.Now()
		Together(16, func() {
			for time.Since(start) < 8*time.Second {
				w.Get(SecureURL)
			}
		})
		if err := <-done; err != nil {
			w.Error(err)
		}
	})
}

func TestDistantOriginWithManyAddressesIsReachedInAFullPool(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(400 * time.Millisecond)
			return w.Dial(ctx, network, addr)
		}
		w.Fleet(8, true, SayOK)
		start := time.Now()
		w.Get(SecureURL)
		Within(w, "time", time.Since(start), 0, time.Second)
	})
}

func TestMaxConnsHoldsWithoutKeepAlives(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.MaxConnsPerHost, w.DisableKeepAlives = 2, true
		h := w.Serve("10.0.0.1", http2, After(time.Second))
		time.AfterFunc(time.Second/2, func() { Within(w, "conns", h.Open.Load(), 1, 2) })
		Together(20, func() { w.Get(SecureURL) })
	})
}
