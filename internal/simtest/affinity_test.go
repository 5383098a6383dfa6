package simtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
)

func sayReplica(rw http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(20 * ms)
	fmt.Fprint(rw, replicaIP(r))
}

// replicaOf is the address that serves a key, within 10 s.
func (w *World) replicaOf(key int, o evenkeel.Options) string {
	o.Affinity = fmt.Sprint("user", key)
	ctx, cancel := context.WithTimeout(evenkeel.WithOptions(w.Context(), o), 10*time.Second)
	defer cancel()
	_, body, err := Fetch(w.Transport, NewRequest(ctx, "POST", SecureURL, strings.NewReader("data")))
	if err != nil {
		w.Errorf("key %d: %v", key, err)
	}
	return body
}

// placement asks for so many keys, one at a time.
func (w *World) placement(keys int) (at []string) {
	for key := range keys {
		at = append(at, w.replicaOf(key, evenkeel.Options{}))
	}
	return at
}

func TestKeysSpreadEvenlyAndFewMove(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		hosts, ips := w.Fleet(5, http2, sayReplica)
		w.Answer(ips[:4]...)
		before := w.placement(400)
		for _, h := range hosts[:4] {
			Within(w, "keys of 400 at one replica", h.Requests.Load(), 75, 125)
			Within(w, "conns", h.Conns.Load(), 1, 1)
		}
		w.Answer(ips[4], ips[3], ips[2], ips[1])
		w.Steady(2 * time.Second)
		for key, at := range w.placement(400) {
			if at == ips[0] || at != before[key] && at != ips[4] && before[key] != ips[0] {
				w.Errorf("key %d moved from %s to %s", key, before[key], at)
			}
		}
	})
}

func TestAffinityHoldsFromTheFirstRequest(t *testing.T) {
	for name, c := range map[string]struct {
		set       func(*World)
		options   evenkeel.Options
		mostConns int // This is for HTTP/2, and zero is any number.
		onlyHTTP1 bool
	}{
		"by default":        {set: func(*World) {}, mostConns: 4},
		"with slow dials":   {set: func(w *World) { w.delayDials(always(400 * ms)) }},
		"in a full pool":    {set: func(w *World) { w.MaxConnsPerHost = 4 }},
		"with too few":      {set: func(w *World) { w.MaxConnsPerHost = 1 }, onlyHTTP1: true},
		"with no keepalive": {set: func(w *World) { w.DisableKeepAlives = true }},
		"with no balancing": {set: func(w *World) { w.DisableBalancing = true }},
		"for uploads":       {set: func(*World) {}, options: evenkeel.Options{Upload: evenkeel.UploadBulk}},
	} {
		t.Run(name, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				w.Fleet(4, http2, sayReplica)
				fresh := w.Clone()
				want := w.placement(20)
				w.Close()
				w.Transport = fresh
				c.set(w)
				for range 2 {
					var next atomic.Int64
					Together(60, func() {
						key := int(next.Add(1)) % len(want)
						if at := w.replicaOf(key, c.options); at != want[key] && (!http2 || !c.onlyHTTP1) {
							w.Errorf("key %d went to %s, want %s", key, at, want[key])
						}
					})
				}
				if http2 && c.mostConns > 0 {
					Within(w, "dials", int(w.Origin().Dials), 4, c.mostConns)
				}
			})
		})
	}
}

func TestKeyLeavesAFailingReplicaAndReturns(t *testing.T) {
	for _, fault := range []string{"refuses", "is silent", "answers 500"} {
		t.Run(fault, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				var broken atomic.Value
				hosts, ips := w.Fleet(3, http2, func(rw http.ResponseWriter, r *http.Request) {
					if broken.Load() == replicaIP(r) {
						rw.WriteHeader(http.StatusInternalServerError)
					}
					sayReplica(rw, r)
				})
				key := 0
				for w.replicaOf(key, evenkeel.Options{}) != ips[0] {
					key++
				}
				w.CloseIdleConnections()
				hosts[0].Refuse.Store(fault == "refuses")
				hosts[0].Silent.Store(fault == "is silent")
				if fault == "answers 500" {
					broken.Store(ips[0])
				}
				seen := map[string]int{}
				for range 50 {
					seen[w.replicaOf(key, evenkeel.Options{})]++
				}
				if seen[ips[0]] > 7 || max(seen[ips[1]], seen[ips[2]])+seen[ips[0]] != 50 {
					w.Errorf("the key went to %v", seen)
				}
				hosts[0].Refuse.Store(false)
				hosts[0].Silent.Store(false)
				broken.Store("")
				for start := time.Now(); w.replicaOf(key, evenkeel.Options{}) != ips[0]; time.Sleep(200 * ms) {
					if time.Since(start) > 15*time.Second {
						w.Fatal("the key did not return")
					}
				}
			})
		})
	}
}

func TestKeysDoNotMoveASerialCaller(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		_, ips := w.Fleet(3, http2, sayReplica)
		for key := range 10 {
			if _, at, _ := Fetch(w.Transport, w.getWith(evenkeel.Options{})); at != ips[0] {
				w.Errorf("a request without a key went to %q", at)
			}
			w.replicaOf(key, evenkeel.Options{})
		}
	})
}

// A conn that only finishes its last stream is none for a key to wait for.
func TestKeyGoesElsewhereIfItsAddressCanGetNoConn(t *testing.T) {
	InWorld(t, func(w *World) {
		w.MaxConnsPerHost = 1
		_, ips := w.Fleet(2, true, func(rw http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				<-w.Over
			}
			sayReplica(rw, r)
		})
		at := w.placement(20)
		hold := func(key int, last bool) {
			req := w.getWith(evenkeel.Options{Affinity: fmt.Sprint("user", key)})
			req.Close = last
			go Fetch(w.Transport, req) //nolint:errcheck // It is meant to hang.
			time.Sleep(time.Second)
		}
		first, second := slices.Index(at, ips[0]), slices.Index(at, ips[1])
		hold(first, false)
		hold(first, true)
		hold(second, false)
		if got := w.replicaOf(first, evenkeel.Options{}); got != ips[1] {
			w.Errorf("the key went to %q", got)
		}
	})
}

// Callers with keys and without share a pool that is too small for them.
func TestFullPoolStarvesNoKey(t *testing.T) {
	for _, limit := range []int{2, 8} {
		InBothProtocols(t, func(w *World, http2 bool) {
			w.MaxConnsPerHost = limit
			w.Fleet(4, http2, sayReplica)
			var callers sync.WaitGroup
			var served atomic.Int64
			start := time.Now()
			for key := range 40 {
				callers.Go(func() {
					for time.Since(start) < 5*time.Second {
						began := time.Now()
						if key%4 == 0 {
							w.Get(SecureURL)
						} else {
							w.replicaOf(key, evenkeel.Options{})
						}
						Within(w, "time", time.Since(began), 0, time.Second)
						served.Add(1)
					}
				})
			}
			callers.Wait()
			Within(w, "requests served", int(served.Load()), limit*225, 10000)
			if limit == 8 {
				Within(w, "dials", int64(w.DialCount()), 4, served.Load()/20)
			}
		})
	}
}
