package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"
)

func TestRequestChangesOnlyAsAProxyMustChangeIt(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, simple(url, "", ""))
	r.raw("GET / HTTP/1.1\nHost: front.test\nConnection: X-Hop, Via, X-Forwarded-For\nX-Hop: 1\nKeep-Alive: 5\nProxy-Authorization: secret\n" +
		"TE: gzip, trailers\nX-Many: a\nX-Many: b\nAuthorization: token\nTraceparent: 00-ab\nTracestate: a=b\n\n")
	want := http.Header{
		"Te": {"trailers"}, "X-Many": {"a", "b"}, "Authorization": {"token"}, "Traceparent": {"00-ab"}, "Tracestate": {"a=b"},
		"Via": {"1.1 evenkeel"}, "X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"front.test"}, "X-Forwarded-Proto": {"http"},
	}
	if got := <-seen; !reflect.DeepEqual(got.Header, want) || "http://"+got.Host != url {
		t.Errorf("got host %s and %v", got.Host, got.Header)
	}
}

func TestReplyChangesOnlyAsAProxyMustChangeIt(t *testing.T) {
	eachPair(t, func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h["Content-Type"], h["Content-Encoding"], h["Set-Cookie"], h["Date"] = nil, []string{"gzip"}, []string{"a=1", "b=2"}, []string{"then"}
		if r.ProtoMajor == 1 {
			h["Connection"], h["X-Hop"], h["Keep-Alive"] = []string{"X-Hop"}, []string{"1"}, []string{"timeout=500"}
		}
		h.Set("Content-Length", "6")
		w.WriteHeader(299)
		fmt.Fprint(w, "<html>")
	}, func(t *testing.T, r *rig, c *http.Client) {
		want := http.Header{"Content-Encoding": {"gzip"}, "Set-Cookie": {"a=1", "b=2"}, "Date": {"then"}, "Content-Length": {"6"}}
		for method, body := range map[string]string{"GET": "<html>", "HEAD": ""} {
			res := r.do(c, r.request(method, "/", nil)).want(t, 299, "")
			if res.ProtoMajor == 3 {
				delete(res.Header, "Alt-Svc")
			}
			if res.body != body || !reflect.DeepEqual(res.Header, want) {
				t.Errorf("%s: got %q and %v", method, res.body, res.Header)
			}
		}
	})
}

func TestTargetPassesByteForByte(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	for _, protocol := range []string{"http1", "http2"} {
		r := start(t, simple(url, "", "protocol: "+protocol))
		for _, target := range []string{
			"/", "/a?", "/a%2fb%2Fc/%41?x=%2b+%zz&&y;z=?", "/a/../b/./c", "//a//b", "//a%2Fb?q", `/{a}|"b"^`, "/café?é", "/a;b=c", "//a|b?c", "//café/x%2Fy",
		} {
			r.raw("GET "+target+" HTTP/1.1\nHost: a\n\n").want(t, 200, "")
			if got := (<-seen).RequestURI; got != target {
				t.Errorf("%s: sent %s, got %s", protocol, target, got)
			}
		}
		r.raw("OPTIONS * HTTP/1.1\nHost: a\n\n").want(t, 200, "")
		if got := (<-seen).RequestURI; got != "*" {
			t.Errorf("%s: got %s", protocol, got)
		}
	}
}

