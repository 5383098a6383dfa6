package simtest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/sock"
	"evenkeel.example/evenkeel/internal/testcert"
)

func (w *World) wantEven(hosts ...*Host) {
	w.Helper()
	even := int64(2000 / len(hosts))
	for _, got := range w.Steady(20*time.Second, hosts...) {
		Within(w, "requests at one address", got, even*8/10, even*12/10)
	}
}

// golang/go#23427
func TestTrafficFollowsTheResolver(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, ips := w.Fleet(6, http2, After(2*time.Millisecond))
		w.Answer(ips[0])
		w.Steady(2 * time.Second)
		w.Answer(ips[1])
		w.Steady(2 * time.Second)
		Within(w, "requests at the old address", w.Steady(5*time.Second, hosts[0])[0], 0, 0)
		Within(w, "conns at the old address", hosts[0].Open.Load(), 0, 0)

		w.ResolveWith(func(context.Context) ([]netip.Addr, error) { return nil, errors.New("SERVFAIL") })
		Within(w, "requests at the last good address", w.Steady(5*time.Second, hosts[1])[0], 500, 500)

		random := rand.New(rand.NewPCG(1, 2))
		w.ResolveWith(func(context.Context) ([]netip.Addr, error) {
			order := random.Perm(len(ips))
			return ParseAddrs(ips[order[0]], ips[order[1]]), nil
		})
		w.Steady(15 * time.Second)
		dials := w.DialCount()
		w.Steady(30 * time.Second)
		Within(w, "dials while the answers rotate", w.DialCount()-dials, 0, 2)
	})
}

// golang/go#34511
func TestLoadEvensOut(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, ips := w.Fleet(4, http2, After(15*time.Millisecond))
		w.Answer(ips[:3]...)
		w.Steady(2 * time.Second)
		w.wantEven(hosts[:3]...)
		w.Answer(ips...)
		w.Steady(2 * time.Second)
		w.wantEven(hosts...)
	})
}

// lxc/incus#2753
func TestHangingFirstAddress(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Serve("2001:db8::1", http2, SayOK).Silent.Store(true)
		w.Serve("2001:db8::2", http2, SayOK).Silent.Store(true)
		w.Serve("10.0.0.1", http2, SayOK)
		w.Answer("2001:db8::1", "2001:db8::2", "10.0.0.1")
		Together(10, func() {
			if err := w.Try("POST", SecureURL, 400*time.Millisecond); err != nil {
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
			InBothProtocols(t, func(w *World, http2 bool) {
				old, _ := testcert.New("old")
				next, _ := testcert.New("new")
				w.TLSClientConfig.Certificates, w.TLSClientConfig.ClientSessionCache = []tls.Certificate{old}, cache()
				h := w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
					time.Sleep(time.Second)
					_, _ = io.WriteString(rw, r.TLS.PeerCertificates[0].Subject.CommonName)
				}, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
				seenAs := func(want string) {
					if _, got, err := Fetch(w, NewRequest(w.Context(), "GET", SecureURL, nil)); got != want {
						w.Errorf("the server saw %q (%v), want %q", got, err, want)
					}
				}
				Together(2, func() { seenAs("old") })
				go seenAs("old")
				time.Sleep(time.Second / 2)
				w.SetClientCertificate(next)
				seenAs("new")
				Within(w, "conns left", h.Open.Load(), 1, 1)
			})
		})
	}
}

func TestSilentAddressIsLeftAndTakenBack(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, _ := w.Fleet(3, http2, After(25*time.Millisecond))
		w.Steady(3 * time.Second)
		hosts[0].Silent.Store(true)
		w.Load(100, 2*time.Second, 500*time.Millisecond)
		w.wantEven(hosts[1:]...)
		hosts[0].Silent.Store(false)
		w.Steady(40 * time.Second)
		w.wantEven(hosts...)
	})
}

// unheardConn counts timeouts as a kernel would, once its host is deaf to it.
type unheardConn struct {
	net.Conn
	deaf  func() bool
	since atomic.Pointer[time.Time] // The first write that nobody acknowledged was made then.
}

