package simtest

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
	"evenkeel.example/evenkeel/internal/sock"
)

// lossyPath delays what the client writes by a round trip. While it loses, some
// writes take a retransmission's time longer, and hold up those behind them.
type lossyPath struct {
	hidden bool // Its conns do not count their packets, so PINGs have to show loss.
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

	sent, resent *atomic.Uint32
}

func (c lossyConn) Path() sock.Path {
	return sock.Path{RTT: c.rtt, Sent: c.sent.Load(), Resent: c.resent.Load()}
}

func (c lossyConn) Write(p []byte) (int, error) {
	delay := c.rtt
	c.sent.Add(1)
	if c.path.losing.Load() && c.path.writes.Add(1)%16 == 0 {
		delay += 200 * time.Millisecond
		c.resent.Add(1)
	}
	c.line <- delayedWrite{slices.Clone(p), time.Now().Add(delay)}
	return len(p), nil
}

func (w *World) overLossyPath(rttTo func(addr string) time.Duration) *lossyPath {
	path := new(lossyPath)
	w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := w.Dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		c := lossyConn{conn, path, rttTo(addr), make(chan delayedWrite, 256), new(atomic.Uint32), new(atomic.Uint32)}
		go func() {
			for {
				select {
				case write := <-c.line:
					time.Sleep(time.Until(write.due))
					_, _ = conn.Write(write.data)
				case <-w.Over:
					return
				}
			}
		}()
		if path.hidden {
			return struct{ net.Conn }{c}, nil
		}
		return c, nil
	}
	return path
}

func TestLossSpreadsRequestsUntilItEnds(t *testing.T) {
	const rate = 100
	InWorld(t, func(w *World) {
		path := w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond })
		h := w.Serve("10.0.0.1", true, SayOK)
		failed := w.Load(rate, 3*time.Second, time.Minute)
		if o := w.Origin(); h.Conns.Load() != 1 || o.Nudges > 0 {
			w.Fatalf("on a clean path: %+v", o)
		}

		path.losing.Store(true)
		failed += w.Load(rate, 20*time.Second, time.Minute)
		Within(w, "conns under loss", h.Open.Load(), 5, 12)
		Within(w, "nudges", w.Origin().Nudges, 50, w.Origin().Requests)

		path.losing.Store(false)
		failed += w.Load(rate/2, 65*time.Second, time.Minute)
		if o := w.Origin(); h.Open.Load() != 1 || failed > 0 || h.Requests.Load() != int64(o.Requests) {
			w.Errorf("%d conns are left; %d requests failed and %d arrived: %+v", h.Open.Load(), failed, h.Requests.Load(), o)
		}
	})
}

// A busy CPU at either end makes PINGs late too, and some servers punish nudges.
func TestLatePingsSpreadRequestsButBringNoNudge(t *testing.T) {
	InWorld(t, func(w *World) {
		path := w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond })
		path.hidden = true
		path.losing.Store(true)
		h := w.Serve("10.0.0.1", true, SayOK)
		failed := w.Load(200, time.Minute, time.Minute)
		Within(w, "conns under loss", h.Open.Load(), 4, 8)
		Within(w, "nudges", w.Origin().Nudges, 0, 0)

		path.losing.Store(false)
		failed += w.Load(50, 70*time.Second, time.Minute)
		Within(w, "conns afterwards", h.Open.Load(), 1, 1)
		Within(w, "failures", failed, 0, 0)
	})
}

func TestDistantAddressIsNoSignOfLoss(t *testing.T) {
	InWorld(t, func(w *World) {
		w.overLossyPath(func(addr string) time.Duration {
			if strings.HasPrefix(addr, "10.0.0.1:") {
				return 10 * time.Millisecond
			}
			return 40 * time.Millisecond
		}).hidden = true
		w.Answer("10.0.0.1", "10.0.0.2")
		w.Serve("10.0.0.1", true, After(100*time.Millisecond))
		far := w.Serve("10.0.0.2", true, After(100*time.Millisecond))
		w.Load(100, 10*time.Second, time.Minute)
		if o := w.Origin(); far.Requests.Load() == 0 || o.Loss > 0 {
			w.Errorf("%d requests went far: %+v", far.Requests.Load(), o)
		}
	})
}

func TestNudgesAreRationed(t *testing.T) {
	InWorld(t, func(w *World) {
		w.overLossyPath(func(string) time.Duration { return 20 * time.Millisecond }).losing.Store(true)
		var served atomic.Int64
		w.Serve("10.0.0.1", true, func(http.ResponseWriter, *http.Request) {
			if served.Add(1)%3 == 0 { // late enough for every nudge of its schedule
				time.Sleep(200 * time.Millisecond)
			}
		})
		w.Load(100, 25*time.Second, time.Minute)
		o := w.Origin()
		Within(w, "nudges", o.Nudges, o.Requests/2, o.Requests+10)
	})
}

func TestGRPCEndsNudges(t *testing.T) {
	InWorld(t, func(w *World) {
		w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond }).losing.Store(true)
		w.Serve("10.0.0.1", true, SayOK)
		w.Load(100, 15*time.Second, time.Minute)
		before := w.Origin()
		call := Post(w.Context())
		call.Header.Set("Content-Type", "application/grpc")
		if _, _, err := Fetch(w, call); err != nil {
			w.Fatal(err)
		}
		w.Load(100, 2*time.Second, time.Minute)
		now := w.Origin()
		if before.Nudges == 0 || now.Nudges != before.Nudges {
			w.Errorf("%d nudges became %d", before.Nudges, now.Nudges)
		}
	})
}

func TestNudgesStopAfterAWarning(t *testing.T) {
	InWorld(t, func(w *World) {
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
		w.Serve("10.0.0.1", true, SayOK, func(s *http.Server) {
			s.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": strict}
		})
		failed := w.Load(100, 25*time.Second, time.Minute)
		before, warned := w.Origin().Nudges, warnings.Load()
		failed += w.Load(100, 3*time.Second, time.Minute)
		if o := w.Origin(); before == 0 || warned == 0 || o.Nudges != before || warnings.Load() != warned || failed > 0 {
			w.Errorf("%d nudges and %d warnings became %d and %d; %d requests failed", before, warned, o.Nudges, warnings.Load(), failed)
		}
	})
}

func TestLossPicksTheLeastBusyConn(t *testing.T) {
	InWorld(t, func(w *World) {
		path := w.overLossyPath(func(string) time.Duration { return 40 * time.Millisecond })
		path.losing.Store(true)
		var conns sync.Map
		h := w.Serve("10.0.0.1", true, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				return
			}
			if _, shared := conns.LoadOrStore(r.RemoteAddr, true); shared {
				w.Error("two requests shared a conn while others were idle")
			}
		})
		w.Load(100, 15*time.Second, time.Minute)
		path.losing.Store(false)
		time.Sleep(300 * time.Millisecond)
		Together(4, func() { w.Get(SecureURL) })

		// This leaves the first conn with no request, and a nudge unanswered.
		h.DeafUpTo.Store(1)
		lost := w.Try(http.MethodPost, SecureURL, 300*time.Millisecond)
		if next := w.Try(http.MethodPost, SecureURL, 100*time.Millisecond); lost == nil || next != nil {
			w.Errorf("the request on the deaf conn got %v, and the next %v", lost, next)
		}
	})
}
