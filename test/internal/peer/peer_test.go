package peer

import (
	"net/http"
	"testing"
)

func TestServersAnswerOverHTTP2(t *testing.T) {
	for name, c := range map[string]struct {
		start  func(*testing.T) *Server
		status int
	}{
		"nginx": {func(t *testing.T) *Server {
			return Nginx(t, Loopback, `server { listen {addr} ssl http2; return 201; }`)
		}, http.StatusCreated},
		"haproxy": {func(t *testing.T) *Server {
			return HAProxy(t, Loopback, "", "bind {addr} ssl crt {bundle} alpn h2\nhttp-request return status 202")
		}, http.StatusAccepted},
		"nghttpd":  {func(t *testing.T) *Server { return Nghttpd(t, Loopback, t.TempDir()) }, http.StatusNotFound},
		"registry": {func(t *testing.T) *Server { return Registry(t, Loopback) }, http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.start(t)
			client := http.Client{Transport: &http.Transport{TLSClientConfig: s.Cert.Trust(), ForceAttemptHTTP2: true}}
			defer client.CloseIdleConnections()
			resp, err := client.Get("https://" + s.Addr + "/v2/")
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if resp.StatusCode != c.status || resp.ProtoMajor != 2 {
				t.Errorf("got %s %s, want %d over HTTP/2", resp.Proto, resp.Status, c.status)
			}
		})
	}
}
