package simtest

import (
	"maps"
	"net/http"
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
