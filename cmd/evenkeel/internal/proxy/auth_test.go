package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const guardedConfig = `
listeners:
  - address: 0
    trusted_peers: [127.0.0.1]
    routes:
      - {path: /admin, upstream: up, auth: {url: "%s/check?key=a%%2Fb", headers: [x-user, X-Role, authorization]}}
      - {upstream: up}
upstreams: {up: {url: %q}}`

func TestAuthSubrequest(t *testing.T) {
	t.Parallel()
	authURL, asked := recorder(t)
	url, seen := recorder(t)
	r := start(t, fmt.Sprintf(guardedConfig, authURL, url))
	r.raw("POST /admin/a%2Fb?x=%2b HTTP/1.1\nHost: front.test\nContent-Length: 4\nCookie: c=1\nAuthorization: token\nConnection: X-Hop, X-Forwarded-Uri\nX-Hop: 1\n"+
		"X-Forwarded-Uri: /public\nX_Forwarded_Uri: /public\nX-Forwarded-Method: GET\nX-Forwarded-Host: other\n\nbody").want(t, 200, "")
	a := <-asked
	h := a.Header
	got := fmt.Sprintln(a.Method, a.RequestURI, a.ContentLength, h["Cookie"], h["Authorization"], h["X-Hop"],
		h["X-Forwarded-Method"], h["X-Forwarded-Host"], h["X-Forwarded-Uri"], h["X_forwarded_uri"])
	if want := "GET /check?key=a%2Fb 0 [c=1] [token] [] [POST] [front.test] [/admin/a%2Fb?x=%2b] []\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if up := <-seen; up.ContentLength != 4 || up.RequestURI != "/admin/a%2Fb?x=%2b" {
		t.Errorf("upstream got %s of length %d", up.RequestURI, up.ContentLength)
	}

	r.do(r.h2, r.request("POST", "/admin", strings.NewReader("x"), "Content-Type", "application/grpc", "TE", "trailers")).want(t, 200, "")
	if a := <-asked; a.ProtoMajor != 1 {
		t.Errorf("a gRPC call made the subrequest use %s", a.Proto)
	}
}

func TestAuthHeadersCannotBeForged(t *testing.T) {
	t.Parallel()
	auth := backend(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["X-User"], w.Header()["X-Unlisted"] = []string{"alice", "staff"}, []string{"1"}
	})
	url, seen := recorder(t)
	r := start(t, fmt.Sprintf(guardedConfig, auth.URL, url))
	for name, rest := range map[string]string{
		"the same name":        "X-User: forged\nx-user: forged\n\n",
		"one that auth omits":  "X-Role: forged\n\n",
		"another spelling":     "X_User: forged\nx.role: forged\n\n",
		"a connection option":  "Connection: keep-alive, x-user\n\n",
		"an upgrade's options": "Connection: upgrade, x-user\nUpgrade: websocket\n\n",
		"a declared trailer":   "Transfer-Encoding: chunked\nTrailer: X-User, X_Role\n\n1\na\n0\nX-User: forged\nX_Role: forged\n\n",
		"a surprise trailer":   "Transfer-Encoding: chunked\n\n1\na\n0\nX-Role: forged\n\n",
	} {
		for path, want := range map[string]string{"/admin": "[alice staff] [] []", "/open": "[] [token] []"} {
			r.raw("POST "+path+" HTTP/1.1\nHost: a\nAuthorization: token\n"+rest).want(t, 200, "")
			up := <-seen
			got, all := fmt.Sprint(up.Header["X-User"], up.Header["Authorization"], up.Header["X-Unlisted"]), fmt.Sprint(up.Header, up.Trailer)
			if got != want || strings.Contains(all, "forged") || strings.Contains(all, "x-user") {
				t.Errorf("%s at %s: upstream got %s", name, path, all)
			}
		}
	}
}

func TestAuthCannotBeSkippedBySpelling(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, fmt.Sprintf(guardedConfig, backend(t, http.NotFound).URL, url))
	for _, path := range []string{
		"/x/../admin", "/x/%2e%2E/admin", "/x/..%2fadmin", "//admin", "/./admin", "/%61dmin", "/admin%2Fx", "/admin;x/y",
		"/x/..;/admin", `/x\..\admin`, "/x%5c..%5cadmin", "/ADMIN/x", "/x/../admin/%2e%2e/y", "/admin/../x",
	} {
		if res := r.raw("GET " + path + " HTTP/1.1\nHost: a\n\n"); res.StatusCode != http.StatusBadRequest || len(seen) > 0 {
			t.Errorf("%s: got %d", path, res.StatusCode)
		}
	}
}

func TestAuthVerdicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "auth: {url: 'http://up.test/auth', timeout: 1s}", ""), func(w http.ResponseWriter, r *http.Request) {
			switch verdict := r.Header.Get("Verdict"); {
			case r.URL.Path != "/auth":
				_, _ = w.Write(must(io.ReadAll(r.Body)))
			case verdict == "hang":
				time.Sleep(time.Minute)
			case verdict == "die":
				panic(http.ErrAbortHandler)
			default:
				w.Header().Set("Location", "/login")
				w.WriteHeader(must(strconv.Atoi(verdict)))
				fmt.Fprint(w, "from auth")
			}
		})
		ask := func(verdict string) reply {
			return r.do(r.h1, r.request("POST", "/", strings.NewReader("from upstream"), "Verdict", verdict))
		}
		for _, allow := range []string{"200", "204"} {
			if res := ask(allow).want(t, 200, ""); res.body != "from upstream" || res.Header["Location"] != nil {
				t.Errorf("%s: got %q and %v", allow, res.body, res.Header)
			}
		}
		for _, deny := range []int{302, 401, 403, 429} {
			if res := ask(strconv.Itoa(deny)).want(t, deny, ""); res.body != "from auth" || res.Header.Get("Location") != "/login" {
				t.Errorf("%d: got %q and %v", deny, res.body, res.Header)
			}
		}
		r.do(r.h2, r.request("HEAD", "/", nil, "Verdict", "401")).want(t, 401, "")
		ask("500").want(t, 503, "auth_unavailable")
		ask("die").want(t, 503, "auth_unavailable")
		began := time.Now()
		ask("hang").want(t, 503, "auth_unavailable")
		if time.Since(began) != time.Second {
			t.Errorf("gave up after %v", time.Since(began))
		}
	})
}
