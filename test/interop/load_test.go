// Package interop runs the transport against real servers, on loopback and on a
// link that loses packets.
package interop

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// lossyLink is that of the lab's loss scenario.
var lossyLink = link.Config{Delay: 10 * time.Millisecond, Loss: 0.03, Congestion: "cubic"}

// onBothPaths runs a test on loopback, and on lossyLink.
func onBothPaths(t *testing.T, test func(t *testing.T, site peer.Site, lossy bool)) {
	t.Run("loopback", func(t *testing.T) { test(t, peer.Loopback, false) })
	t.Run("lossy", func(t *testing.T) { test(t, peer.Across(t, lossyLink), true) })
}

// newTransport returns the zero value, with trust for cert and a way to site.
func newTransport(t testing.TB, site peer.Site, cert *peer.Cert) *evenkeel.Transport {
	transport := &evenkeel.Transport{TLSClientConfig: cert.Trust(), DialContext: site.Dial, Proxy: http.ProxyURL(nil)}
	t.Cleanup(func() { transport.Close() })
	return transport
}

// load calls request from 32 workers with ids from 1 up, at least least times
// and then until the transport's one origin has reached the state that the test
// is about. Any error fails the test. It returns that origin's statistics.
func load(t *testing.T, transport *evenkeel.Transport, least int64, reached func(evenkeel.OriginStats) bool,
	request func(ctx context.Context, id int64) error,
) evenkeel.OriginStats {
	t.Helper()
	const workers, most, hangTimeout = 32, 50_000, time.Minute
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	stats := func() (s evenkeel.OriginStats) {
		if origins := transport.Stats().Origins; len(origins) > 0 {
			s = origins[0]
		}
		return s
	}
	var ids, failures atomic.Int64
	var met atomic.Bool // The state may pass again while the last requests end.
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for failures.Load() == 0 && !met.Load() {
				id := ids.Add(1)
				if id > most {
					return
				}
				if id > least && reached(stats()) {
					met.Store(true)
					return
				}
				var record evenkeel.Record
				if err := request(evenkeel.WithRecord(ctx, &record), id); err != nil && failures.Add(1) <= 3 {
					t.Errorf("request %d: %v\n%+v", id, err, record.Summary())
				}
			}
		})
	}
	wg.Wait()
	s := stats()
	t.Logf("%d requests, %d lost, %d dials, %d retries, %d nudges, closes %v", s.Requests, failures.Load(), s.Dials, s.Retries, s.Nudges, s.Closes)
	if !t.Failed() && !met.Load() {
		t.Errorf("the limit was never met, or the loss never noticed: %+v", s)
	}
	return s
}
