package simtest

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/netutil"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/memnet"
)

func TestReplaysOnConnsThatDiedWhileIdleAreFree(t *testing.T) {
	InWorld(t, func(w *World) {
		var forgottenUpTo atomic.Int64
		h := w.Script(func(p *Peer) {
			number := p.Conn.(*hostConn).number
			for p.Next() != nil {
				time.Sleep(10 * ms)
				if number <= forgottenUpTo.Load() {
					return
				}
				p.Say(OKReply)
			}
		})
		// With more dead conns than callers, a replay may meet one too.
		for _, callers := range []int{450, 150} {
			Together(callers, func() { w.Get(PlainURL) })
			time.Sleep(time.Second)
			forgottenUpTo.Store(h.Conns.Load())
		}
		Within(w, "retries", w.Origin().Retries, 150, 300)
		Within(w, "retries denied", w.Origin().RetriesDenied, 0, 0)
	})
}

// These conns have never been answered on, so only their idle time speaks for a replay.
func TestReplaysOnWarmedConnsThatDiedUnusedAreFree(t *testing.T) {
	InWorld(t, func(w *World) {
		const warmed = 100
		w.Script(func(p *Peer) {
			for p.Next() != nil {
				time.Sleep(10 * ms)
				if p.Conn.(*hostConn).number <= warmed {
					return
				}
				p.Say(OKReply)
			}
		})
		if err := w.Warm(w.Context(), PlainURL, warmed); err != nil {
			w.Fatal(err)
		}
		time.Sleep(time.Second)
		Together(warmed, func() { w.Get(PlainURL) })
		Within(w, "retries", w.Origin().Retries, warmed, warmed)
		Within(w, "retries denied", w.Origin().RetriesDenied, 0, 0)
	})
}

func TestKeepAliveHintExpires(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Script(func(p *Peer) {
			for p.Next() != nil {
				if p.host.Requests.Load() == 1 {
					p.Say("HTTP/1.1 204 No Content\r\nKeep-Alive: timeout=2\r\n\r\n")
				} else {
					p.Say(OKReply)
				}
			}
		})
		w.Get(PlainURL)
		time.Sleep(5 * time.Minute)
		for range 5 {
			w.Get(PlainURL)
			time.Sleep(10 * time.Second)
		}
		Within(w, "conns", h.Conns.Load(), 2, 2)
	})
}

// One caller goes on after a burst, and no idle timeout would free the server of the other conns.
func TestSpareConnsCloseAfterThreeMinutes(t *testing.T) {
	InWorld(t, func(w *World) {
		w.IdleConnTimeout = -1
		h := w.Script(func(p *Peer) {
			for p.Next() != nil {
				time.Sleep(10 * ms)
				p.Say(OKReply)
			}
		})
		Together(50, func() { w.Get(PlainURL) })
		for _, open := range []int64{50, 1} {
			for range 10 {
				w.Get(PlainURL)
				time.Sleep(10 * time.Second)
			}
			Within(w, "open conns", h.Open.Load(), open, open)
		}
	})
}

// The server shuts its side of each idle conn, and holds the socket until the client has closed too.
func TestConnsThatTheServerHangsUpOnCloseWithoutARequest(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Script(func(p *Peer) {
			p.Next()
			time.Sleep(10 * ms)
			p.Say(OKReply)
			time.Sleep(5 * time.Second)
			_ = p.Conn.(*hostConn).Conn.(*memnet.Conn).CloseWrite()
			p.Next()
		})
		Together(50, func() { w.Get(PlainURL) })
		time.Sleep(4 * time.Second)
		Within(w, "sockets before the hang-up", h.Open.Load(), 50, 50)
		time.Sleep(4 * time.Second)
		Within(w, "sockets 3 s after it", h.Open.Load(), 0, 0)
	})
}

func TestSalvagedConnGivesWayToOneThatTheServerHasNotAccepted(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.NewHost("10.0.0.1")
		server := &http.Server{Handler: After(110 * ms)}
		defer server.Close()
		go server.Serve(netutil.LimitListener(h, 1)) //nolint:errcheck // It ends with the test.
		if w.Try("GET", PlainURL, 100*ms) == nil {
			w.Fatal("the first request was in time")
		}
		if err := w.Try("GET", PlainURL, time.Second); err != nil {
			w.Error(err)
		}
		Within(w, "salvages", w.Origin().Salvages, 1, 1)
	})
}

