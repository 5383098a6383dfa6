package proxy

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// gateway is a config with more keys for its listener, these routes, and an upstream named up.
func gateway(url, listener string, routes ...string) string {
	return fmt.Sprintf("listeners: [{address: 0, routes: [{%s}], %s}]\nupstreams: {up: {url: %q}}\n", strings.Join(routes, "}, {"), listener, url)
}

func wantHeaders(t *testing.T, h http.Header, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := strings.Join(h.Values(pairs[i]), "|"); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

func TestRedirect(t *testing.T) {
	t.Parallel()
	r := start(t, gateway("http://unused.invalid", "",
		"path: /old, redirect: {to: 'https://example.com/new', status: 308}",
		"path: /tls, redirect: 'https://{host}:8443{uri}'",
		"path: '/u/{id}', redirect: '/users?id={id}#top'",
		"path: /login, redirect: '/sso?next={uri}'",
		"path_regex: '^/go(?P<rest>.*)', redirect: '/{rest}'"))
	for target, want := range map[string]string{
		"/old/x?a=%20":   "308 https://example.com/new?a=%20",
		"/tls/x?a":       "302 https://site.test:8443/tls/x?a",
		"/u/7&admin=1?b": "302 /users?id=7%26admin%3D1&b#top",
		"/login?a=%20&b": "302 /sso?next=/login?a%3D%2520%26b",
		"/go/other.test": "302 /other.test",
		`/go\other.test`: "302 /%5Cother.test",
		"/go%0D%0AX:y":   "302 /%0D%0AX:y",
	} {
		res := r.raw("GET " + target + " HTTP/1.1\nHost: Site.test:80\n\n")
		if got := fmt.Sprint(res.StatusCode, " ", res.Header.Get("Location")); got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
}

func TestRespond(t *testing.T) {
	t.Parallel()
	auth := backend(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "who?", http.StatusUnauthorized) })
	r := start(t, "admin: 'localhost:0'\naccess_log: stdout\n"+gateway("http://unused.invalid", "",
		`path: /ping, respond: {body: '{"a": 1}'}, response_headers: {set: {Content-Type: application/json}}`,
		"path: /empty, respond: {status: 204}",
		"path: /hidden, respond: {status: 404}",
		"respond: {body: private}, auth: {url: '"+auth.URL+"'}"))
	for _, c := range []*http.Client{r.h1, r.h2} {
		for method, body := range map[string]string{"GET": `{"a": 1}`, "POST": `{"a": 1}`, "HEAD": ""} {
			res := r.do(c, r.request(method, "/ping", nil)).want(t, 200, "")
			if wantHeaders(t, res.Header, "Content-Type", "application/json", "Content-Length", "8"); res.body != body {
				t.Errorf("%s: got %q", method, res.body)
			}
		}
		r.do(c, r.request("PUT", "/empty", strings.NewReader("unwanted"))).want(t, 204, "")
		r.do(c, r.request("GET", "/", nil)).want(t, 401, "")
		r.do(c, r.request("GET", "/HIDDEN", nil)).want(t, 400, "ambiguous_path")
	}
	for _, page := range []string{"/metrics", "/debug"} {
		r.read(r.h1.Get("http://"+r.admin.Addr().String()+page)).want(t, 200, "")
	}
}

func TestSplit(t *testing.T) {
	t.Parallel()
	url := backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path, r.Header.Get("X-User")) }).URL
	r := start(t, fmt.Sprintf(`
listeners: [{address: 0, routes: [{split: {idle: 0, a: 3, b: 1}, auth: {url: %[1]q, headers: X-User}, rate_limit: {per_second: 0.001, burst: 400}}]}]
upstreams: {a: {url: %[1]s/a}, b: {url: %[1]s/b}, idle: {url: %[1]s/idle}}`, url))
	counts := map[string]int{}
	for range 400 {
		counts[r.get("/x", "X-User", "forged").want(t, 200, "").body]++
	}
	if b := counts["/b/x"]; b < 40 || b > 160 || b+counts["/a/x"] != 400 { // That is seven standard deviations.
		t.Errorf("got %v", counts)
	}
	r.get("/x").want(t, 429, "rate_limited")
}

func TestMaxBody(t *testing.T) {
	t.Parallel()
	url := backend(t, func(w http.ResponseWriter, r *http.Request) {
		if n, err := io.Copy(io.Discard, r.Body); n > 100<<10 {
			t.Errorf("the upstream got %d bytes", n)
		} else if err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}).URL
	for _, out := range []string{"http1", "http2"} {
		r := start(t, simple(url, "max_body: 100KiB, retries: 1, breaker: {failures: 1}", "protocol: "+out))
		for _, c := range []*http.Client{r.h1, r.h2} {
			for _, declared := range []bool{true, false} {
				put := func(size int) reply {
					var body io.Reader = strings.NewReader(strings.Repeat("x", size))
					if !declared {
						body = io.MultiReader(body)
					}
					return r.do(c, r.request("PUT", "/", body))
				}
				put(100<<10+1).want(t, 413, "large_body")
				put(100<<10).want(t, 200, "")
			}
		}
	}
}

