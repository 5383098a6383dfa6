package simtest

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
)

func TestStatsSeeAnOutage(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Serve("10.0.0.1", http2, failFirst(3, func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(40 * ms)
			refuse(500)(rw, r)
		}))
		if w.Try("GET", SecureURL, 30*ms) == nil {
			w.Error("no timeout")
		}
		time.Sleep(time.Second)
		for range 3 {
			w.Get(SecureURL)
		}
		o := w.Origin()
		if !maps.Equal(o.Replies, map[string]uint64{"2xx": 1, "5xx": 2}) || !maps.Equal(o.Failures, map[evenkeel.Cause]uint64{"timeout": 1}) {
			w.Errorf("replies %v, failures %v", o.Replies, o.Failures)
		}
		Within(w, "timed replies", o.TimeToHead.Count, 3, 3)
		Within(w, "their time", o.TimeToHead.Sum, 80*ms, 80*ms)
		for _, b := range o.TimeToHead.Buckets {
			want := uint64(1)
			if b.UpTo >= 40*ms {
				want = 3
			}
			Within(w, "replies within "+b.UpTo.String(), b.Count, want, want)
		}
		for _, want := range []float64{0.75, 0.75, 0} {
			if got := w.Origin().Addresses[0].ErrorRate; got != want {
				w.Errorf("error rate %v, want %v", got, want)
			}
			time.Sleep(15 * time.Second)
		}
	})
}

func TestPreferredZoneIsLeftWhileItAnswers500(t *testing.T) {
	for _, size := range []int{1, 2, 3} {
		InBothProtocols(t, func(w *World, http2 bool) {
			w.PreferAddr = func(addr netip.AddrPort) bool { return addr.Addr().String() != "10.0.0.9" }
			var broken atomic.Bool
			_, near := w.Fleet(size, http2, func(rw http.ResponseWriter, _ *http.Request) {
				time.Sleep(15 * ms)
				if broken.Load() {
					rw.WriteHeader(http.StatusInternalServerError)
				}
			})
			far := w.Serve("10.0.0.9", http2, After(15*ms))
			w.Answer(append(near, "10.0.0.9")...)
			Within(w, "requests elsewhere", w.Steady(3*time.Second, far)[0], 0, 0)
			broken.Store(true)
			w.Steady(time.Second)
			Within(w, "requests elsewhere while it fails", w.Steady(5*time.Second, far)[0], 475, 500)
			broken.Store(false)
			w.Steady(12 * time.Second)
			Within(w, "requests elsewhere afterwards", w.Steady(3*time.Second, far)[0], 0, 0)
		})
	}
}

func TestStatsSayWhatIsWrongWithAnAddress(t *testing.T) {
	hang := After(2 * time.Minute)
	for want, c := range map[string]struct {
		handler http.HandlerFunc
		peers   int
	}{
		"":                          {After(15 * ms), 2},
		"answered none of its last": {hang, 0},
		"it has answered no":        {hang, 2},
		"fail more than its peers":  {refuse(500), 2},
		"connecting fails":          {nil, 0},
	} {
		InBothProtocols(t, func(w *World, http2 bool) {
			_, peers := w.Fleet(c.peers, http2, After(15*ms))
			if c.handler != nil {
				w.Serve("10.0.0.9", http2, c.handler)
			}
			w.Answer(append([]string{"10.0.0.9"}, peers...)...)
			var load sync.WaitGroup
			defer load.Wait()
			load.Go(func() { w.Load(100, 6*time.Second, time.Minute) })
			time.Sleep(5500 * ms)
			seen := w.Origin().Addresses
			for i, a := range seen {
				if (a.Trouble != "") != (i == 0 && want != "") || i == 0 && !strings.Contains(a.Trouble, want) {
					w.Errorf("%s: %q, want %q of the first alone", a.Addr, a.Trouble, want)
				}
			}
			Within(w, "addresses", len(seen), c.peers+1, c.peers+1)
		})
	}
}

func TestStatsSayWhileALookupFails(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", false, SayOK)
		w.ResolveWith(func(context.Context) ([]netip.Addr, error) { return nil, errors.New("no such host") })
		if w.Try("GET", SecureURL, time.Second) == nil || !strings.Contains(Decision(w.Origin(), "lookup").Reason, "no such host") {
			w.Errorf("got %v", w.Origin().Decisions)
		}
		w.Answer("10.0.0.1")
		w.Get(SecureURL)
		if d := Decision(w.Origin(), "lookup"); d.Choice != "" {
			w.Errorf("still %v", d)
		}
	})
}
