package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// Callers hang up long before the upstream's timeout, one after another.
func TestHungAddressIsLeftWhenCallersHangUp(t *testing.T) {
	const requests = 30
	var hung atomic.Pointer[int] // The address that gets the first request hangs from then on.
	var hangUp atomic.Pointer[context.CancelFunc]
	ended := make(chan struct{}, requests)
	var addrs []string
	for i := range 3 {
		addrs = append(addrs, backend(t, func(_ http.ResponseWriter, r *http.Request) {
			if hung.CompareAndSwap(nil, &i); *hung.Load() == i {
				(*hangUp.Load())()
				<-r.Context().Done()
				ended <- struct{}{}
			}
		}).Listener.Addr().String())
	}
	r := start(t, simple("http://svc.test", "", fmt.Sprintf("addresses: [%s]", strings.Join(addrs, ", "))))
	failed := 0
	for range requests {
		ctx, cancel := context.WithCancel(t.Context())
		hangUp.Store(&cancel)
		if res, err := http.DefaultClient.Do(r.request("GET", "/", nil).WithContext(ctx)); err != nil {
			failed++
			<-ended
		} else {
			res.Body.Close()
		}
		cancel()
	}
	if failed > requests/3 {
		t.Errorf("%d of %d requests went to the one hung address of three", failed, requests)
	}
}

func TestStrangersAreSpreadAndOneCallerStays(t *testing.T) {
	var addrs []string
	for i := range 3 {
		addrs = append(addrs, backend(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Replica", fmt.Sprint(i))
		}).Listener.Addr().String())
	}
	r := start(t, simple("http://svc.test", "", fmt.Sprintf("addresses: [%s]", strings.Join(addrs, ", "))))
	replicaFor := func(callers *http.Transport) string {
		res, err := callers.RoundTrip(r.request("GET", "/", nil))
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		return res.Header.Get("Replica")
	}
	seen, strangers := map[string]bool{}, &http.Transport{DisableKeepAlives: true}
	for i := 0; len(seen) < len(addrs); i++ {
		if i == 5000 {
			t.Fatalf("strangers reached only %v", seen)
		}
		seen[replicaFor(strangers)] = true
	}
	one := new(http.Transport)
	defer one.CloseIdleConnections()
	first := replicaFor(one)
	for range 50 {
		if got := replicaFor(one); got != first {
			t.Fatalf("one caller was moved from replica %s to %s", first, got)
		}
	}
}
