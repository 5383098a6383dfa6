package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// example is a file of deploy/gateways, running.
type example struct {
	*rig
	urls []string // There is one for each listener.
}

// startExample puts every listener on loopback, and a server of the test's own in
// place of every upstream. That server says its name and what it was asked.
func startExample(t *testing.T, name string) example {
	dir := t.TempDir()
	certificateFor(t, dir, "server.crt", "site.test")
	if err := os.Link(filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key")); err != nil {
		t.Fatal(err)
	}
	c, err := config.Parse(filepath.Join(dir, name), must(os.ReadFile("../../../../deploy/gateways/"+name)))
	if err != nil {
		t.Fatal(err)
	}
	c.Admin, c.OTLP = config.Address{}, nil
	for i, u := range c.Upstreams {
		handler := func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Disposition", "attachment")
			w.Header()["Set-Cookie"] = []string{"a=b; Path=/", "secure=1; secure;"}
			w.Header().Set("Seen", fmt.Sprint(r.Host, " ", r.Header["X-Forwarded-For"], r.Header["X-Real-Ip"], len(r.Header.Get("X-Request-Id"))))
			fmt.Fprint(w, u.Name, " ", r.RequestURI)
		}
		if len(u.Addresses) > 0 && u.Addresses[0].IsSocket() {
			c.Upstreams[i].Addresses = []config.HostPort{{Host: "unix:" + serveSocket(t, handler)}}
		} else {
			own := backend(t, handler).Listener.Addr().(*net.TCPAddr)
			c.Upstreams[i].Addresses = []config.HostPort{{Host: own.IP.String(), Port: uint16(own.Port)}}
		}
	}
	for i := range c.Listeners {
		l := &c.Listeners[i]
		l.Address.Addr = "127.0.0.1:" + strings.Repeat("0", i+1) // Each is any free port, under a key of its own.
		for j := range l.Routes {
			l.Routes[j].Admission = false
		}
	}
	e := example{rig: &rig{t: t}}
	e.Server = must(Start(c, Options{Stdout: io.Discard, Stderr: io.Discard}))
	t.Cleanup(e.Shutdown)
	for _, l := range c.Listeners {
		e.urls = append(e.urls, map[bool]string{false: "http://", true: "https://"}[l.TLS != nil]+e.Addr(l.Address).String())
	}
	e.url = e.urls[0]
	e.h1 = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return e
}

// ask takes a method and a target.
func (e example) ask(request string) reply {
	e.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	req := e.request(method, target, nil, "X-Forwarded-For", "192.0.2.1")
	req.Host = "site.test"
	return e.do(e.h1, req)
}

