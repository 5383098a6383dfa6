package admit

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// overloaded returns next behind a gate that finds every request late and no
// room in the batch. It stands in for the marker, so the policy never changes.
func overloaded(next http.Handler, options ...Option) http.Handler {
	h := Handler(next, options...).(*handler)
	g := h.gate
	g.watching.Store(true)
	g.stopwatch.restart(time.Now())
	g.policy = policy{shedUntil: time.Hour, previous: time.Second}
	g.runnable = func() int { return 1 << 20 }
	g.activity = new(activity)
	g.activity.serving.Store(1 << 20)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			h.ServeHTTP(w, r)
		}()
		for {
			select {
			case <-done:
				return
			default:
				g.mu.Lock()
				g.release(0)
				g.mu.Unlock()
				runtime.Gosched()
			}
		}
	})
}

func TestRefusalKeepsTheConnection(t *testing.T) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			var refusals, conns atomic.Int64
			observe := OnRefuse(func(*http.Request) { refusals.Add(1) })
			path := func(p string) Option {
				return Exempt(func(r *http.Request) bool { return r.URL.Path == p })
			}
			h := overloaded(http.NotFoundHandler(), observe, observe, path("/live"), path("/ready"), Exempt(nil), OnRefuse(nil))
			server := httptest.NewUnstartedServer(h)
			server.EnableHTTP2 = proto == "HTTP/2.0"
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					conns.Add(1)
				}
			}
			server.StartTLS()
			defer server.Close()
			client, before := server.Client(), ReadStats()
			client.Transport.(*http.Transport).MaxConnsPerHost = 1

			for _, step := range []struct {
				path, retryAfter, mark string
				status                 int
			}{{"/", "1", "overload", 503}, {"/live", "", "", 404}, {"/ready", "", "", 404}, {"/", "1", "overload", 503}} {
				resp, err := client.Post(server.URL+step.path, "text/plain", strings.NewReader("unread"))
				if err != nil {
					t.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
				if resp.StatusCode != step.status || resp.Header.Get("Retry-After") != step.retryAfter || resp.Header.Get(RefusedHeader) != step.mark || resp.Proto != proto {
					t.Errorf("%s: %s %s %v", step.path, resp.Proto, resp.Status, resp.Header)
				}
			}
			if got, want := ReadStats(), (Stats{before.Overload + 2, before.Deadline}); got != want {
				t.Errorf("the stats are %+v, want %+v", got, want)
			}
			if refusals.Load() != 4 || conns.Load() != 1 {
				t.Errorf("%d observations on %d connections, want 4 on 1", refusals.Load(), conns.Load())
			}
		})
	}
}

// This runs on the real scheduler, with handlers costly enough to start
// shedding. It holds however slow the machine is.
func TestThirtyTwoCallersAreNeverRefused(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 2, 16} {
		runtime.GOMAXPROCS(procs)
		h := Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			for start := time.Now(); time.Since(start) < 2*ms; {
				continue
			}
		}))
		h.(*handler).gate.policy.shedUntil = time.Hour
		var callers sync.WaitGroup
		for range 32 {
			callers.Go(func() {
				for range 8 {
					w := httptest.NewRecorder()
					h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
					if w.Code != http.StatusOK {
						t.Errorf("GOMAXPROCS=%d: status %d", procs, w.Code)
					}
				}
			})
		}
		callers.Wait()
	}
}

func TestHandlerThatPanicsIsNoLongerCounted(t *testing.T) {
	h := Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	h.(*handler).gate.activity = new(activity)
	defer func() {
		if p, n := recover(), h.(*handler).gate.activity.serving.Load(); p == nil || n != 0 {
			t.Errorf("recovered %v with %d still being served", p, n)
		}
	}()
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
}

func BenchmarkBelowCapacity(b *testing.B) {
	h := Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	b.ReportAllocs()
	for b.Loop() {
		h.ServeHTTP(w, r)
	}
}