func (c *unheardConn) Write(p []byte) (int, error) {
	if c.deaf() {
		c.since.CompareAndSwap(nil, new(time.Now()))
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *unheardConn) Path() (path sock.Path) {
	if since := c.since.Load(); since != nil { // The first timeout takes 200 ms, and each doubles.
		path.Timeouts = int(math.Log2(1 + float64(time.Since(*since))/float64(200*ms)))
	}
	return path
}

// No request has timed out when the burst comes, so only the kernel knows that the conns are dead.
func TestConnsToAnAddressThatAcknowledgesNothingGetNoMoreRequests(t *testing.T) {
	for name, c := range map[string]struct {
		replicas int
		gone     bool // New conns are silent too.
	}{"a NAT forgets the conns": {1, false}, "a replica is gone": {2, true}} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				w.Fleet(c.replicas, false, After(25*ms))
				cutAt := time.Now().Add(time.Second)
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := w.Dial(ctx, network, addr)
					if err != nil || addr != "10.0.0.1:443" || !c.gone && time.Now().After(cutAt) {
						return conn, err
					}
					return &unheardConn{Conn: conn, deaf: func() bool { return time.Now().After(cutAt) }}, nil
				}
				failures := func(requests int) int64 {
					var failed atomic.Int64
					Together(requests, func() {
						if w.Try("POST", SecureURL, 10*time.Second) != nil {
							failed.Add(1)
						}
					})
					return failed.Load()
				}
				Within(w, "failures before", failures(40), 0, 0)
				time.Sleep(time.Second)
				first := make(chan int64)
				go func() { first <- failures(3) }()
				time.Sleep(2 * time.Second)
				Within(w, "failures of 40 that come 2 s later", failures(40), 0, 0)
				Within(w, "failures of the first 3", <-first, 1, 3)
			})
		})
	}
}

func TestSlowAddressGetsLittle(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		var delay atomic.Int64
		delay.Store(int64(250 * time.Millisecond))
		hosts, ips := w.Fleet(2, http2, After(25*time.Millisecond))
		slow := w.Serve("10.0.0.9", http2, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Duration(delay.Load())) })
		w.Answer(append(ips, "10.0.0.9")...)
		w.Steady(10 * time.Second)
		Within(w, "requests of 2,000 at the slow address", w.Steady(20*time.Second, slow)[0], 1, 15)
		delay.Store(int64(25 * time.Millisecond))
		w.Steady(15 * time.Second)
		w.wantEven(append(hosts, slow)...)
	})
}

func TestFailingAddressesAreNeverAllEjected(t *testing.T) {
	InWorld(t, func(w *World) {
		var failing atomic.Bool
		w.Fleet(4, false, func(http.ResponseWriter, *http.Request) {
			if failing.Load() {
				panic(http.ErrAbortHandler)
			}
		})
		w.Steady(2 * time.Second)
		failing.Store(true)
		w.Load(100, 5*time.Second, time.Second)
		ejected := 0
		for _, a := range w.Origin().Addresses {
			if a.State == "ejected" {
				ejected++
			}
		}
		Within(w, "ejected addresses", ejected, 0, 2)
		failing.Store(false)
		w.Steady(time.Second)
	})
}

func TestTrickleStaysOnOneAddress(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Fleet(16, http2, After(2*time.Second))
		for range 50 {
			w.Get(SecureURL)
		}
		Within(w, "dials", w.DialCount(), 1, 1)
	})
}

func TestPreferredAddressesSpillOver(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.PreferAddr = func(addr netip.AddrPort) bool { return addr.Addr().String() == "10.0.0.9" }
		var full atomic.Bool
		far, ips := w.Fleet(1, http2, SayOK)
		near := w.Serve("10.0.0.9", http2, func(rw http.ResponseWriter, _ *http.Request) {
			if full.Load() {
				rw.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		w.Answer(ips[0], "10.0.0.9")
		Within(w, "requests elsewhere", w.Steady(3*time.Second, far...)[0], 0, 0)
		full.Store(true)
		Within(w, "requests elsewhere while it is full", w.Steady(3*time.Second, far...)[0], 200, 300)
		full.Store(false)
		w.Steady(2 * time.Second)
		Within(w, "requests elsewhere afterwards", w.Steady(3*time.Second, far...)[0], 0, 0)
		near.Refuse.Store(true)
		near.Stop()
		time.Sleep(time.Millisecond)
		Within(w, "requests elsewhere once it has failed", w.Steady(3*time.Second, far...)[0], 300, 300)
	})
}

// Each replica has workers for 100 requests a second, so the two that can be reached have to share the 150.
func TestLoadSpreadsElsewhereWhileDialsToThePreferredAddressHang(t *testing.T) {
	InWorld(t, func(w *World) {
		w.PreferAddr = func(addr netip.AddrPort) bool { return addr.Addr().String() == "10.0.0.9" }
		w.Serve("10.0.0.9", true, SayOK).Silent.Store(true)
		for _, ip := range []string{"10.0.0.1", "10.0.0.2"} {
			workers := make(chan struct{}, 4)
			w.Serve(ip, true, func(http.ResponseWriter, *http.Request) {
				workers <- struct{}{}
				time.Sleep(40 * ms)
				<-workers
			})
		}
		w.Answer("10.0.0.9", "10.0.0.1", "10.0.0.2")
		w.Get(SecureURL)
		Within(w, "failures of 750", w.Load(150, 5*time.Second, time.Second), 0, 0)
	})
}

func TestBadResolver(t *testing.T) {
	var flaps atomic.Int64
	for name, resolve := range map[string]func(context.Context) ([]netip.Addr, error){
		"empty":   func(context.Context) ([]netip.Addr, error) { return nil, nil },
		"failing": func(context.Context) ([]netip.Addr, error) { return nil, errors.New("down") },
		"slow":    func(context.Context) ([]netip.Addr, error) { time.Sleep(time.Minute); return nil, nil },
		"flapping": func(context.Context) ([]netip.Addr, error) {
			return ParseAddrs(fmt.Sprint("10.9.9.", flaps.Add(1)%3)), nil // where nothing listens
		},
	} {
		t.Run(name, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				w.Fleet(1, http2, After(time.Millisecond))
				w.Get(SecureURL)
				w.ResolveWith(resolve)
				w.Steady(15 * time.Second)
				if name == "flapping" {
					return
				}
				err := w.Try("GET", "https://svc.test:8443/", time.Hour)
				if _, ok := errors.AsType[*net.DNSError](err); !ok {
					w.Errorf("with no conns the error is %v, want a DNSError", err)
				}
			})
		})
	}
}

