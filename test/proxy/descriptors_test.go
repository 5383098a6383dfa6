//go:build unix

package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// descriptors runs the proxy under a limit that its callers and its idle conns to
// upstreams would pass together.
func (b binary) descriptors(t *testing.T) {
	const limit, upstreams, callers = 128, 50, 100
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer backend.Close()
	var routes, pools []string
	for i := range upstreams {
		routes = append(routes, fmt.Sprintf("{path: /u%d, upstream: u%[1]d, admission: false}", i))
		pools = append(pools, fmt.Sprintf("u%d: {url: %q}", i, backend.URL))
	}
	config := fmt.Sprintf("listeners: [{address: '{addr}', routes: [%s]}]\nupstreams: {%s}\n", strings.Join(routes, ", "), strings.Join(pools, ", "))
	s := peer.Start(t, peer.Loopback, config, "sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" proxy --config {config}`, limit), string(b))

	connect := func() net.Conn {
		c, err := net.Dial("tcp", s.Addr)
		check(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	ask := func(c net.Conn, upstream int) *http.Response {
		check(t, c.SetDeadline(time.Now().Add(30*time.Second)))
		fmt.Fprintf(c, "GET /u%d HTTP/1.1\r\nHost: api.test\r\n\r\n", upstream)
		resp, err := http.ReadResponse(bufio.NewReader(c), nil)
		check(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		check(t, err)
		return resp
	}
	first := connect()
	for i := range upstreams {
		ask(first, i)
	}
	for i := range callers {
		if resp := ask(connect(), upstreams-1); resp.StatusCode != http.StatusOK {
			t.Fatalf("caller %d got %s", i, resp.Status)
		}
	}

	for range limit {
		connect()
	}
	awaitLog(t, s, "too many open files", 1)
	if got := ask(first, 0).Header.Get("Proxy-Status"); !strings.Contains(got, "no_descriptors") {
		t.Errorf("with every descriptor taken by callers, the refusal says %q", got)
	}
}
