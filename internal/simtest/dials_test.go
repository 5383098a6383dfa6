package simtest

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// delayDials makes each dial take as long as delay says, given its number from 1.
func (w *World) delayDials(delay func(n int64, addr string) time.Duration) (pending, most *atomic.Int64) {
	var count atomic.Int64
	pending, most = new(atomic.Int64), new(atomic.Int64)
	w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		most.Store(max(most.Load(), pending.Add(1)))
		defer pending.Add(-1)
		if !sleep(ctx, delay(count.Add(1), addr)) {
			return nil, &net.OpError{Op: "dial", Net: network, Err: ctx.Err()}
		}
		return w.Dial(ctx, network, addr)
	}
	return pending, most
}

func always(d time.Duration) func(int64, string) time.Duration {
	return func(int64, string) time.Duration { return d }
}

func TestRefusingOriginGivesPromptErrorsAndNoStaleOne(t *testing.T) {
	for _, n := range []int{1, 3} {
		InBothProtocols(t, func(w *World, http2 bool) {
			_, most := w.delayDials(always(10 * ms))
			hosts, _ := w.Fleet(n, http2, SayOK)
			for _, h := range hosts {
				h.Refuse.Store(true)
			}
			for range 3 {
				most.Store(0) // The first round shows that each address refuses.
				Together(500, func() {
					if err := w.Try("POST", SecureURL, time.Second); !errors.Is(err, syscall.ECONNREFUSED) {
						w.Errorf("error %v, want the refusal", err)
					}
				})
			}
			Within(w, "dials at once", most.Load(), 2, int64(64*n))
			hosts[n-1].Refuse.Store(false)
			w.Get(SecureURL)
		})
	}
}

func TestAFailedDialFailsOnlyItsOwnRequest(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		var hellos, failed atomic.Int64
		w.delayDials(always(ms))
		w.Serve("10.0.0.1", http2, After(50*ms), func(s *http.Server) {
			s.TLSConfig.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
				if n := hellos.Add(1); n == 1 || n == 2 || n == 7 {
					return nil, errors.New("not now")
				}
				return nil, nil
			}
		})
		Together(40, func() {
			if w.Try("POST", SecureURL, time.Second) != nil {
				failed.Add(1)
			}
		})
		Within(w, "failed requests", failed.Load(), 2, 3)
	})
}

func TestEveryReplicaIsUsedAgainAfterARestartOfAll(t *testing.T) {
	InWorld(t, func(w *World) {
		w.delayDials(always(ms))
		hosts, _ := w.Fleet(3, false, After(100*ms))
		for _, h := range hosts {
			h.Refuse.Store(true)
		}
		w.Load(100, 3300*ms, time.Second)
		for _, h := range hosts {
			h.Refuse.Store(false)
		}
		for _, got := range w.Steady(300*ms, hosts...) {
			Within(w, "requests of 30 at one replica", got, 7, 13)
		}
	})
}

func TestNameIsResolvedAgainBeforeARequestFails(t *testing.T) {
	InWorld(t, func(w *World) {
		hosts, ips := w.Fleet(2, false, SayOK)
		w.Answer(ips[0])
		w.Get(SecureURL)
		w.CloseIdleConnections()
		time.Sleep(ms)
		hosts[0].Refuse.Store(true)
		w.Answer(ips[1])
		w.Get(SecureURL)
	})
}

func TestSlowDialsAreNotMultiplied(t *testing.T) {
	for _, c := range []struct{ addresses, requests, most int }{{1, 1, 1}, {1, 30, 30}, {20, 10, 16}, {20, 200, 206}} {
		InWorld(t, func(w *World) {
			w.delayDials(always(1200 * ms))
			w.Protocols = new(http.Protocols)
			w.Protocols.SetHTTP1(true)
			w.Fleet(c.addresses, false, After(time.Second))
			start := time.Now()
			Together(c.requests, func() { w.Get(SecureURL) })
			Within(w, "time", time.Since(start), 2200*ms, 2200*ms)
			Within(w, "dials", int(w.Origin().Dials), c.requests, c.most)
		})
	}
}

func TestOneQuickDialDoesNotHoldBackSlowerOnes(t *testing.T) {
	InWorld(t, func(w *World) {
		w.delayDials(func(n int64, _ string) time.Duration { return time.Duration(min(n-1, 1)) * 60 * ms })
		h := w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				<-w.Over
			}
		})
		w.Get(SecureURL)
		go w.Load(300, time.Second, 5*time.Second)
		time.Sleep(1061 * ms)
		Within(w, "long polls that have arrived", h.Requests.Load()-1, 300, 301)
	})
}

// Only some requests get a dial to a host that swallows them, yet none waits for
// longer than its own dial could have taken.
func TestRequestsToASilentHostFailInTheDialTimeout(t *testing.T) {
	for _, n := range []int{1, 2} {
		InWorld(t, func(w *World) {
			w.DialTimeout = 5 * time.Second
			hosts, _ := w.Fleet(n, false, SayOK)
			for _, h := range hosts {
				h.Silent.Store(true)
			}
			var arrivals atomic.Int64
			Together(200, func() {
				time.Sleep(time.Duration(arrivals.Add(1)) * 50 * ms)
				start := time.Now()
				if err := w.Try("GET", SecureURL, time.Hour); !os.IsTimeout(err) {
					w.Errorf("error %v, want a timeout", err)
				}
				Within(w, "time to fail", time.Since(start), 5*time.Second, 11*time.Second)
			})
			Within(w, "dials", w.DialCount(), 10, 35*n)
		})
	}
}

// Dials outlive their requests, so each would otherwise hold a socket until the dial timeout.
func TestHostThatIgnoresDialsHoldsABoundedNumberOfSockets(t *testing.T) {
	InWorld(t, func(w *World) {
		pending, _ := w.delayDials(always(time.Hour))
		w.Load(1000, 3*time.Second, 100*ms)
		Within(w, "dials under way after 3,000 requests", pending.Load(), 1, 1024)
	})
}
