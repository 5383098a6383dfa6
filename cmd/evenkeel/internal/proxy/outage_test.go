package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/memnet"
)

const threeReplicas = "addresses: [10.0.0.1, 10.0.0.2, 10.0.0.3], "

// A replica is one address of every upstream, in a synctest bubble.
type replica struct {
	status       atomic.Int32 // Unless it is zero, it is the answer to all but /well.
	hung, closed atomic.Bool
}

func (p *replica) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch status := p.status.Load(); {
	case p.hung.Load():
		<-r.Context().Done()
	case status != 0 && r.URL.Path != "/well":
		w.WriteHeader(int(status))
	default:
		time.Sleep(20 * time.Millisecond)
	}
}

// startFleet serves at 10.0.0.1 to 10.0.0.3, in memory.
func startFleet(t *testing.T, yaml string) (*rig, *[3]replica) {
	t.Helper()
	replicas, sockets := new([3]replica), [3]*memnet.Listener{}
	for i := range replicas {
		sockets[i] = memnet.Listen()
		server := &http.Server{Handler: &replicas[i]}
		go server.Serve(sockets[i]) //nolint:errcheck // It ends with Close.
		t.Cleanup(func() {
			server.Close()
			time.Sleep(time.Hour)
		})
	}
	r := startWith(t, yaml, memnet.Listen())
	for _, u := range r.plan.Load().upstreams {
		for _, transport := range u.Client.Transports {
			transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				i := addr[len("10.0.0.")] - '1'
				if replicas[i].closed.Load() {
					return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
				}
				return sockets[i].DialContext(ctx, network, addr)
			}
		}
	}
	return r, replicas
}

// load has callers each send so many requests, and counts the statuses.
func (r *rig) load(path string, callers, each int) map[int]int {
	var mu sync.Mutex
	var all sync.WaitGroup
	statuses := map[int]int{}
	for range callers {
		all.Go(func() {
			for range each {
				status := r.get(path).StatusCode
				mu.Lock()
				statuses[status]++
				mu.Unlock()
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	all.Wait()
	return statuses
}

func (r *rig) wantLines(pattern string, want int) {
	r.t.Helper()
	r.settle()
	if got := regexp.MustCompile(pattern).FindAllString(r.stderr.String(), -1); len(got) != want {
		r.t.Errorf("%d lines have %s, want %d", len(got), pattern, want)
	}
}

func TestBreakerStaysClosedWhileAReplicaServes(t *testing.T) {
	for _, bad := range []int{1, 2} {
		for _, callers := range []int{1, 25} {
			for _, hung := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					r, replicas := startFleet(t, simple("http://up.test", "breaker: {failures: 1}", threeReplicas+"timeout: 1s, breaker: {failures: 3}"))
					for i := range bad {
						replicas[i].status.Store(500)
						replicas[i].hung.Store(hung)
					}
					if got := r.load("/", callers, 250/callers); got[503] > 0 || got[200] < 250*(3-bad)/4 {
						t.Errorf("%d bad, %d callers, hung %t: got %v", bad, callers, hung, got)
					}
				})
			}
		}
	}
}

func TestBreakerOpensWhenEveryReplicaFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, replicas := startFleet(t, simple("http://up.test", "name: shop, breaker: {failures: 5}}, {upstream: up, path: /well", threeReplicas))
		for i := range replicas {
			replicas[i].status.Store(500)
		}
		// Another route's successes keep the pool from leaving any address.
		failures := 0
		for ; r.get("/").StatusCode == http.StatusInternalServerError && failures < 50; failures++ {
			r.load("/well", 1, 3)
		}
		if failures < 5 || failures > 7 {
			t.Errorf("it opened after %d failures", failures)
		}
		time.Sleep(10 * time.Second)
		if got := r.load("/", 1, 10); got[500] != 3 || got[503] != 7 {
			t.Errorf("after a cooldown: %v", got)
		}
		replicas[2].status.Store(0)
		time.Sleep(10 * time.Second)
		if got := r.load("/", 1, 10); got[503] > 0 {
			t.Errorf("with one replica back: %v", got)
		}
		r.wantLines(`"breaker opened" route=shop upstream=up address=10\.0\.0\.\d:80 reason="status 500"`, 1)
		r.wantLines(`"breaker closed" route=shop upstream=up address=10\.0\.0\.3:80`, 1)
	})
}

func TestEachChangeOfAnAddressIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, replicas := startFleet(t, simple("http://up.test", "", threeReplicas))
		replicas[0].status.Store(500)
		replicas[1].closed.Store(true)
		r.load("/", 10, 300)
		r.wantLines(`"address ejected" upstream=up address=10.0.0.2:80 reason=.*refused`, 1)
		replicas[1].closed.Store(false)
		r.load("/", 10, 500)
		r.wantLines(`"address ejected" upstream=up address=10.0.0.1:80`, 1)
		replicas[0].status.Store(0)
		r.load("/", 10, 1200)
		r.wantLines(`"address is healthy" upstream=up address=10.0.0.[12]:80`, 2)
		r.wantLines(`upstream=up`, 4)
	})
}

func TestSuppressedLinesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, replicas := startFleet(t, simple("http://up.test", "", "addresses: 10.0.0.1"))
		replicas[0].closed.Store(true)
		r.load("/", 1, 700)
		for range 25 {
			r.raw("GET / HTTP/1.1\nBad Name: a\n\n")
		}
		r.stop()
		log := r.stderr.String()
		for _, c := range []struct {
			shown, like string
			want        int
		}{
			{`msg="request failed" route=up upstream=up address=10.0.0.1:80 reason=connect_failed`, `"request failed" route=up upstream=up reason=connect_failed`, 700},
			{"refused a request", `"errors with callers`, 25},
		} {
			shown := strings.Count(log, c.shown)
			all := shown
			for _, m := range regexp.MustCompile(`"lines were suppressed" count=(\d+) like=`+c.like).FindAllStringSubmatch(log, -1) {
				all += must(strconv.Atoi(m[1]))
			}
			if all != c.want || shown > c.want/2 {
				t.Errorf("%s: %d shown and %d in all, want %d in all", c.shown, shown, all, c.want)
			}
		}
		r.wantLines(`"origin is unreachable" upstream=up address=10.0.0.1:80`, 1)
	})
}

func TestTLSFailureNamesItsAddress(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(says(""))
	server.Config.ErrorLog = discardLog
	server.StartTLS()
	defer server.Close()
	addr := server.Listener.Addr().String()
	for _, yaml := range []string{simple(server.URL, "", ""), simple("https://up.test", "", "addresses: '"+addr+"'")} {
		r := start(t, yaml)
		r.get("/").want(t, 502, "tls_failed")
		r.wantLines("address="+addr+" reason=tls_failed", 1)
	}
}

func TestCertificateThatIsNotValidDisplacesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now, day := time.Now(), 24*time.Hour
		valid, other := newIdentity(t), newIdentity(t)
		configFor := func(id identity) string {
			return fmt.Sprintf("listeners: [{address: 0, tls: [{cert: %q, key: %q}], routes: [{upstream: up}]}]\nupstreams: {up: {url: up.test, tls: {ca: %q}}}", id.cert, id.key, other.cert)
		}
		r := startInMemory(t, configFor(valid), says(""))
		serves := func(when string, id identity) {
			t.Helper()
			time.Sleep(3 * certificateInterval)
			conn := tls.Client(must(r.connect()), &tls.Config{InsecureSkipVerify: true})
			defer conn.Close()
			if err := conn.Handshake(); err != nil || !conn.ConnectionState().PeerCertificates[0].Equal(id.pair.Leaf) {
				t.Errorf("%s: another certificate is served (%v)", when, err)
			}
		}
		expired := writeIdentityFor(t, t.TempDir(), now.Add(-2*day), now.Add(-day))
		if err := r.Reload(func() (*config.Config, error) { return parse("%s", configFor(expired)) }); !strings.Contains(fmt.Sprint(err), "expired on 1999-12-31") {
			t.Errorf("a reload to an expired file: %v", err)
		}
		writeIdentityFor(t, filepath.Dir(valid.cert), now.Add(-2*day), now.Add(-day))
		writeIdentityFor(t, filepath.Dir(other.cert), now, now.Add(day))
		serves("an expired one was written", valid)
		r.wantLines("keeping the last good certificates.*expired on", 1)
		if end := r.plan.Load().certificates.Expiry()[other.cert]; !end.Equal(now.Add(day)) {
			t.Errorf("the bad file held up another's renewal: it ends at %v", end)
		}

		early := writeIdentityFor(t, filepath.Dir(valid.cert), now.Add(time.Minute), now.Add(time.Hour))
		serves("one was written early", valid)
		time.Sleep(time.Minute)
		serves("its time has come", early)
		time.Sleep(time.Hour)
		r.wantLines("a certificate in use is not valid.*expired on", 1)
		r.mustReload(configFor(valid)) // What is in force holds up no other change.
	})
}
