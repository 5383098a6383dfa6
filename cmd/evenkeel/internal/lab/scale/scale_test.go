package scale

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

func planFor(t *testing.T, handler http.HandlerFunc) Plan {
	srv := httptest.NewServer(handler)
	t.Cleanup(srv.Close)
	return Plan{
		Client: load.Evenkeel, Server: netip.MustParseAddrPort(srv.Listener.Addr().String()),
		Origins: 25, Callers: 4, Duration: time.Millisecond,
	}
}

func TestEveryOriginIsCalledAndKeepsAConn(t *testing.T) {
	var mu sync.Mutex
	hosts := map[string]bool{}
	plan := planFor(t, func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		hosts[r.Host] = true
	})
	o, err := Run(t.Context(), child.Place{}, plan)
	if err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if conns := o.Idle.Descriptors - o.Before.Descriptors; len(hosts) != plan.Origins || o.Before.Descriptors > 0 && conns < plan.Origins {
		t.Errorf("%d origins were called, on %d conns", len(hosts), conns)
	}
}

func TestAFailedRequestFailsTheRun(t *testing.T) {
	if _, err := Run(t.Context(), child.Place{}, planFor(t, http.NotFound)); err == nil || !strings.Contains(err.Error(), "404") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyARequestsMutexesAreCounted(t *testing.T) {
	for stack, want := range map[string]string{
		"sync.(*Mutex).Unlock a/pool.(*Origin).unlock a/scale.(*caller).fetch sync.(*WaitGroup).Go.func1": "pool.(*Origin).unlock",
		"sync.(*Mutex).Unlock net/http.put net/http.(*persistConn).readLoop":                              "http.put",
		"sync.(*Mutex).Unlock a/pool.(*Origin).unlock a/pool.(*Origin).woken":                             "",
		"runtime.unlock runtime.mallocgc a/scale.(*caller).fetch":                                         "",
	} {
		if got := holderOf(strings.Fields(stack)); got != want {
			t.Errorf("%s: %q, want %q", stack, got, want)
		}
	}
}
