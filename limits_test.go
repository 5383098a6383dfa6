package evenkeel_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/testcert"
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

func TestNameIsResolvedAgainBeforeARequestFails(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, ips := w.fleet(2, http2, sayOK)
		w.answer(ips[0])
		w.get(secureURL)
		time.Sleep(500 * time.Millisecond)
		hosts[0].refuse.Store(true)
		hosts[0].stop()
		w.answer(ips[1])
		time.Sleep(100 * time.Millisecond)
		w.get(secureURL)
	})
}

func TestNameIsResolvedAgainWhileADialHangs(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, ips := w.fleet(2, http2, sayOK)
		hosts[0].silent.Store(true)
		w.answer(ips[0])
		time.AfterFunc(time.Second, func() { w.answer(ips[1]) })
		if err := w.try("GET", secureURL, 5*time.Second); err != nil {
			w.Error(err)
		}
	})
}

func TestDeletedNameGivesADNSErrorUnderTraffic(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.serve("10.0.0.1", false, sayOK)
		w.get(secureURL)
		w.resolveWith(func(context.Context) ([]netip.Addr, error) { return nil, nil })
		h.refuse.Store(true)
		h.stop()
		w.load(1, time.Minute, time.Second)
		err := w.try("GET", secureURL, time.Second)
		if _, ok := errors.AsType[*net.DNSError](err); !ok {
			w.Errorf("the error is %v, want a DNSError", err)
		}
	})
}

func TestReplicaThatResetsEveryStreamIsLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("10.0.0.1", true, after(20*time.Millisecond))
		w.serve("10.0.0.2", true, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		w.answer("10.0.0.1", "10.0.0.2")
		w.load(200, 5*time.Second, time.Second)
		within(w, "failures of 4,000", w.load(200, 20*time.Second, time.Second), 0, 100)
	})
}

func TestTransportsThatShareASessionCacheKeepTheirIdentities(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(rw, r.TLS.PeerCertificates[0].Subject.CommonName)
		}, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
		shared := &tls.Config{RootCAs: serverRoots, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
		for _, tenant := range []string{"first", "second"} {
			rt := &evenkeel.Transport{Proxy: http.ProxyURL(nil), DialContext: w.dial, Resolver: w, TLSClientConfig: shared}
			cert, _ := testcert.New(tenant)
			rt.SetClientCertificate(cert)
			if _, got, err := fetch(rt, newRequest(w.Context(), "GET", secureURL, nil)); got != tenant {
				w.Errorf("the server saw %q (%v), want %q", got, err, tenant)
			}
			rt.Close()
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