func TestConnsAreReplacedWithAge(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.MaxConnAge = 4 * time.Second
		h := w.Serve("10.0.0.1", http2, After(time.Millisecond))
		w.Steady(20 * time.Second)
		Within(w, "conns", h.Conns.Load(), 6, 8)
		Within(w, "open conns", h.Open.Load(), 1, 2)
	})
}

// As after a NAT has lost its table: old conns are silent, and new ones work.
func TestDeadIdleConnsAreDropped(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Serve("10.0.0.1", false, After(20*time.Millisecond))
		if err := w.Warm(w.Context(), SecureURL, 200); err != nil {
			w.Fatal(err)
		}
		h.DeafUpTo.Store(h.Conns.Load())
		w.Load(20, 1800*time.Millisecond, 200*time.Millisecond)
		Together(50, func() {
			if err := w.Try("POST", SecureURL, 200*time.Millisecond); err != nil {
				w.Error(err)
			}
		})
	})
}

// This NAT answers for a conn that it has forgotten with a reset.
func TestReplayOverDeadConnsSparesLaterRequestsThem(t *testing.T) {
	InWorld(t, func(w *World) {
		forgottenAt := time.Now().Add(time.Second)
		w.Script(func(p *Peer) {
			made := time.Now()
			for p.Next() != nil && (made.After(forgottenAt) || time.Now().Before(forgottenAt)) {
				time.Sleep(990 * time.Millisecond)
				p.Say(OKReply)
			}
		})
		Together(50, func() { w.Get(PlainURL) })
		time.Sleep(20 * time.Millisecond)
		go w.Get(PlainURL)
		time.Sleep(10 * time.Millisecond)
		Together(50, func() {
			if err := w.Try("POST", PlainURL, 5*time.Second); err != nil {
				w.Error(err)
			}
		})
	})
}

func TestReplicaThatResetsEveryStreamIsLeft(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", true, After(20*time.Millisecond))
		w.Serve("10.0.0.2", true, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		w.Answer("10.0.0.1", "10.0.0.2")
		w.Load(200, 5*time.Second, time.Second)
		Within(w, "failures of 4,000", w.Load(200, 20*time.Second, time.Second), 0, 100)
	})
}

func TestTransportsThatShareASessionCacheKeepTheirIdentities(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(rw, r.TLS.PeerCertificates[0].Subject.CommonName)
		}, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
		shared := &tls.Config{RootCAs: ServerRoots, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
		for _, tenant := range []string{"first", "second"} {
			rt := &evenkeel.Transport{Proxy: http.ProxyURL(nil), DialContext: w.Dial, Resolver: w, TLSClientConfig: shared}
			cert, _ := testcert.New(tenant)
			rt.SetClientCertificate(cert)
			if _, got, err := Fetch(rt, NewRequest(w.Context(), "GET", SecureURL, nil)); got != tenant {
				w.Errorf("the server saw %q (%v), want %q", got, err, tenant)
			}
			rt.Close()
		}
	})
}
