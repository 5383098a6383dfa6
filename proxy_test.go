package evenkeel_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

// egress is a proxy that sends every tunnel to one server, whatever it names,
// and answers forwarded requests itself. It refuses the password "wrong".
type egress struct {
	url    *url.URL
	target string

	mu    sync.Mutex
	asked []string // a verb, a target and any credentials
	heads []http.Header
}

func inEveryProxy(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https", "socks5", "socks5h"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

func newEgress(t *testing.T, scheme string, target *localServer) *egress {
	p := &egress{target: target.Listener.Addr().String()}
	var listener net.Listener
	switch scheme {
	case "http":
		listener = serveLocally(t, overCleartext, p.ServeHTTP).Listener
	case "https":
		listener = serveLocally(t, overHTTP2, p.ServeHTTP).Listener // h2 must not be offered to it
	default:
		var err error
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		go func() {
			for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
				go p.serveSOCKS(c)
			}
		}()
	}
	p.url = &url.URL{Scheme: scheme, Host: listener.Addr().String()}
	return p
}

func (p *egress) as(user, password string) *url.URL {
	return &url.URL{Scheme: p.url.Scheme, Host: p.url.Host, User: url.UserPassword(user, password)}
}

func (p *egress) admits(verb, target, credentials string, head http.Header) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked, p.heads = append(p.asked, strings.TrimSpace(verb+" "+target+" "+credentials)), append(p.heads, head)
	return !strings.HasSuffix(credentials, ":wrong")
}

func (p *egress) wantAsked(t *testing.T, want ...string) []http.Header {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.asked, want) {
		t.Fatalf("the proxy was asked %q, want %q", p.asked, want)
	}
	return p.heads
}

func (p *egress) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	credentials, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Proxy-Authorization"), "Basic "))
	switch {
	case !p.admits(r.Method, r.RequestURI, string(credentials), r.Header):
		rw.Header().Set("Proxy-Authenticate", "Basic")
		rw.WriteHeader(http.StatusProxyAuthRequired)
	case r.Method != http.MethodConnect:
		_, _ = io.WriteString(rw, "forwarded")
	default:
		if c, _, err := http.NewResponseController(rw).Hijack(); err == nil {
			p.join(c, "HTTP/1.1 200 Connection established\r\n\r\n")
		}
	}
}

// serveSOCKS follows RFC 1928 and RFC 1929, for targets that are names.
func (p *egress) serveSOCKS(c net.Conn) {
	defer c.Close()
	in := bufio.NewReader(c)
	take := func(n int) []byte {
		b := make([]byte, n)
		_, _ = io.ReadFull(in, b)
		return b
	}
	counted := func() string { return string(take(int(take(1)[0]))) }

	var credentials string
	if take(1); strings.Contains(counted(), "\x02") {
		_, _ = io.WriteString(c, "\x05\x02")
		take(1)
		if credentials = counted() + ":" + counted(); strings.HasSuffix(credentials, ":wrong") {
			_, _ = io.WriteString(c, "\x01\x01")
			return
		}
		_, _ = io.WriteString(c, "\x01\x00")
	} else {
		_, _ = io.WriteString(c, "\x05\x00")
	}
	if string(take(4)) == "\x05\x01\x00\x03" {
		p.admits(http.MethodConnect, fmt.Sprintf("%s:%d", counted(), binary.BigEndian.Uint16(take(2))), credentials, nil)
		p.join(c, "\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00")
	}
}

func (p *egress) join(c net.Conn, success string) {
	defer c.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	_, _ = io.WriteString(c, success)
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, c)
	}()
	_, _ = io.Copy(c, server)
}

// sayWhatLeaked answers with whatever it sees that was meant for the proxy.
func sayWhatLeaked(rw http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(rw, "origin"+r.Header.Get("Proxy-Authorization")+r.Header.Get("X-Proxy"))
}