func TestForwardedHeadersAreTrustedOnlyFromListedPeers(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	for peers, want := range map[string]string{
		"10.0.0.0/8, unix": "[127.0.0.1] [a] [http] [] [] [] []",
		"127.0.0.0/8":      "[192.0.2.1, 192.0.2.2, 127.0.0.1] [claimed] [https] [for=x] [x] [x] [1]",
	} {
		r := start(t, fmt.Sprintf("listeners: [{address: 0, trusted_peers: [%s], routes: [{upstream: up}]}]\nupstreams: {up: {url: %q}}", peers, url))
		r.raw("GET / HTTP/1.1\nHost: a\nX-Forwarded-For: 192.0.2.1\nX-Forwarded-For: 192.0.2.2\nX-Forwarded-Host: claimed\n" +
			"X-Forwarded-Proto: https\nForwarded: for=x\nX-Real-IP: x\nX_Forwarded_For: x\nX-Forwarded-Port: 1\n\n")
		h := (<-seen).Header
		got := fmt.Sprint(h["X-Forwarded-For"], h["X-Forwarded-Host"], h["X-Forwarded-Proto"], h["Forwarded"], h["X-Real-Ip"], h["X_forwarded_for"], h["X-Forwarded-Port"])
		if got != want {
			t.Errorf("trusting %s: got %s, want %s", peers, got, want)
		}
	}
}

func TestNeverAForwardProxy(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	other := backend(t, func(http.ResponseWriter, *http.Request) { t.Error("reached a host that the caller named") })
	r, host := start(t, simple(url, "preserve_host: true", "")), other.Listener.Addr().String()
	r.raw("CONNECT "+host+" HTTP/1.1\nHost: "+host+"\n\n").want(t, 405, "method_not_allowed")
	for target, want := range map[string]string{"http://" + host + "/a?b": "/a?b", "http://" + host + "?b": "/?b", "http://" + host: "/", "//" + host + "/a": "//" + host + "/a"} {
		r.raw("GET "+target+" HTTP/1.1\nHost: "+host+"\n\n").want(t, 200, "")
		if got := <-seen; got.RequestURI != want || got.Host != host {
			t.Errorf("%s became %s at %s", target, got.RequestURI, got.Host)
		}
	}
}

func TestUpgradeToHTTPIsNotOffered(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, simple(url, "", ""))
	for _, offer := range []string{"h2c", "websocket, H2C", "HTTP/2.0", "TLS/1.2"} {
		r.get("/", "Connection", "Upgrade, HTTP2-Settings", "Upgrade", offer, "HTTP2-Settings", "AA").want(t, 200, "")
		if h := (<-seen).Header; h["Upgrade"] != nil || h["Http2-Settings"] != nil {
			t.Errorf("%s: got %v", offer, h)
		}
	}
}

func TestMaxForwards(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, simple(url, "", ""))
	r.do(r.h1, r.request("OPTIONS", "/", nil, "Max-Forwards", "0")).want(t, 200, "")
	r.do(r.h1, r.request("TRACE", "/", nil, "Max-Forwards", "0")).want(t, 405, "method_not_allowed")
	r.do(r.h1, r.request("OPTIONS", "/", nil, "Max-Forwards", "3"))
	if got := (<-seen).Header.Get("Max-Forwards"); got != "2" {
		t.Errorf("the first request upstream had Max-Forwards %q", got)
	}
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	url := backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }).URL
	r := start(t, fmt.Sprintf(`
listeners:
  - address: 0
    routes:
      - {path: /api, upstream: up, rewrite: /v2}
      - {path: /api/raw/, upstream: up, rewrite: /}
      - {path: /orders, methods: [get, Post], upstream: based}
      - {hosts: [Shop.Test], upstream: based, rewrite: /shop}
upstreams:
  up: {url: %[1]s}
  based: {url: %[1]s/base/}`, url))
	for _, c := range []struct {
		line, host string
		status     int
		want       string // It is the target that the upstream sees, or the reason for a refusal.
	}{
		{"GET /api/a%2Fb?q", "a", 200, "/v2/a%2Fb?q"},
		{"GET /api", "a", 200, "/v2"},
		{"GET /api/raw", "a", 200, "/"},
		{"GET /api/raw/x", "a", 200, "/x"},
		{"POST /orders/1", "a", 200, "/base/orders/1"},
		{"GET /api", "SHOP.test.:80", 200, "/base/shop/api"},
		{"GET /apiary", "a", 404, "no_route"},
		{"PUT /orders", "a", 405, "method_not_allowed"},
		{"GET /api/../orders", "a", 400, "ambiguous_path"},
		{"GET /api/../api/x", "a", 400, "ambiguous_path"},
		{"GET /%2e%2e/secret", "shop.test", 400, "ambiguous_path"},
		{"GET /api#/../x", "a", 400, "bad_target"},
		{"GET mailto:x", "a", 400, "bad_target"},
		{"GET *", "a", 400, "bad_target"},
	} {
		res := r.raw(c.line + " HTTP/1.1\nHost: " + c.host + "\n\n")
		if res.StatusCode != c.status || c.want != res.body && c.want != res.reason() {
			t.Errorf("%s at %s: got %d %q", c.line, c.host, res.StatusCode, res.body)
		}
		if allow := res.Header.Get("Allow"); c.status == 405 && allow != "GET, HEAD, POST" {
			t.Errorf("got Allow %q", allow)
		}
	}
	req := r.request("GET", "/", nil)
	req.URL.Opaque = "/api/x HTTP/1.1"
	r.do(r.h2, req).want(t, 400, "bad_target")
}

func TestUnixSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the test's folder may have too long a name for a socket")
	}
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, fmt.Sprintf("listeners: [{address: %q, trusted_peers: unix, routes: [{upstream: up}]}]\nupstreams: {up: {url: %q}}",
		"unix:"+filepath.Join(t.TempDir(), "s"), url))
	r.raw("GET / HTTP/1.1\nHost: a\nX-Forwarded-For: 192.0.2.1\n\n").want(t, 200, "")
	if got := (<-seen).Header.Get("X-Forwarded-For"); got != "192.0.2.1" {
		t.Errorf("got %q", got)
	}
}

func TestSidecarIsTheClientOfAnHTTPSUpstream(t *testing.T) {
	tells := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Auth-Saw", r.Header.Get("X-Forwarded-For"))
		fmt.Fprint(w, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Host"], r.Header["X-Forwarded-Proto"], r.Header["X-Auth-Saw"])
	}
	api := httptest.NewTLSServer(http.HandlerFunc(tells))
	t.Cleanup(api.Close)
	socket := fmt.Sprintf("address: %q", "unix:"+filepath.Join(t.TempDir(), "s"))
	for _, c := range []struct{ listener, route, want string }{
		{"address: 0", "", "[] [] [] []"},
		{socket, "", "[] [] [] []"},
		{"address: 0", fmt.Sprintf("auth: {url: %q, headers: X-Auth-Saw}", backend(t, tells).URL), "[] [] [] [127.0.0.1]"},
		{"address: 0, trusted_peers: 127.0.0.1", "", "[192.0.2.1, 127.0.0.1] [a] [http] []"},
		{socket + ", trusted_peers: unix", "", "[192.0.2.1] [a] [http] []"},
	} {
		r := start(t, fmt.Sprintf("listeners: [{%s, routes: [{upstream: up, %s}]}]\nupstreams: {up: {url: %q, tls: {insecure: true}}}", c.listener, c.route, api.URL))
		if got := r.raw("GET / HTTP/1.1\nHost: a\nX-Forwarded-For: 192.0.2.1\n\n").body; got != c.want {
			t.Errorf("%s %s: got %s", c.listener, c.route, got)
		}
		r.stop()
	}
}

func TestPlaceholderRouteKeepsItsAuthAndRewrites(t *testing.T) {
	deny := backend(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	r := start(t, fmt.Sprintf(`listeners: [{address: 0, routes: [{upstream: up}, {upstream: up, path: "/t/{tenant}/files", rewrite: /blobs},
  {upstream: up, path: "/t/{tenant}/keys", auth: {url: %q}}]}]
upstreams: {up: {url: %q}}`, deny.URL, backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }).URL))
	r.get("/t/acme/keys/1").want(t, 403, "")
	r.get("/t/acme/files/../keys").want(t, 400, "ambiguous_path")
	if got := r.get("/t/caf%C3%A9/files/a%2Fb?c").body; got != "/blobs/a%2Fb?c" {
		t.Errorf("got %s", got)
	}
}
