package evenkeel_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/testcert"
)

// fleet serves at 10.0.0.1 and so on.
func (w *world) fleet(n int, http2 bool, handler http.HandlerFunc) (hosts []*host, ips []string) {
	for i := range n {
		ips = append(ips, fmt.Sprint("10.0.0.", i+1))
		hosts = append(hosts, w.serve(ips[i], http2, handler))
	}
	w.answer(ips...)
	return hosts, ips
}

// steady offers 100 requests a second, of which none may fail, and returns how
// many each host got.
func (w *world) steady(length time.Duration, hosts ...*host) (got []int64) {
	w.Helper()
	for _, h := range hosts {
		got = append(got, -h.requests.Load())
	}
	within(w, "failed requests", w.load(100, length, time.Second), 0, 0)
	for i, h := range hosts {
		got[i] += h.requests.Load()
	}
	return got
}

func (w *world) wantEven(hosts ...*host) {
	w.Helper()
	even := int64(2000 / len(hosts))
	for _, got := range w.steady(20*time.Second, hosts...) {
		within(w, "requests at one address", got, even*8/10, even*12/10)
	}
}

// golang/go#23427
func TestTrafficFollowsTheResolver(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, ips := w.fleet(6, http2, after(2*time.Millisecond))
		w.answer(ips[0])
		w.steady(2 * time.Second)
		w.answer(ips[1])
		w.steady(2 * time.Second)
		within(w, "requests at the old address", w.steady(5*time.Second, hosts[0])[0], 0, 0)
		within(w, "conns at the old address", hosts[0].open.Load(), 0, 0)

		w.resolveWith(func(context.Context) ([]netip.Addr, error) { return nil, errors.New("SERVFAIL") })
		within(w, "requests at the last good address", w.steady(5*time.Second, hosts[1])[0], 500, 500)

		random := rand.New(rand.NewPCG(1, 2))
		w.resolveWith(func(context.Context) ([]netip.Addr, error) {
			order := random.Perm(len(ips))
			return parseAddrs(ips[order[0]], ips[order[1]]), nil
		})
		w.steady(15 * time.Second)
		dials := w.dialCount()
		w.steady(30 * time.Second)
		within(w, "dials while the answers rotate", w.dialCount()-dials, 0, 2)
	})
}

// golang/go#34511
func TestLoadEvensOut(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, ips := w.fleet(4, http2, after(15*time.Millisecond))
		w.answer(ips[:3]...)
		w.steady(2 * time.Second)
		w.wantEven(hosts[:3]...)
		w.answer(ips...)
		w.steady(2 * time.Second)
		w.wantEven(hosts...)
	})
}

// lxc/incus#2753
func TestHangingFirstAddress(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.serve("2001:db8::1", http2, sayOK).silent.Store(true)
		w.serve("2001:db8::2", http2, sayOK).silent.Store(true)
		w.serve("10.0.0.1", http2, sayOK)
		w.answer("2001:db8::1", "2001:db8::2", "10.0.0.1")
		together(10, func() {
			if err := w.try("POST", secureURL, 400*time.Millisecond); err != nil {
				w.Errorf("the other family should be second in line: %v", err)
			}
		})
	})
}

// kubernetes/kubernetes#49899
func TestClientCertificateRotation(t *testing.T) {
	for name, cache := range map[string]func() tls.ClientSessionCache{
		"our cache":        func() tls.ClientSessionCache { return nil },
		"the user's cache": func() tls.ClientSessionCache { return tls.NewLRUClientSessionCache(0) },
	} {
		t.Run(name, func(t *testing.T) {
			inBothProtocols(t, func(w *world, http2 bool) {
				old, _ := testcert.New("old")
				next, _ := testcert.New("new")
				w.TLSClientConfig.Certificates, w.TLSClientConfig.ClientSessionCache = []tls.Certificate{old}, cache()
				h := w.serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
					time.Sleep(time.Second)
					_, _ = io.WriteString(rw, r.TLS.PeerCertificates[0].Subject.CommonName)
				}, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
				seenAs := func(want string) {
					if _, got, err := fetch(w, newRequest(w.Context(), "GET", secureURL, nil)); got != want {
						w.Errorf("the server saw %q (%v), want %q", got, err, want)
					}
				}
				together(2, func() { seenAs("old") })
				go seenAs("old")
				time.Sleep(time.Second / 2)
				w.SetClientCertificate(next)
				seenAs("new")
				within(w, "conns left", h.open.Load(), 1, 1)
			})
		})
	}
}

func TestSilentAddressIsLeftAndTakenBack(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		hosts, _ := w.fleet(3, http2, after(5*time.Millisecond))
		w.steady(3 * time.Second)
		hosts[0].silent.Store(true)
		w.load(100, 1500*time.Millisecond, 500*time.Millisecond)
		w.wantEven(hosts[1:]...)
		hosts[0].silent.Store(false)
		w.steady(40 * time.Second)
		w.wantEven(hosts...)
	})
}

