package simtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// streamOrOK keeps the reply to /stream open after its head.
func (w *World) streamOrOK(rw http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/stream" {
		time.Sleep(50 * ms)
		SayOK(rw, r)
		return
	}
	rw.(http.Flusher).Flush()
	select {
	case <-w.Over:
	case <-r.Context().Done():
	}
}

// openStream returns once the head of an endless reply has come.
func (w *World) openStream() {
	w.Helper()
	if _, err := w.RoundTrip(NewRequest(w.Context(), "GET", SecureURL+"stream", nil)); err != nil {
		w.Fatal(err)
	}
}

func TestLoneRequestUnderStrictStreamsIsServedWhenItsAddressHasNoConn(t *testing.T) {
	InWorld(t, func(w *World) {
		w.HTTP2 = &http.HTTP2Config{StrictMaxConcurrentRequests: true}
		w.Fleet(2, true, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/last" {
				rw.Header().Set("Connection", "close") // The server sends GOAWAY.
			}
			w.streamOrOK(rw, r)
		})
		w.Load(100, 2*time.Second, time.Second)
		time.Sleep(15 * time.Second)
		w.Get(SecureURL + "last")
		time.Sleep(2 * time.Second)
		start := time.Now()
		w.Get(SecureURL)
		Within(w, "time", time.Since(start), 0, 100*ms)
	})
}

func TestLoneRequestInAFullPoolTakesAFreeStreamElsewhere(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 2
		for _, ip := range []string{"10.0.0.1", "10.0.0.2"} {
			w.Serve(ip, true, w.streamOrOK, func(s *http.Server) { s.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 8} })
		}
		w.Answer("10.0.0.1", "10.0.0.2")
		w.Load(100, 2*time.Second, time.Second)
		Together(2, func() { // These overlap, so each address gets one.
			_, _ = w.RoundTrip(NewRequest(w.Context(), "GET", SecureURL+"stream", nil))
		})
		for range 7 {
			w.openStream()
		}
		if err := w.Try("GET", SecureURL, time.Minute); err != nil {
			w.Errorf("with 9 of 16 streams in use: %v", err)
		}
	})
}

func TestLargeBodyDoesNotRedialAServerThatSaysGoAwayAtOnce(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Protocols = new(http.Protocols)
		w.Protocols.SetUnencryptedHTTP2(true)
		w.delayDials(always(ms))
		w.Script(func(p *Peer) {
			p.Say("\x00\x00\x00\x04\x00\x00\x00\x00\x00" + "\x00\x00\x08\x07\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00")
			_, _ = io.Copy(io.Discard, p.Conn)
		})
		ctx, cancel := context.WithTimeout(w.Context(), 2*time.Second)
		defer cancel()
		_, _, err := Fetch(w.Transport, NewRequest(ctx, "PUT", PlainURL, bytes.NewReader(make([]byte, 4<<20))))
		if errors.Is(err, context.DeadlineExceeded) {
			w.Error("only the deadline ended the request")
		}
		Within(w, "dials", w.DialCount(), 1, 20)
	})
}

// lapsing reports a deadline that ends nothing, as some detached contexts do.
type lapsing struct {
	context.Context
	at time.Time
}

func (c lapsing) Deadline() (time.Time, bool) { return c.at, true }

func TestDeadlineThatEndsNothingCausesOneDial(t *testing.T) {
	InWorld(t, func(w *World) {
		w.delayDials(always(ms))
		w.Serve("10.0.0.1", false, SayOK)
		if _, _, err := Fetch(w.Transport, NewRequest(lapsing{w.Context(), time.Now()}, "GET", SecureURL, nil)); err != nil {
			w.Error(err)
		}
		Within(w, "dials", w.DialCount(), 1, 1)
	})
}

func TestRareCallerLeavesAFailingAddressThatClosesIdleConns(t *testing.T) {
	InWorld(t, func(w *World) {
		brief := func(s *http.Server) { s.IdleTimeout = 5 * time.Second }
		bad := w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusServiceUnavailable) }, brief)
		w.Serve("10.0.0.2", false, SayOK, brief)
		w.Answer("10.0.0.1", "10.0.0.2")
		for range 40 {
			w.Get(SecureURL)
			time.Sleep(15 * time.Second)
		}
		Within(w, "requests of 40 at the failing address", bad.Requests.Load(), 1, 10)
	})
}

func TestRemovedAddressIsNotDialledBesideAnOpenStream(t *testing.T) {
	InWorld(t, func(w *World) {
		w.DisableKeepAlives = true
		hosts, ips := w.Fleet(2, false, w.streamOrOK)
		w.Answer(ips[0])
		w.openStream()
		w.Answer(ips[1])
		for range 60 {
			time.Sleep(time.Second)
			w.Get(SecureURL)
		}
		Within(w, "requests of 60 at the removed address", hosts[0].Requests.Load()-1, 0, 3)
	})
}

func TestRequestsFailInTheDialTimeoutBesideAnOpenStream(t *testing.T) {
	InWorld(t, func(w *World) {
		w.DialTimeout = 5 * time.Second
		w.delayDials(func(n int64, _ string) time.Duration { return time.Duration(min(n-1, 1)) * time.Hour })
		w.Serve("10.0.0.1", false, w.streamOrOK)
		w.openStream()
		var arrivals atomic.Int64
		start := time.Now()
		Together(200, func() {
			time.Sleep(time.Duration(arrivals.Add(1)) * 50 * ms)
			_ = w.Try("GET", SecureURL, time.Hour)
		})
		Within(w, "time until the last, which came at 10 s, has failed", time.Since(start), 15*time.Second, 21*time.Second)
	})
}

func TestProbeOfASilentAddressHoldsUpNoRequest(t *testing.T) {
	InWorld(t, func(w *World) {
		w.DialTimeout = 2 * time.Second
		var slow atomic.Int64
		w.delayDials(func(_ int64, addr string) time.Duration {
			if addr == "10.0.0.2:443" {
				return time.Hour
			}
			return ms
		})
		w.Fleet(2, false, func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Connection", "close")
			After(150*ms)(rw, r)
		})
		var arrivals atomic.Int64
		Together(300, func() {
			n := arrivals.Add(1)
			time.Sleep(time.Duration(n) * 100 * ms)
			start := time.Now()
			w.Get(SecureURL)
			if n > 30 && time.Since(start) > 200*ms {
				slow.Add(1)
			}
		})
		Within(w, "requests held up once the address was known to be silent", slow.Load(), 0, 0)
	})
}

func TestOldRefusalsDoNotMultiplyHTTP2Dials(t *testing.T) {
	InWorld(t, func(w *World) {
		w.delayDials(always(10 * ms))
		h := w.Serve("10.0.0.1", true, SayOK)
		h.Refuse.Store(true)
		for range 2 {
			_ = w.Try("GET", SecureURL, time.Second)
		}
		h.Refuse.Store(false)
		time.Sleep(24 * time.Hour)
		Together(200, func() { w.Get(SecureURL) })
		synctest.Wait()
		Within(w, "conns", h.Conns.Load(), 1, 3)
	})
}
