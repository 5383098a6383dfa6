package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// rawBackend answers the first request of each connection with reply, and hands
// over that request's head. Newlines stand for CRLF.
func rawBackend(t *testing.T, reply string) (url string, heads chan string) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	heads = make(chan string, 100)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			if head := readHead(bufio.NewReader(conn)); head != "" {
				heads <- head
				_, _ = io.WriteString(conn, strings.ReplaceAll(reply, "\n", "\r\n"))
			}
			conn.Close()
		}
	}()
	return "http://" + l.Addr().String(), heads
}

func readHead(in *bufio.Reader) (head string) {
	for {
		line, err := in.ReadString('\n')
		if err != nil || line == "\r\n" {
			return head
		}
		head += strings.TrimSuffix(line, "\r\n") + "\n"
	}
}

func wantLines(t *testing.T, head string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !slices.Contains(strings.Split(head, "\n"), line) {
			t.Errorf("no %q in:\n%s", line, head)
		}
	}
}

func TestNamesKeepTheirSpelling(t *testing.T) {
	t.Parallel()
	url, heads := rawBackend(t, "HTTP/1.1 200 OK\nETag: x\nx-many: 1\nX-MANY: 2\nsec-websocket-version: 13\nPragma: no-cache\ncontent-length: 0\nConnection: close\n\n")
	auth := backend(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Role", "guest") })
	r := start(t, simple(url, fmt.Sprintf("auth: {url: %q, headers: X-Role}", auth.URL), ""))
	w := r.dial("POST / HTTP/1.1\nhost: a\nSOAPAction: b\nuser-agent: c\nx-many: 1\nx-many: 2\nx-many: 3\nsec-websocket-key: d\nPragma: no-cache\nX-Empty:\n" +
		"x-role: admin\nx-forwarded-for: e\nvia: 1.1 f\ncontent-LENGTH: 0\n\n")
	reply, request := readHead(w.in), <-heads
	wantLines(t, request, "SOAPAction: b", "user-agent: c", "x-many: 1", "x-many: 3", "Sec-WebSocket-Key: d", "X-Empty: ")
	// A caller has no say in how the proxy's own fields are spelt.
	wantLines(t, request, "X-Role: guest", "X-Forwarded-For: 127.0.0.1", "Via: 1.1 f, 1.1 evenkeel", "Content-Length: 0")
	wantLines(t, reply, "ETag: x", "x-many: 1", "x-many: 2", "Sec-WebSocket-Version: 13", "Content-Length: 0")
	if strings.Contains(request+reply, "Cache-Control") {
		t.Errorf("a field was made up:\n%s\n%s", request, reply)
	}
}

func TestZeroLengthStaysAndIsNotMadeUp(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	for _, protocol := range []string{"http1", "http2"} {
		r := start(t, simple(url, "", "protocol: "+protocol))
		for _, method := range []string{"GET", "DELETE", "OPTIONS", "PROPFIND"} {
			for field, want := range map[string]string{"Content-Length: 0\n": "[0]", "": "[]"} {
				r.raw(method+" / HTTP/1.1\nHost: a\n"+field+"\n").want(t, 200, "")
				if got := fmt.Sprint((<-seen).Header["Content-Length"]); got != want {
					t.Errorf("%s over %s: got %s, want %s", method, protocol, got, want)
				}
			}
		}
	}
}

func TestNoFieldIsMadeUpEmpty(t *testing.T) {
	t.Parallel()
	url, heads := rawBackend(t, "HTTP/1.1 200 OK\nConnection: close\nContent-Length: 0\n\n")
	r := start(t, simple(url, fmt.Sprintf("auth: {url: %q}", url), ""))
	text := readHead(r.dial("GET / HTTP/1.0\n\n").in) + <-heads + <-heads + readHead(r.dial("CONNECT a:1 HTTP/1.1\n\n").in)
	if strings.Contains(text, ": \n") || strings.Contains(text, "User-Agent") {
		t.Errorf("got:\n%s", text)
	}
}

func TestFieldsThatMimicFramingAreDropped(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	start(t, simple(url, "", "")).raw("POST / HTTP/1.1\nHost: a\nTransfer_Encoding: chunked\nContent.Length: 5\nContent-Length: 1\n\nx").want(t, 200, "")
	if h := (<-seen).Header; h["Transfer_encoding"] != nil || h["Content.length"] != nil {
		t.Errorf("got %v", h)
	}
}

func TestConnectionNamesTrailersToo(t *testing.T) {
	t.Parallel()
	const rest = "Connection: close, x-hop\nTrailer: X-Hop, X-Kept\nTransfer-Encoding: chunked\n\n1\nx\n0\nX-Hop: 1\nX-Kept: 2\n\n"
	url, seen := recorder(t)
	start(t, simple(url, "", "")).raw("POST / HTTP/1.1\nHost: a\n"+rest).want(t, 200, "")
	if got := fmt.Sprint((<-seen).Trailer); got != "map[X-Kept:[2]]" {
		t.Errorf("the upstream got %s", got)
	}
	url, _ = rawBackend(t, "HTTP/1.1 200 OK\nX-Hop: 0\n"+rest)
	if res := start(t, simple(url, "", "")).get("/"); fmt.Sprint(res.Trailer, res.Header["X-Hop"]) != "map[X-Kept:[2]] []" {
		t.Errorf("the caller got %v and %v", res.Header, res.Trailer)
	}
}

func TestProxyStatusNamesABadCertificate(t *testing.T) {
	t.Parallel()
	up := httptest.NewUnstartedServer(says(""))
	up.Config.ErrorLog = discardLog
	up.StartTLS()
	defer up.Close()
	if got := start(t, simple(up.URL, "", "")).get("/").want(t, 502, "tls_failed").Header.Get("Proxy-Status"); !strings.Contains(got, "error=tls_certificate_error") {
		t.Errorf("got %s", got)
	}
}

func TestReasonPhrasePasses(t *testing.T) {
	t.Parallel()
	url, _ := rawBackend(t, "HTTP/1.1 422 Name is taken\nContent-Length: 0\n\n")
	if got := start(t, simple(url, "", "")).get("/").Status; got != "422 Name is taken" {
		t.Errorf("got %q", got)
	}
}

func TestBodyWaitsForA100OnlyIfItsCallerDoes(t *testing.T) {
	for _, version := range []string{"1.0", "1.1"} {
		synctest.Test(t, func(t *testing.T) {
			// This server reads the body without sending a 100.
			r := startInMemory(t, simple("http://up.test", "", ""), func(w http.ResponseWriter, req *http.Request) {
				conn, in, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				_, _ = in.Discard(2)
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+req.Header.Get("Expect"))
			})
			began := time.Now()
			res := r.raw("PUT / HTTP/" + version + "\nHost: a\nExpect: 100-continue\nContent-Length: 2\n\nhi")
			if res.body != "100-continue" || time.Since(began) != 0 {
				t.Errorf("%s: got %q after %v", version, res.body, time.Since(began))
			}
		})
	}
}

func TestFoldedValueIsPassedOnWithNoSpaceAtItsEnd(t *testing.T) {
	t.Parallel()
	url, _ := rawBackend(t, "HTTP/1.1 200 OK\nConnection: close\nContent-Length: 2\n \n\nok")
	r := start(t, simple(url, "", ""))
	if res := r.do(r.h2, r.request("GET", "/", nil)).want(t, 200, ""); res.ContentLength != 2 {
		t.Errorf("got %q", res.Header)
	}
}
