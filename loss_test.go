package evenkeel_test

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/h2/h2test"
)

// lossyPath delays what the client writes by a round trip. While it loses, some
// writes take a retransmission's time longer, and hold up those behind them.
// It has no descriptor, so the transport must learn of loss from PINGs.
type lossyPath struct {
	losing atomic.Bool
	writes atomic.Int64
}

type delayedWrite struct {
	data []byte
	due  time.Time
}

type lossyConn struct {
	net.Conn
	path *lossyPath
	rtt  time.Duration
	line chan delayedWrite
}

func (c lossyConn) Write(p []byte) (int, error) {
	delay := c.rtt
	if c.path.losing.Load() && c.path.writes.Add(1)%16 == 0 {
		delay += 200 * time.Millisecond
	}
	c.line <- delayedWrite{slices.Clone(p), time.Now().Add(delay)}
	return len(p), nil
}

func (w *world) overLossyPath(rttTo func(addr string) time.Duration) *lossyPath {
	path := new(lossyPath)
	w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := w.dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		c := lossyConn{conn, path, rttTo(addr), make(chan delayedWrite, 256)}
		go func() {
			for {
				select {
				case write := <-c.line:
					time.Sleep(time.Until(write.due))
					_, _ = conn.Write(write.data)
				case <-w.over:
					return
				}
			}
		}()
		return c, nil
	}
	return path
}

func TestLossSpreadsRequestsUntilItEnds(t *testing.T) {
	const rate = 100
	inWorld(t, func(w *world) {
		path := w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond })
		h := w.serve("10.0.0.1", true, sayOK)
		failed := w.load(rate, 3*time.Second, time.Minute)
		if o := w.origin(); h.conns.Load() != 1 || o.Nudges > 0 {
			w.Fatalf("on a clean path: %+v", o)
		}

		path.losing.Store(true)
		failed += w.load(rate, 6*time.Second, time.Minute)
		within(w, "conns under loss", h.open.Load(), 5, 12)
		within(w, "nudges", w.origin().Nudges, 50, w.origin().Requests)

		path.losing.Store(false)
		failed += w.load(rate/2, 65*time.Second, time.Minute)
		if o := w.origin(); h.open.Load() != 1 || failed > 0 || h.requests.Load() != int64(o.Requests) {
			w.Errorf("%d conns are left; %d requests failed and %d arrived: %+v", h.open.Load(), failed, h.requests.Load(), o)
		}
	})
}

func TestDistantAddressIsNoSignOfLoss(t *testing.T) {
	inWorld(t, func(w *world) {
		w.overLossyPath(func(addr string) time.Duration {
			if strings.HasPrefix(addr, "10.0.0.1:") {
				return 10 * time.Millisecond
			}
			return 40 * time.Millisecond
		})
		w.answer("10.0.0.1", "10.0.0.2")
		w.serve("10.0.0.1", true, after(100*time.Millisecond))
		far := w.serve("10.0.0.2", true, after(100*time.Millisecond))
		w.load(100, 10*time.Second, time.Minute)
		if o := w.origin(); far.requests.Load() == 0 || o.Loss > 0 {
			w.Errorf("%d requests went far: %+v", far.requests.Load(), o)
		}
	})
}

func TestNudgesAreRationed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.overLossyPath(func(string) time.Duration { return 20 * time.Millisecond }).losing.Store(true)
		var served atomic.Int64
		w.serve("10.0.0.1", true, func(http.ResponseWriter, *http.Request) {
			if served.Add(1)%3 == 0 { // late enough for every nudge of its schedule
				time.Sleep(200 * time.Millisecond)
			}
		})
		w.load(100, 8*time.Second, time.Minute)
		o := w.origin()
		within(w, "nudges", o.Nudges, o.Requests/2, o.Requests+10)
	})
}

func TestGRPCEndsNudges(t *testing.T) {
	inWorld(t, func(w *world) {
		w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond }).losing.Store(true)
		w.serve("10.0.0.1", true, sayOK)
		w.load(100, 6*time.Second, time.Minute)
		before := w.origin()
		call := post(w.Context())
		call.Header.Set("Content-Type", "application/grpc")
		if _, _, err := fetch(w, call); err != nil {
			w.Fatal(err)
		}
		w.load(100, 2*time.Second, time.Minute)
		now := w.origin()
		if before.Nudges == 0 || now.Nudges != before.Nudges {
			w.Errorf("%d nudges became %d", before.Nudges, now.Nudges)
		}
	})
}

func TestNudgesStopAfterAWarning(t *testing.T) {
	inWorld(t, func(w *world) {
		w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond }).losing.Store(true)
		var warnings atomic.Int64
		strict := func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			p, err := h2test.New(conn)
			if err != nil {
				return
			}
			answer, pings := h2Counter(p), 0
			p.Serve(func(f h2test.Frame) bool {
				if f.Type == http2.FramePing {
					if pings++; pings == 30 {
						warnings.Add(1)
						_ = p.WriteGoAway(math.MaxInt32, http2.ErrCodeEnhanceYourCalm, nil)
					}
				}
				return answer(f)
			})
		}
		w.serve("10.0.0.1", true, sayOK, func(s *http.Server) {
			s.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": strict}
		})
		failed := w.load(100, 8*time.Second, time.Minute)
		before, warned := w.origin().Nudges, warnings.Load()
		failed += w.load(100, 3*time.Second, time.Minute)
		if o := w.origin(); before == 0 || warned == 0 || o.Nudges != before || warnings.Load() != warned || failed > 0 {
			w.Errorf("%d nudges and %d warnings became %d and %d; %d requests failed", before, warned, o.Nudges, warnings.Load(), failed)
		}
	})
}

func TestLossPicksTheLeastBusyConn(t *testing.T) {
	inWorld(t, func(w *world) {
		path := w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond })
		path.losing.Store(true)
		var conns sync.Map
		h := w.serve("10.0.0.1", true, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				return
			}
			if _, shared := conns.LoadOrStore(r.RemoteAddr, true); shared {
				w.Error("two requests shared a conn while others were idle")
			}
		})
		w.load(100, 6*time.Second, time.Minute)
		path.losing.Store(false)
		time.Sleep(300 * time.Millisecond)
		together(4, func() { w.get(secureURL) })

		// This leaves the first conn with no request, and a nudge unanswered.
		h.deafUpTo.Store(1)
		lost := w.try(http.MethodPost, secureURL, 300*time.Millisecond)
		if next := w.try(http.MethodPost, secureURL, 100*time.Millisecond); lost == nil || next != nil {
			w.Errorf("the request on the deaf conn got %v, and the next %v", lost, next)
		}
	})
}