func TestRequestHeaders(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	auth := backend(t, func(w http.ResponseWriter, r *http.Request) {
		wantHeaders(t, r.Header, "Cookie", "a=b", "Authorization", "the caller's", "X-Who", "", "X_Who", "")
		w.Header().Set("X-User", "ann")
	})
	r := start(t, gateway(url, "request_headers: {set: {X-Tier: basic, X-User: nobody, X-Id: '{request_id}'}}, response_headers: {set: {X-Id: '{request_id}'}}",
		`upstream: up, auth: {url: '`+auth.URL+`', headers: X-User}, request_headers: {remove: [Cookie, User-Agent], set: {
  X-Tier: gold, Authorization: ours, X-Who: '{caller}', X-All: '{scheme}://{host}{uri} {"from": "{client_ip}"}'}}`))
	res := r.raw("POST /{host}?%0D%0A HTTP/1.1\nHost: a.test:80\nConnection: X-Tier, X-Id\nX-Tier: a\nX_Tier: b\nX-Who: admin\nX_Who: admin\nCookie: a=b\nUser-Agent: u\n"+
		"Authorization: the caller's\nX-Forwarded-For: 192.0.2.1\nTransfer-Encoding: chunked\nTrailer: X-Tier, X-Sum\n\n0\nX-Tier: c\nX-Sum: 1\n\n").want(t, 200, "")
	got := <-seen
	wantHeaders(t, got.Header, "X-Tier", "gold", "X_Tier", "", "X-Who", "", "Cookie", "", "User-Agent", "", "Authorization", "ours", "X-User", "ann",
		"X-All", `http://a.test/{host}?%0D%0A {"from": "127.0.0.1"}`, "X-Id", res.Header.Get("X-Id"))
	wantHeaders(t, got.Trailer, "X-Tier", "", "X-Sum", "1")
	next := r.get("/", "Cookie", "a=b", "Authorization", "the caller's")
	if id := res.Header.Get("X-Id"); len(id) != 32 || id == next.Header.Get("X-Id") {
		t.Errorf("the ids are %q and %q", id, next.Header.Get("X-Id"))
	}
}

func TestResponseHeadersCoverEveryReply(t *testing.T) {
	t.Parallel()
	url := backend(t, func(w http.ResponseWriter, r *http.Request) {
		sent := map[string]string{"Server": "secret", "X-Frame-Options": "ALLOW"}
		for name, value := range sent {
			w.Header().Set(name, value)
		}
		if r.Header.Get("Upgrade") != "" {
			w.Header()["Connection"], w.Header()["Upgrade"] = valueUpgrade, r.Header["Upgrade"]
			w.WriteHeader(http.StatusSwitchingProtocols)
		}
	}).URL
	r := start(t, gateway(url, "response_headers: {set: {X-Frame-Options: DENY, X-Uri: '{uri}'}, remove: Server}",
		"path: /a, upstream: up, max_body: 1, response_headers: {set: {X-Route: a}}"))
	for head, status := range map[string]int{
		"GET /a HTTP/1.1\n": 200, "GET /a HTTP/1.1\nConnection: upgrade\nUpgrade: websocket\n": 101, "PUT /a HTTP/1.1\nContent-Length: 99999\n": 413,
		"GET /b HTTP/1.1\n": 404, "GET /b\rX-Route:a HTTP/1.1\n": 400,
	} {
		res := must(http.ReadResponse(r.dial(head+"Host: a\n\n").in, nil))
		wantHeaders(t, res.Header, "X-Frame-Options", "DENY", "Server", "")
		if res.StatusCode != status || (res.Header.Get("X-Route") == "a") != strings.Contains(head, " /a ") || strings.Contains(res.Header.Get("X-Uri"), "\r") {
			t.Errorf("%q: got %d, %v", head, res.StatusCode, res.Header)
		}
	}
}