func TestServerSoonHearsOfACancel(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		InWorld(t, func(w *World) {
			if wrapped {
				w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
					c, err := w.Dial(ctx, network, addr)
					return struct{ net.Conn }{c}, err
				}
			}
			var worked atomic.Int64
			w.Serve("10.0.0.1", false, func(_ http.ResponseWriter, r *http.Request) {
				start := time.Now()
				<-r.Context().Done()
				worked.Add(int64(time.Since(start) - 100*ms))
			})
			for range 34 {
				_ = w.Try("GET", SecureURL, 100*ms)
				time.Sleep(time.Second)
			}
			Within(w, "work past 34 deadlines", time.Duration(worked.Load()), 60*ms, 120*ms)
		})
	}
}

// A request that would take 10 ms more is given up, while another waits for its reply.
func TestShortSalvageHoldsUpNoOtherRequest(t *testing.T) {
	for workers, salvages := range map[int]uint64{1: 0, 3: 1} {
		InWorld(t, func(w *World) {
			busy := make(chan struct{}, workers)
			w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
				busy <- struct{}{}
				work(rw, r)
				<-busy
			})
			var others sync.WaitGroup
			for _, c := range []struct{ at, work time.Duration }{{80 * ms, ms}, {90 * ms, 15 * ms}} {
				others.Go(func() {
					time.Sleep(c.at)
					if err := w.Try("GET", SecureURL+"?"+c.work.String(), 28*ms); err != nil {
						w.Errorf("with %d workers: %v", workers, err)
					}
				})
			}
			_ = w.Try("GET", SecureURL+"?110ms", 100*ms)
			others.Wait()
			time.Sleep(time.Second)
			Within(w, "salvages", w.Origin().Salvages, salvages, salvages)
		})
	}
}

func TestWaiterTakesThePlaceOfASalvageInAFullPool(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		w.Serve("10.0.0.1", false, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				<-r.Context().Done()
			}
		})
		_ = w.Try("GET", SecureURL, 100*ms)
		time.Sleep(ms)
		if err := w.Try("POST", SecureURL, ms); err != nil {
			w.Error(err)
		}
	})
}

func TestSlowUploadsDoNotBlockAFullPool(t *testing.T) {
	for _, conns := range []int{1, 3} {
		InWorld(t, func(w *World) {
			w.MaxConnsPerHost = conns
			w.Serve("10.0.0.1", true, func(_ http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPut {
					<-w.Over
				}
			})
			bulk := evenkeel.WithOptions(w.Context(), evenkeel.Options{Upload: evenkeel.UploadBulk})
			for range 5 {
				go Fetch(w, NewRequest(bulk, "PUT", SecureURL, io.LimitReader(Endless{}, 4<<20))) //nolint:errcheck // It is meant to hang.
			}
			for range 20 {
				time.Sleep(200 * ms)
				if err := w.Try("GET", SecureURL, 10*ms); err != nil {
					w.Fatalf("with %d conns: %v", conns, err)
				}
			}
		})
	}
}

func TestWithoutKeepAlivesEachRequestMakesOneHandshake(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.DisableKeepAlives = true
		w.Fleet(2, http2, After(10*ms))
		for range 5 {
			w.Get(SecureURL)
		}
		Together(5, func() { w.Get(SecureURL) })
		time.Sleep(time.Second)
		Within(w, "dials", w.DialCount(), 10, 10)
	})
}

func TestAFewTimeoutsOfOnePathCloseNoIdleConn(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-w.Over
			}
			After(10*ms)(rw, r)
		})
		for range 5 {
			Together(20, func() { w.Get(SecureURL) })
			time.Sleep(2 * time.Second)
			Together(3, func() { _ = w.Try("GET", SecureURL+"slow", 1500*ms) })
		}
		Within(w, "conns", h.Conns.Load(), 20, 35)
	})
}

func TestRequestThatClosesItsConnGetsNoneDialledAhead(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		h := w.Serve("10.0.0.1", http2, After(100*ms))
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			time.Sleep(100 * ms) // The pool looks ahead again by the time that this ends.
			return w.Dial(ctx, network, addr)
		}
		for sent := int64(1); sent <= 5; sent++ {
			req := NewRequest(w.Context(), "GET", SecureURL, nil)
			req.Close = true
			if _, _, err := Fetch(w, req); err != nil {
				w.Fatal(err)
			}
			time.Sleep(500 * ms)
			Within(w, "conns", h.Conns.Load(), sent, sent)
		}
	})
}