func TestSlowAddressGetsLittle(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		var delay atomic.Int64
		delay.Store(int64(50 * time.Millisecond))
		hosts, ips := w.fleet(2, http2, after(5*time.Millisecond))
		slow := w.serve("10.0.0.9", http2, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Duration(delay.Load())) })
		w.answer(append(ips, "10.0.0.9")...)
		w.steady(3 * time.Second)
		within(w, "requests of 2,000 at the slow address", w.steady(20*time.Second, slow)[0], 1, 15)
		delay.Store(int64(5 * time.Millisecond))
		w.steady(15 * time.Second)
		w.wantEven(append(hosts, slow)...)
	})
}

func TestFailingAddressesAreNeverAllEjected(t *testing.T) {
	inWorld(t, func(w *world) {
		var failing atomic.Bool
		w.fleet(4, false, func(http.ResponseWriter, *http.Request) {
			if failing.Load() {
				panic(http.ErrAbortHandler)
			}
		})
		w.steady(2 * time.Second)
		failing.Store(true)
		w.load(100, 5*time.Second, time.Second)
		ejected := 0
		for _, a := range w.origin().Addresses {
			if a.State == "ejected" {
				ejected++
			}
		}
		within(w, "ejected addresses", ejected, 0, 2)
		failing.Store(false)
		w.steady(time.Second)
	})
}

func TestTrickleStaysOnOneAddress(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.fleet(16, http2, after(2*time.Second))
		for range 50 {
			w.get(secureURL)
		}
		within(w, "dials", w.dialCount(), 1, 1)
	})
}

func TestPreferredAddressesSpillOver(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.PreferAddr = func(addr netip.AddrPort) bool { return addr.Addr().String() == "10.0.0.9" }
		var full atomic.Bool
		far, ips := w.fleet(1, http2, sayOK)
		near := w.serve("10.0.0.9", http2, func(rw http.ResponseWriter, _ *http.Request) {
			if full.Load() {
				rw.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		w.answer(ips[0], "10.0.0.9")
		within(w, "requests elsewhere", w.steady(3*time.Second, far...)[0], 0, 0)
		full.Store(true)
		within(w, "requests elsewhere while it is full", w.steady(3*time.Second, far...)[0], 200, 300)
		full.Store(false)
		w.steady(2 * time.Second)
		within(w, "requests elsewhere afterwards", w.steady(3*time.Second, far...)[0], 0, 0)
		near.refuse.Store(true)
		near.stop()
		time.Sleep(time.Millisecond)
		within(w, "requests elsewhere once it has failed", w.steady(3*time.Second, far...)[0], 300, 300)
	})
}

func TestBadResolver(t *testing.T) {
	var flaps atomic.Int64
	for name, resolve := range map[string]func(context.Context) ([]netip.Addr, error){
		"empty":   func(context.Context) ([]netip.Addr, error) { return nil, nil },
		"failing": func(context.Context) ([]netip.Addr, error) { return nil, errors.New("down") },
		"slow":    func(context.Context) ([]netip.Addr, error) { time.Sleep(time.Minute); return nil, nil },
		"flapping": func(context.Context) ([]netip.Addr, error) {
			return parseAddrs(fmt.Sprint("10.9.9.", flaps.Add(1)%3)), nil // where nothing listens
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothProtocols(t, func(w *world, http2 bool) {
				w.fleet(1, http2, after(time.Millisecond))
				w.get(secureURL)
				w.resolveWith(resolve)
				w.steady(15 * time.Second)
				if name == "flapping" {
					return
				}
				err := w.try("GET", "https://svc.test:8443/", time.Hour)
				if _, ok := errors.AsType[*net.DNSError](err); !ok {
					w.Errorf("with no conns the error is %v, want a DNSError", err)
				}
			})
		})
	}
}

func TestRefusingOriginGetsFewDialsAndQuickErrors(t *testing.T) {
	for _, n := range []int{1, 3} {
		inBothProtocols(t, func(w *world, http2 bool) {
			hosts, _ := w.fleet(n, http2, sayOK)
			for _, h := range hosts {
				h.refuse.Store(true)
			}
			for range 3000 {
				if err := w.try("POST", secureURL, time.Millisecond); !errors.Is(err, syscall.ECONNREFUSED) {
					w.Fatalf("error %v, want the refusal", err)
				}
				time.Sleep(10 * time.Millisecond)
			}
			within(w, "dials for 3,000 requests", w.dialCount(), 30, 80*n)
			hosts[n-1].refuse.Store(false)
			time.Sleep(600 * time.Millisecond)
			w.steady(time.Second)
		})
	}
}

func TestConnsAreReplacedWithAge(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.MaxConnAge = 4 * time.Second
		h := w.serve("10.0.0.1", http2, after(time.Millisecond))
		w.steady(20 * time.Second)
		within(w, "conns", h.conns.Load(), 6, 8)
		within(w, "open conns", h.open.Load(), 1, 2)
	})
}

// As after a NAT has lost its table: old conns are silent, and new ones work.
func TestDeadIdleConnsAreDropped(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.serve("10.0.0.1", false, after(20*time.Millisecond))
		if err := w.Warm(w.Context(), secureURL, 200); err != nil {
			w.Fatal(err)
		}
		h.deafUpTo.Store(h.conns.Load())
		w.load(20, 1800*time.Millisecond, 200*time.Millisecond)
		together(50, func() {
			if err := w.try("POST", secureURL, 200*time.Millisecond); err != nil {
				w.Error(err)
			}
		})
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
