package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func TestEachFailureHasItsReason(t *testing.T) {
	t.Parallel()
	secured := httptest.NewUnstartedServer(says("ok"))
	secured.Config.ErrorLog = discardLog
	secured.StartTLS()
	defer secured.Close()
	rude := func(text string) string {
		return backend(t, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, text)
			conn.Close()
		}).URL
	}
	for url, reason := range map[string]string{
		"http://" + deadAddr(t): "connect_failed",
		secured.URL:             "tls_failed",
		strings.Replace(rude(""), "http", "https", 1): "tls_failed",
		rude(""):                        "upstream_closed",
		rude("SSH-2.0-OpenSSH\r\n\r\n"): "bad_reply",
	} {
		r := start(t, simple(url, "", ""))
		if res := r.get("/?token=secret").want(t, 502, reason); strings.Contains(res.body, "127.0.0.1") {
			t.Errorf("the caller was told %q", res.body)
		}
		if log := r.stderr.String(); !strings.Contains(log, "reason="+reason) || strings.Contains(log, "secret") {
			t.Errorf("the operator was told %q", log)
		}
	}
	start(t, simple(secured.URL, "", "tls: {insecure: true}")).get("/").want(t, 200, "")
}

func TestTimeouts(t *testing.T) {
	for _, c := range []struct {
		route, upstream string
		status          int
		after           time.Duration
	}{
		{"", "", 504, time.Minute},
		{"", "timeout: 2s", 504, 2 * time.Second},
		{"timeout: 1s, retries: 5", "timeout: 2s", 504, time.Second},
		{"timeout: none", "timeout: 2s", 200, 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", c.route, c.upstream), func(http.ResponseWriter, *http.Request) { time.Sleep(5 * time.Minute) })
			began := time.Now()
			if res := r.get("/"); res.StatusCode != c.status || time.Since(began) != c.after {
				t.Errorf("%+v: got %d after %v", c, res.StatusCode, time.Since(began))
			}
		})
	}
}

func TestConnectTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("https://up.test", "", "connect_timeout: 1s"), says(""))
		r.plan.Load().upstreams["up"].Client.Transports[""].DialContext = silentDialer
		r.get("/").want(t, 504, "connect_timeout")
	})
}

func TestTimeoutSparesTheBodyButBodyIdleTimeoutDoesNot(t *testing.T) {
	for key, whole := range map[string]bool{"timeout: 1s": true, "body_idle_timeout: 1s": false} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", key), func(w http.ResponseWriter, _ *http.Request) {
				w.(http.Flusher).Flush()
				time.Sleep(5 * time.Minute)
			})
			res := must(r.h1.Get(r.url))
			defer res.Body.Close()
			if _, err := io.ReadAll(res.Body); (err == nil) != whole {
				t.Errorf("%s: got %v", key, err)
			}
		})
	}
}

func TestRetries(t *testing.T) {
	for name, c := range map[string]struct {
		method, path string
		size         int
		header       []string
		calls        int32
	}{
		"GET":               {"GET", "/", 0, nil, 3},
		"PUT":               {"PUT", "/", maxBuffered, nil, 3},
		"PUT, too large":    {"PUT", "/", maxBuffered + 1, nil, 1},
		"POST":              {"POST", "/", 10, nil, 1},
		"POST, then closed": {"POST", "/die", 10, nil, 1},
		"POST with a key":   {"POST", "/", 10, []string{"Idempotency-Key", "k"}, 3},
		"Retry-After":       {"GET", "/later", 0, nil, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			r := startInMemory(t, simple("http://up.test", "", "retries: 2"), func(w http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				if n, _ := io.Copy(io.Discard, r.Body); int(n) != c.size {
					t.Errorf("%s: got %d bytes", name, n)
				}
				switch r.URL.Path {
				case "/later":
					w.Header().Set("Retry-After", "1")
				case "/die":
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(http.StatusBadGateway)
			})
			for _, client := range []*http.Client{r.h1, r.h2} {
				res := r.do(client, r.request(c.method, c.path, strings.NewReader(strings.Repeat("a", c.size)), c.header...))
				if n := calls.Swap(0); n != c.calls || res.StatusCode != http.StatusBadGateway {
					t.Errorf("%s: got %d after %d calls, want %d", name, res.StatusCode, n, c.calls)
				}
			}
		})
	}
}

func TestUnsentPOSTIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "retries: 10", ""), consuming)
		transport := r.plan.Load().upstreams["up"].Client.Transports[""]
		transport.DialContext = refusingUntil(time.Now().Add(20*time.Millisecond), transport.DialContext)
		if res := r.do(r.h1, r.request("POST", "/", strings.NewReader(strings.Repeat("a", 100_000)))).want(t, 200, ""); res.body != "100000" {
			t.Errorf("got %s", res.body)
		}
	})
}

func TestRetriesKeepToTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		r := startInMemory(t, simple("http://up.test", "retries: 10", ""), func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		for range 200 {
			r.get("/").want(t, 503, "")
		}
		if n := calls.Load(); n < 240 || n > 250 {
			t.Errorf("200 requests made %d calls", n)
		}
	})
}

func TestBreakerAndRateLimitAtBothLevels(t *testing.T) {
	at := map[string]func(string) string{
		"route":    func(key string) string { return simple("http://up.test", key, "") },
		"upstream": func(key string) string { return simple("http://up.test", "", key) },
	}
	for level, configure := range at {
		t.Run(level, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				yaml := configure("breaker: {failures: 3, cooldown: 5s}, rate_limit: {per_second: 0.1, burst: 100}")
				r := startInMemory(t, yaml, func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/fail" {
						w.WriteHeader(http.StatusInternalServerError)
					}
				})
				for range 3 {
					r.get("/fail").want(t, 500, "")
				}
				r.mustReload(yaml)
				if wait := r.get("/").want(t, 503, "breaker_open").Header.Get("Retry-After"); wait != "5" {
					t.Errorf("got Retry-After %q", wait)
				}
				time.Sleep(5 * time.Second)
				served := 0
				for r.get("/").StatusCode == http.StatusOK {
					served++
				}
				r.mustReload(yaml)
				if wait := r.get("/").want(t, 429, "rate_limited").Header.Get("Retry-After"); wait != "5" || served < 96 || served > 97 {
					t.Errorf("got Retry-After %q after %d", wait, served)
				}
			})
		})
	}
}

func TestHangingUpstreamCannotHurtAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, `
listeners: [{address: 0, routes: [{path: /bad, upstream: bad}, {upstream: good}]}]
upstreams: {bad: {url: "http://up.test", max_pending: 5}, good: {url: "http://up.test", max_pending: 5}}`,
			func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/bad" {
					<-r.Context().Done()
				}
			})
		var stuck sync.WaitGroup
		for range 5 {
			stuck.Go(func() { r.get("/bad").want(t, 504, "upstream_timeout") })
		}
		time.Sleep(10 * time.Second)
		began := time.Now()
		r.get("/bad").want(t, 503, "too_many_pending")
		r.get("/").want(t, 200, "")
		if time.Since(began) > 0 {
			t.Errorf("waited %v", time.Since(began))
		}
		stuck.Wait()
		r.get("/bad").want(t, 504, "upstream_timeout")
	})
}

func TestAdmissionRefusalHasAReasonAndKeepsTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		yaml := `
listeners: [{address: 0, routes: [{upstream: up}, {path: /healthz, upstream: up, admission: false}]}]
upstreams: {up: {url: "http://up.test"}}`
		r := startInMemory(t, yaml, says("ok"))
		r.admission = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "busy", http.StatusServiceUnavailable)
		})
		if err := r.Reload(func() (*config.Config, error) { return config.Parse("test.yaml", []byte(yaml)) }); err != nil {
			t.Fatal(err)
		}
		w := r.dial("POST / HTTP/1.1\nHost: a\nContent-Length: 2\n\nab")
		if res := w.reply().want(t, 503, "overloaded"); res.Header.Get("Retry-After") != "1" {
			t.Errorf("got %v", res.Header)
		}
		time.Sleep(time.Minute)
		w.send("GET /healthz HTTP/1.1\nHost: a\n\n")
		w.reply().want(t, 200, "")
	})
}

func TestResetStreamIsAHangUp(t *testing.T) {
	t.Parallel()
	url := backend(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
	start(t, simple(url, "", "protocol: http2")).get("/").want(t, 502, "upstream_closed")
}
