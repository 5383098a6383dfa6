//go:build linux

package recipes

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/shim"
)

// settings are what a user gives a library through the library's own means.
type settings struct {
	addr   string
	ca     *peer.Cert
	caller *peer.Cert
	proxy  *url.URL // It may be nil.
}

// A library makes one request. It returns the handle of its transport.
type library func(*testing.T, settings) (*shim.Handle, error)

// checkSettings shows that each setting counts, by the right one and a wrong one.
// passes says whether the library's requests go through Evenkeel.
func checkSettings(t *testing.T, call library, right settings, passes bool) {
	proxy := startProxy(t, right.addr)
	wrongCA, wrongCaller, proxied, wrongProxy := right, right, right, right
	wrongCA.ca, wrongCaller.caller = peer.NewCert(t), peer.NewCert(t)
	proxied.proxy, wrongProxy.proxy = proxy.as("right"), proxy.as("wrong")
	for name, c := range map[string]struct {
		settings
		refusal string
		tunnels int64
	}{
		"right":             {settings: right},
		"wrong CA":          {settings: wrongCA, refusal: "unknown authority"},
		"wrong certificate": {settings: wrongCaller, refusal: unknownCaller},
		"proxy":             {settings: proxied, tunnels: 1},
		"wrong proxy":       {settings: wrongProxy, refusal: "Proxy Authentication Required"},
	} {
		t.Run(name, func(t *testing.T) {
			proxy.tunnels.Store(0)
			handle, err := call(t, c.settings)
			wantRefusal(t, err, c.refusal)
			wantPassed(t, handle, passes)
			if got := proxy.tunnels.Load(); min(got, 1) != c.tunnels {
				t.Errorf("the proxy opened %d tunnels", got)
			}
		})
	}
}

// unknownCaller is in the reply to a client certificate that a server does not know.
const unknownCaller = "Unauthorized"

// wantRefusal wants an error with the phrase, or none if that is empty.
func wantRefusal(t *testing.T, err error, phrase string) {
	t.Helper()
	if (err != nil) != (phrase != "") || err != nil && !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
}

func wantPassed(t *testing.T, handle *shim.Handle, want bool) {
	t.Helper()
	origins := handle.Stats().Origins
	if passed := len(origins) > 0 && origins[0].Requests > 0; passed != want {
		t.Errorf("passed through Evenkeel: %t, want %t", passed, want)
	}
}

// proxy opens tunnels to one address, for the user "right".
type proxy struct {
	addr    string
	tunnels atomic.Int64
}

func (p *proxy) as(user string) *url.URL {
	return &url.URL{Scheme: "http", Host: p.addr, User: url.UserPassword(user, "secret")}
}

func startProxy(t *testing.T, target string) *proxy {
	listener := peer.Loopback.Listen(t)
	p := &proxy{addr: listener.Addr().String()}
	handler := func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if user, _, _ := r.BasicAuth(); user != "right" || r.Method != http.MethodConnect || r.Host != target {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer context.AfterFunc(t.Context(), func() { server.Close() })()
		defer client.Close()
		p.tunnels.Add(1)
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }() // It ends with the conns.
		_, _ = io.Copy(client, server)
	}
	go func() { _ = http.Serve(listener, http.HandlerFunc(handler)) }() // It ends with the listener.
	return p
}

// must is for steps that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