func TestRequestsGoThroughEveryKindOfProxy(t *testing.T) {
	inEveryProxy(t, func(t *testing.T, scheme string) {
		inEveryFlavor(t, func(t *testing.T, f flavor) {
			p := newEgress(t, scheme, serveLocally(t, f, sayWhatLeaked))
			rt := localTransport(t)
			rt.Proxy = http.ProxyURL(p.as("user", "p@ss"))
			target, body, asked := simtest.SecureURL, "origin", []string{"CONNECT svc.test:443 user:p@ss"}
			switch {
			case f == overCleartext && strings.HasPrefix(scheme, "socks"):
				target, asked = simtest.PlainURL, []string{"CONNECT svc.test:80 user:p@ss"}
			case f == overCleartext:
				target, body, asked = simtest.PlainURL, "forwarded", slices.Repeat([]string{"GET http://svc.test/ user:p@ss"}, 3)
			}
			for range 3 {
				resp, got := mustGet(t, rt, target)
				if got != body || (resp.ProtoMajor == 2) != (f == overHTTP2) {
					t.Errorf("%q by %s, want %q", got, resp.Proto, body)
				}
				if f != overCleartext && (resp.TLS == nil || resp.TLS.ServerName != "svc.test") {
					t.Errorf("Response.TLS is not the origin's: %+v", resp.TLS)
				}
			}
			p.wantAsked(t, asked...)
			if stats := fmt.Sprintf("%+v", rt.Stats()); strings.Contains(stats, "user:") || !strings.Contains(stats, "Dials:1 ") {
				t.Errorf("want one dial and no credentials in %s", stats)
			}
		})
	})
}

func TestProxyUsersNeverShareATunnel(t *testing.T) {
	inEveryProxy(t, func(t *testing.T, scheme string) {
		p := newEgress(t, scheme, serveLocally(t, overHTTP2, simtest.SayOK))
		rt := localTransport(t)
		rt.Proxy = func(r *http.Request) (*url.URL, error) { return p.as("user", r.URL.RawQuery), nil }
		for _, password := range []string{"one", "two", "one", "two"} {
			mustGet(t, rt, simtest.SecureURL+"?"+password)
		}
		p.wantAsked(t, "CONNECT svc.test:443 user:one", "CONNECT svc.test:443 user:two")

		_, _, err := simtest.Fetch(rt, simtest.NewRequest(t.Context(), "GET", simtest.SecureURL+"?wrong", nil))
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), "authentication") || strings.Contains(err.Error(), "wrong") {
			t.Errorf("with a wrong password: %v", err)
		}
	})
}

func TestConnectHooks(t *testing.T) {
	errHook := errors.New("the hook says no")
	static := http.Header{"X-Proxy": {"static"}}
	for name, c := range map[string]struct {
		made             http.Header // by GetProxyConnectHeader
		makeErr, seenErr error
		password, sent   string
		status           int // that OnProxyConnectResponse sees
		err              string
	}{
		"a static header":       {sent: "static", status: 200},
		"a computed header":     {made: http.Header{"X-Proxy": {"computed"}}, sent: "computed", status: 200},
		"the header hook fails": {makeErr: errHook, err: errHook.Error()},
		"the reply hook fails":  {seenErr: errHook, sent: "static", status: 200, err: errHook.Error()},
		"the proxy refuses":     {password: "wrong", sent: "static", status: 407, err: "Proxy Authentication Required"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newEgress(t, "http", serveLocally(t, overTLS, sayWhatLeaked))
			rt := localTransport(t)
			rt.Proxy, rt.ProxyConnectHeader = http.ProxyURL(p.as("user", c.password)), static
			if c.made != nil || c.makeErr != nil {
				rt.GetProxyConnectHeader = func(_ context.Context, proxy *url.URL, target string) (http.Header, error) {
					if proxy.Host != p.url.Host || target != "svc.test:443" {
						t.Errorf("asked for a header to %s through %s", target, proxy.Host)
					}
					return c.made, c.makeErr
				}
			}
			var status int
			rt.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
				status = resp.StatusCode
				return c.seenErr
			}

			_, body, err := simtest.Fetch(rt, simtest.NewRequest(t.Context(), "GET", simtest.SecureURL, nil))
			if c.err == "" && body != "origin" || c.err != "" && (err == nil || err.Error() != c.err) {
				t.Errorf("%q and %v, want the error %q", body, err, c.err)
			}
			if status != c.status {
				t.Errorf("the hook saw status %d, want %d", status, c.status)
			}
			if len(static) != 1 || len(c.made) > 1 {
				t.Errorf("the caller's headers were changed: %v, %v", static, c.made)
			}
			if c.sent == "" {
				p.wantAsked(t)
			} else if got := p.wantAsked(t, "CONNECT svc.test:443 user:"+c.password)[0].Get("X-Proxy"); got != c.sent {
				t.Errorf("the proxy got X-Proxy %q, want %q", got, c.sent)
			}
		})
	}
}

