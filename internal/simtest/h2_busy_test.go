package simtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// eventLoop is a server's one thread. While it is blocked its conns are accepted
// and take bytes, as a kernel sees to, but nothing comes back.
type eventLoop struct{ blockedTill atomic.Int64 }

func (l *eventLoop) block(d time.Duration) { l.blockedTill.Store(time.Now().Add(d).UnixNano()) }

type loopConn struct {
	net.Conn
	loop *eventLoop
}

func (c loopConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Until(time.Unix(0, c.loop.blockedTill.Load())))
	return n, err
}

// serveOnOneThread has a conn open when it returns.
func (w *World) serveOnOneThread() (*Host, *eventLoop) {
	loop, h := new(eventLoop), w.Serve("10.0.0.1", true, SayOK)
	w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := w.Dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return loopConn{conn, loop}, nil
	}
	w.Get(SecureURL)
	return h, loop
}

func TestBusyServerLosesNoPatientRequest(t *testing.T) {
	for _, impatient := range []int{0, 4} { // They leave the silent conn idle, and so it may be closed.
		for _, maxConns := range []int{0, 1} {
			for _, length := range []time.Duration{5 * time.Second, 20 * time.Second, 50 * time.Second} {
				t.Run(fmt.Sprint(impatient, maxConns, length), func(t *testing.T) {
					InWorld(t, func(w *World) {
						w.MaxConnsPerHost = maxConns
						_, loop := w.serveOnOneThread()
						loop.block(length)
						for range impatient {
							_ = w.Try(http.MethodPost, SecureURL, 700*time.Millisecond)
						}
						Within(w, "failed requests", w.Load(1, length, 2*time.Minute), 0, 0)
					})
				})
			}
		}
	}
}

func TestBusyServerMayTakeMinutes(t *testing.T) {
	InWorld(t, func(w *World) {
		_, loop := w.serveOnOneThread()
		loop.block(5 * time.Minute)
		Within(w, "failed requests", w.Load(1, 3*time.Minute, time.Hour), 0, 0)
	})
}

func TestSilentConnIsBetterThanNone(t *testing.T) {
	InWorld(t, func(w *World) {
		h, loop := w.serveOnOneThread()
		h.Refuse.Store(true)
		loop.block(20 * time.Second)
		Within(w, "failed requests", w.Load(1, 20*time.Second, time.Minute), 0, 0)
	})
}

func TestDeadConnIsGivenUp(t *testing.T) {
	for name, prepare := range map[string]func(*World, *Host){
		"the server answers on another": func(*World, *Host) {},
		"the host is gone":              func(_ *World, h *Host) { h.Refuse.Store(true) },
	} {
		for _, maxConns := range []int{0, 1} {
			t.Run(name, func(t *testing.T) {
				InWorld(t, func(w *World) {
					w.MaxConnsPerHost = maxConns
					h := w.Serve("10.0.0.1", true, SayOK)
					w.Get(SecureURL)
					h.DeafUpTo.Store(1)
					prepare(w, h)
					began := time.Now()
					if err := w.Try(http.MethodPost, SecureURL, time.Hour); err == nil || !strings.Contains(err.Error(), "connection lost") {
						w.Errorf("the request got %v", err)
					}
					Within(w, "its time", time.Since(began), 30*time.Second, 31*time.Second)
				})
			})
		}
	}
}

// That one replica answers does not show another to be dead, and a request that it
// has taken cannot move.
func TestBusyReplicaKeepsItsRequestWhileAPeerAnswers(t *testing.T) {
	InWorld(t, func(w *World) {
		loop := new(eventLoop)
		for _, ip := range []string{"10.0.0.1", "10.0.0.2"} {
			w.Serve(ip, true, SayOK)
		}
		w.Answer("10.0.0.1", "10.0.0.2")
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := w.Dial(ctx, network, addr)
			if err == nil && addr == "10.0.0.1:443" {
				conn = loopConn{conn, loop}
			}
			return conn, err
		}
		w.Get(SecureURL)
		loop.block(50 * time.Second)
		Within(w, "failed requests", w.Load(1, time.Minute, 2*time.Minute), 0, 0)
	})
}

func TestDialThatTestsASilenceHasARequestsValues(t *testing.T) {
	type tenant struct{}
	InWorld(t, func(w *World) {
		h := w.Serve("10.0.0.1", true, SayOK)
		w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if ctx.Value(tenant{}) == nil {
				w.Error("a dial has no request's values")
			}
			return w.Dial(ctx, network, addr)
		}
		ctx := context.WithValue(w.Context(), tenant{}, "a")
		if _, _, err := Fetch(w, Post(ctx)); err != nil {
			w.Fatal(err)
		}
		h.DeafUpTo.Store(1)
		if _, _, err := Fetch(w, Post(ctx)); err == nil {
			w.Error("a dead conn gave a reply")
		}
		Within(w, "dials", w.DialCount(), 2, 2)
	})
}
