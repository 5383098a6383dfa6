package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// egressProxy puts a proxy with a password in the environment. It tunnels to
// addr whatever is asked for, unless addr is empty, and answers any other
// request itself, with its target.
func egressProxy(t *testing.T, addr string) (host string) {
	host = backend(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyMg==":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			fmt.Fprint(w, "egress: ", r.RequestURI)
		case addr == "" || r.Host != "service.test:80":
			w.WriteHeader(http.StatusForbidden)
		default:
			back := must(net.Dial("tcp", addr))
			front, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(front, "HTTP/1.1 200 OK\r\n\r\n")
			go func() {
				_, _ = io.Copy(back, front)
				back.Close()
			}()
			_, _ = io.Copy(front, back)
			front.Close()
		}
	}).Listener.Addr().String()
	t.Setenv("HTTP_PROXY", "http://me:hunter2@"+host)
	t.Setenv("NO_PROXY", "none")
	return host
}

func tellsTarget(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Host, " ", r.RequestURI, r.Header.Get("Proxy-Authorization"))
}

func (r *rig) wantLog(text string) {
	r.t.Helper()
	if log := r.stderr.String(); !strings.Contains(log, text) || strings.Contains(log, "hunter2") {
		r.t.Errorf("want %q and no password in the log", text)
	}
}

func TestEgressProxyIsToldOnlyTheUpstreamsName(t *testing.T) {
	host := egressProxy(t, "")
	r := start(t, simple("http://service.test", "", ""))
	for _, target := range []string{"/a%2fb?c=%2B", "//a", "//a|b"} {
		if got := r.raw("GET " + target + " HTTP/1.1\nHost: chosen.test\n\n").body; got != "egress: http://service.test"+target {
			t.Errorf("%s: got %q", target, got)
		}
	}
	r.wantLog("upstream up is reached through the proxy http://" + host + " (HTTP_PROXY)")
}

func TestPreservedHostTakesATunnel(t *testing.T) {
	egressProxy(t, backend(t, tellsTarget).Listener.Addr().String())
	for _, keys := range []string{"", "protocol: http1", "protocol: http2"} {
		r := start(t, simple("http://service.test", "preserve_host: true", keys))
		for _, more := range []string{"", "Connection: upgrade\nUpgrade: websocket\n"} {
			if got := r.raw("GET //a%2fb?c HTTP/1.1\nHost: chosen.test\n" + more + "\n").body; got != "chosen.test //a%2fb?c" {
				t.Errorf("%q, %q: got %q", keys, more, got)
			}
		}
	}
}

func TestRefusedTunnelIsAFailureToConnect(t *testing.T) {
	egressProxy(t, "")
	r := start(t, simple("http://service.test", "preserve_host: true", ""))
	r.wantLog("must allow CONNECT")
	r.get("/").want(t, 502, "connect_failed")
	r.wantLog("answered CONNECT service.test:80 with 403")
}

func TestLoginTakesATunnel(t *testing.T) {
	egressProxy(t, newDomain(t, false).Listener.Addr().String())
	start(t, simple("http://service.test", "", "")).dial("").logIn("NTLM", "ann")
}

func TestMalformedEgressProxyShowsNoPassword(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://me:hunter2/x@127.0.0.1:9")
	t.Setenv("NO_PROXY", "none")
	r := start(t, simple("http://service.test", "", ""))
	if got := r.get("/"); got.StatusCode != http.StatusBadGateway {
		t.Errorf("got %d", got.StatusCode)
	}
	r.wantLog("escape any /")
}

func TestAddressesAreReachedDirectly(t *testing.T) {
	egressProxy(t, "")
	r := start(t, simple("http://service.test", "preserve_host: true", "addresses: "+backend(t, tellsTarget).Listener.Addr().String()))
	if got := r.get("/").body; got != r.addr+" /" {
		t.Errorf("got %q", got)
	}
	r.wantLog("upstream up is reached directly, not through HTTP_PROXY")
}

func TestAddressesOverruleAnIPInTheURL(t *testing.T) {
	dead, addr := deadAddr(t), backend(t, tellsTarget).Listener.Addr().String()
	for _, host := range []string{dead, "[::1]:9"} {
		for _, keys := range []string{"", "protocol: http2", "health: {path: /}"} {
			r := start(t, simple("http://"+host, "", "addresses: "+addr+", "+keys))
			if got := r.get("/x").body; got != host+" /x" {
				t.Errorf("%s, %q: got %q", host, keys, got)
			}
		}
	}

	r := start(t, simple("http://"+dead, "", "health: {path: /}"))
	r.mustReload(simple("http://"+dead, "", "health: {path: /}, addresses: "+addr))
	r.get("/").want(t, 200, "")
}

func TestIPInTheURLIsVerifiedAtOtherAddresses(t *testing.T) {
	id := newIdentity(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName) }))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{id.pair}}, discardLog
	server.StartTLS()
	t.Cleanup(server.Close)
	keys := fmt.Sprintf("tls: {ca: %q}, addresses: ", id.cert)
	if name := start(t, simple("https://127.0.0.1:9", "", keys+server.Listener.Addr().String())).get("/").want(t, 200, "").body; name != "" {
		t.Errorf("the server was asked for %q", name)
	}
	start(t, simple("https://127.0.0.2:9", "", keys+server.Listener.Addr().String())).get("/").want(t, 502, "tls_failed")

	far := start(t, secured(id, "", "http3: true", backend(t, tellsVia).URL, ""))
	near := start(t, simple("https://127.0.0.1:9", "", "http3: always, "+keys+far.securedAddr()))
	eventually(t, "QUIC is used", func() bool { return near.get("/").body == viaQUIC })
}