func TestAFailingProxyIsNeverBypassed(t *testing.T) {
	origin := serveLocally(t, overTLS, simtest.SayOK)
	errChoice := errors.New("no proxy can be chosen")
	notTLS := newEgress(t, "http", origin).url.Host
	for name, proxy := range map[string]func(*http.Request) (*url.URL, error){
		"its choice fails":      func(*http.Request) (*url.URL, error) { return nil, errChoice },
		"its handshake fails":   http.ProxyURL(&url.URL{Scheme: "https", Host: notTLS}),
		"its scheme is unknown": http.ProxyURL(&url.URL{Scheme: "gopher", Host: notTLS}),
	} {
		rt := localTransport(t)
		rt.Proxy = proxy
		body := &simtest.SpyBody{Reader: strings.NewReader("data")}
		_, _, err := simtest.Fetch(rt, simtest.NewRequest(t.Context(), "POST", origin.URL, body))
		if op, ok := errors.AsType[*net.OpError](err); err != errChoice && (!ok || op.Op != "proxyconnect") {
			t.Errorf("%s: %v, want a proxyconnect error", name, err)
		}
		simtest.Within(t, name+": closes of the body", body.Closes.Load(), 1, 1)
	}
	simtest.Within(t, "conns to the origin", origin.conns.Load(), 0, 0)
}

func TestANilProxyMeansTheEnvironments(t *testing.T) {
	if direct := childsURL(); direct != "" {
		rt := localTransport(t)
		rt.Proxy = nil
		for _, c := range [][2]string{{simtest.PlainURL, "forwarded"}, {simtest.SecureURL, "ok"}, {direct, "ok"}} {
			if _, got := mustGet(t, rt, c[0]); got != c[1] {
				t.Errorf("%s gave %q, want %q", c[0], got, c[1])
			}
		}
		return
	}
	origin := serveLocally(t, overTLS, simtest.SayOK)
	p := newEgress(t, "http", origin)
	var env []string
	for name, value := range map[string]string{
		"HTTP_PROXY": p.as("plain", "a").String(), "HTTPS_PROXY": p.as("secure", "b").String(), "NO_PROXY": "proxy.test",
	} {
		env = append(env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	runInChild(t, named(origin.URL, "proxy.test"), env...)
	p.wantAsked(t, "GET http://svc.test/ plain:a", "CONNECT svc.test:443 secure:b")
}

func TestWithADialerANilProxyMeansNone(t *testing.T) {
	if daemon := childsURL(); daemon != "" {
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(daemon, "http://"))
		}
		for url, rt := range map[string]*evenkeel.Transport{simtest.PlainURL: {DialContext: dial}, simtest.SecureURL: {DialTLSContext: dial}} {
			if _, got := mustGet(t, rt, url); got != "GET / " {
				t.Errorf("for %s the daemon was sent %q", url, got)
			}
		}
		guarded := localTransport(t)
		guarded.Proxy, guarded.Dialer = nil, &net.Dialer{Control: func(string, string, syscall.RawConn) error { return nil }}
		if _, got := mustGet(t, guarded, named(daemon, "svc.test")); got != "GET / " {
			t.Errorf("with a Control hook the daemon was sent %q", got)
		}
		return
	}
	daemon := serveLocally(t, overCleartext, func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprint(rw, r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization"))
	})
	const proxy = "http://user:secret@127.0.0.1:1"
	runInChild(t, daemon.URL, "HTTP_PROXY="+proxy, "HTTPS_PROXY="+proxy, "NO_PROXY=", "no_proxy=")
}
