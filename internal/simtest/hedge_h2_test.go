package simtest

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestHedgingCoversAShortBody(t *testing.T) {
	const usual, stall = 10 * time.Millisecond, time.Second
	InWorld(t, func(w *World) {
		w.Hedge = true
		var stalls atomic.Int64
		w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, _ *http.Request) {
			time.Sleep(usual)
			rw.Header().Set("Content-Length", "2")
			rw.(http.Flusher).Flush()
			if stalls.Add(-1) >= 0 {
				time.Sleep(stall)
			}
			_, _ = io.WriteString(rw, "ok")
		})
		for range 20 {
			w.Get(SecureURL)
		}

		stalls.Store(1)
		began := time.Now()
		w.Get(SecureURL)
		Within(w, "a reply whose first body stalls", time.Since(began), 2*usual, 3*usual)

		stalls.Store(2)
		began = time.Now()
		resp, err := w.RoundTrip(NewRequest(w.Context(), http.MethodGet, SecureURL, nil))
		if err != nil {
			w.Fatal(err)
		}
		defer resp.Body.Close()
		Within(w, "the head when both bodies stall", time.Since(began), usual, 4*usual)
		if body, err := io.ReadAll(resp.Body); string(body) != "ok" || err != nil {
			w.Errorf("the late body is %q, %v", body, err)
		}
	})
}