func TestClientIsTheRightmostUntrustedAddress(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, gateway(url, "trusted_peers: [127.0.0.1, 10.0.0.0/8]", "upstream: up, request_headers: {set: {X-Forwarded-For: '{client_ip}', X-Real-Ip: '{client_ip}'}}"))
	for hops, want := range map[string]string{
		"192.0.2.9, 192.0.2.1, 10.0.0.1": "192.0.2.1", "[2001:db8::1]:443": "2001:db8::1", "::ffff:192.0.2.1": "192.0.2.1",
		"192.0.2.9, unknown": "127.0.0.1", "10.0.0.1": "127.0.0.1", "": "127.0.0.1",
	} {
		r.get("/", "X-Forwarded-For", "192.0.2.8", "X-Forwarded-For", "junk", "X-Forwarded-For", hops)
		wantHeaders(t, (<-seen).Header, "X-Forwarded-For", want, "X-Real-Ip", want)
	}
}

func TestOnlyATrustedPeerIsRoutedByForwardedHeaders(t *testing.T) {
	t.Parallel()
	for listener, want := range map[string]int{"": 404, "trusted_peers: 127.0.0.1": 200} {
		r := start(t, gateway("http://unused.invalid", listener, "match_headers: {X-Forwarded-Proto: https}, methods: GET, respond: {}"))
		if got := r.get("/", "X-Forwarded-Proto", "https").StatusCode; got != want {
			t.Errorf("%q: got %d", listener, got)
		}
	}
}

func TestRateLimitPerClient(t *testing.T) {
	t.Parallel()
	url := backend(t, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("X-User", r.Header.Get("Token")) }).URL
	limit := func(per string) string { return "rate_limit: {per_second: 0.001, per: " + per + "}" }
	// Each request has the values in turn, and the third repeats the first.
	for _, c := range []struct {
		yaml, header string
		second       int
	}{
		{gateway(url, "trusted_peers: 127.0.0.1", "upstream: up, "+limit("client")), "X-Forwarded-For", 200},
		{gateway(url, "", "upstream: up, "+limit("client")), "X-Forwarded-For", 429},
		{gateway(url, "", "upstream: up, "+limit("X-Real-Ip")), "X-Real-Ip", 429},
		{gateway(url, "", "upstream: up, "+limit("{header: key}")), "Key", 200},
		{gateway(url, "request_headers: {set: {X-Ip: '{client_ip}'}}", "upstream: up, "+limit("X-Ip")), "X-Ip", 429},
		{simple(url, "", limit("x-api-key")), "X-Api-Key", 200},
		{simple(url, "auth: {url: '"+url+"', headers: X-User}, "+limit("X-User"), ""), "X-User", 429},
		{simple(url, "auth: {url: '"+url+"', headers: X-User}, "+limit("X-User"), ""), "Token", 200},
	} {
		r := start(t, c.yaml)
		for i, want := range []int{200, c.second, 429} {
			if got := r.get("/", c.header, fmt.Sprint("192.0.2.", i%2)).StatusCode; got != want {
				t.Errorf("%s%s, request %d: got %d", c.yaml, c.header, i, got)
			}
			r.mustReload(c.yaml)
		}
	}
}

func TestAccessLogHasChosenHeaders(t *testing.T) {
	t.Parallel()
	url, _ := recorder(t)
	r := start(t, "access_log: stdout\naccess_log_headers: [user-agent, X-Id, X-User, X-Real-Ip]\n"+gateway(url, "",
		"path: /a, upstream: up, auth: {url: '"+url+"', headers: X-User}, request_headers: {set: {X-Id: '{request_id}'}}"))
	const agent = `"}, {"status": 1`
	for _, path := range []string{"/a", "/b"} {
		r.get(path, "User-Agent", agent, "X-User", "forged", "X-Real-Ip", "forged", "Cookie", "forged")
	}
	r.stop()
	lines := 0
	for text := range strings.Lines(r.stdout.String()) {
		var line struct {
			Path    string
			ID      string `json:"request_id"`
			Headers map[string]string
		}
		err := json.Unmarshal([]byte(text), &line)
		if err != nil || line.Headers["User-Agent"] != agent || line.Headers["X-Id"] != line.ID || (line.ID != "") != (line.Path == "/a") || strings.Contains(text, "forged") {
			t.Errorf("got %s, %v", text, err)
		}
		lines++
	}
	if lines != 2 {
		t.Errorf("got %d lines", lines)
	}
}

func TestDrainDelayServesWhileNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, "drain_delay: 5s\n"+simple("http://up.test", "", ""), says("ok"))
		began := time.Now()
		stopped := make(chan struct{})
		go func() {
			r.stop()
			close(stopped)
		}()
		time.Sleep(4 * time.Second)
		select {
		case <-r.stopping:
		default:
			t.Error("it is still ready")
		}
		if res := r.get("/").want(t, 200, ""); res.Close {
			t.Error("the caller is told to leave already")
		}
		<-stopped
		if took := time.Since(began); took > 6*time.Second {
			t.Errorf("the drain took %v", took)
		}
	})
}