// expect takes for each request an upstream and the target that it gets, or else
// a status and any Location.
func (e example) expect(outcomes map[string]string) {
	e.t.Helper()
	for request, want := range outcomes {
		res := e.ask(request)
		got := res.body
		if res.StatusCode != http.StatusOK {
			got = strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", res.Header.Get("Location")))
		}
		if got != want {
			e.t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestSentryExample(t *testing.T) {
	e := startExample(t, "sentry.yaml")
	e.expect(map[string]string{
		"POST /api/store/":           "relay /api/store/",
		"POST /api/42/envelope/?k=v": "relay /api/42/envelope/?k=v",
		"POST /api/0/relays/live/":   "relay /api/0/relays/live/",
		"GET /api/0/projects/":       "web /api/0/projects/",
		"GET /api/42":                "web /api/42",
		"GET /_assets/app.js":        "web /_static/dist/sentry/app.js",
		"GET /js-sdk/9/bundle.js":    "js-sdk /js-sdk/9/bundle.js",
	})
	wantHeaders(t, e.ask("GET /").Header, "Seen", "site.test [127.0.0.1] [] 32", "Content-Disposition", "attachment")
	wantHeaders(t, e.ask("GET /_static/a").Header, "Content-Disposition", "")
	wantHeaders(t, e.ask("GET /_assets/a").Header, "Content-Disposition", "")
	wantHeaders(t, e.ask("GET /js-sdk/a").Header, "Access-Control-Allow-Origin", "*")
}

func TestHarborExample(t *testing.T) {
	t.Setenv("HARBOR_HOST", "registry.test:443")
	e := startExample(t, "harbor.yaml")
	e.expect(map[string]string{
		"GET /harbor/projects":           "portal /harbor/projects",
		"POST /c/login":                  "core /c/login",
		"GET /api/v2.0/a%252Fb":          "core /api/v2.0/a%252Fb",
		"PUT /v2/a/b/blobs/sha256:1?x=y": "core /v2/a/b/blobs/sha256:1?x=y",
		"GET /service/token":             "core /service/token",
		"GET /v1/_ping":                  "404",
		"POST /service/notifications/a":  "404",
		"POST /service//notifications":   "400",
		"POST /service/Notifications":    "400",
	})
	wantHeaders(t, e.ask("GET /c/login").Header, "Seen", "site.test [127.0.0.1] [127.0.0.1] 0", "Set-Cookie", "a=b; Path=/; Secure|secure=1; Secure")
	wantHeaders(t, e.ask("GET /").Header, "X-Frame-Options", "DENY", "Set-Cookie", "a=b; Path=/; Secure; HttpOnly|secure=1; Secure; HttpOnly")
	wantHeaders(t, e.ask("GET /v1/").Header, "Content-Security-Policy", "frame-ancestors 'none'", "Set-Cookie", "")
	e.url = e.urls[1]
	e.expect(map[string]string{"GET /v2/?a=b": "308 https://registry.test:443/v2/?a=b"})
}

func TestOpenTelemetryDemoExample(t *testing.T) {
	for _, service := range strings.Fields("OTEL_COLLECTOR FRONTEND LOCUST_WEB IMAGE_PROVIDER FLAGD FLAGD_UI JAEGER GRAFANA GENAI_SQL_AGENT") {
		t.Setenv(service+"_HOST", "unused.invalid")
		t.Setenv(service+"_PORT", "80")
	}
	t.Setenv("OTEL_COLLECTOR_PORT_HTTP", "4318")
	t.Setenv("ENVOY_PORT", "8080")
	e := startExample(t, "opentelemetry-demo.yaml")
	e.expect(map[string]string{
		"GET /cart":                     "frontend /cart",
		"GET /loadgen":                  "loadgen /",
		"GET /loadgen/stats":            "loadgen /stats",
		"POST /otlp-http/v1/traces":     "collector /v1/traces",
		"GET /images/products/a.jpg":    "images /products/a.jpg",
		"POST /flagservice/EventStream": "flagd /EventStream",
		"GET /genai-sql-agent/a":        "agent /genai-sql-agent/a",
		"GET /feature":                  "flagd-ui /feature",
		"GET /jaeger/ui/":               "jaeger /jaeger/ui/",
		"GET /grafana/d/1":              "grafana /grafana/d/1",
	})
	wantHeaders(t, e.ask("GET /").Header, "Seen", "site.test [127.0.0.1] [] 32")
}

func TestPlaneExample(t *testing.T) {
	t.Setenv("BUCKET_NAME", "files")
	t.Setenv("FILE_SIZE_LIMIT", "10")
	t.Setenv("TRUSTED_PROXIES", "127.0.0.0/8")
	e := startExample(t, "plane.yaml")
	e.expect(map[string]string{
		"GET /spaces?a":      "301 /spaces/?a",
		"GET /spaces/":       "space /spaces/",
		"GET /god-mode":      "301 /god-mode/",
		"GET /god-mode/x":    "admin /god-mode/x",
		"GET /live/x":        "live /live/x",
		"GET /api/x":         "api /api/x",
		"POST /auth/sign-in": "api /auth/sign-in",
		"GET /static/x":      "api /static/x",
		"POST /files":        "storage /files",
		"GET /files/x":       "storage /files/x",
		"GET /uploads/x":     "web /uploads/x",
	})
	wantHeaders(t, e.ask("GET /").Header, "Seen", "site.test [192.0.2.1, 127.0.0.1] [] 0")
	e.do(e.h1, e.request("PUT", "/files/x", strings.NewReader("eleven byte"))).want(t, 413, "large_body")
}

func TestDockerSocketExample(t *testing.T) {
	t.Setenv("SOCKET_PATH", "/nonexistent/docker.sock")
	for _, name := range []string{"LISTEN", "READ", "WRITE", "ACTIONS"} {
		t.Setenv(name, "")
	}
	startExample(t, "docker-socket.yaml").expect(map[string]string{
		"GET /_ping":                        "docker /_ping",
		"GET /v1.43/version":                "docker /v1.43/version",
		"GET /events?since=1":               "docker /events?since=1",
		"POST /_ping":                       "403",
		"GET /containers/json":              "403",
		"POST /containers/a/stop":           "403",
		"GET /_ping/../containers/json":     "400",
		"GET /_ping/%2e%2e/containers/json": "400",
		"GET /_ping%2F..%2Fsecrets":         "400",
	})
	t.Setenv("READ", "containers")
	t.Setenv("WRITE", "build|images")
	t.Setenv("ACTIONS", "stop|restart")
	startExample(t, "docker-socket.yaml").expect(map[string]string{
		"GET /v1.43/containers/json":   "docker /v1.43/containers/json",
		"DELETE /images/a":             "docker /images/a",
		"POST /containers/web.1/stop":  "docker /containers/web.1/stop",
		"POST /containers/web.1/start": "403",
		"POST /containers/create":      "403",
		"GET /version":                 "403",
	})
}
