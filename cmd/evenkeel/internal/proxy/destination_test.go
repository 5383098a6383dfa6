package proxy

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/net/dns/dnsmessage"

	"evenkeel.example/evenkeel/internal/memnet"
)

func egressTo(allow ...string) string {
	return fmt.Sprintf("access_log: stdout\nlisteners: {address: 0, egress: {allow: ['%s']}}", strings.Join(allow, "', '"))
}

// resolveAllToLoopback has the egress listener's DNS answer 127.0.0.1 for every name.
func (r *rig) resolveAllToLoopback() {
	answer := func(conn net.Conn) {
		defer conn.Close()
		var size uint16
		var m dnsmessage.Message
		if binary.Read(conn, binary.BigEndian, &size) != nil || m.Unpack(must(io.ReadAll(io.LimitReader(conn, int64(size))))) != nil {
			return
		}
		m.Response, m.Authoritative = true, true
		if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
		}
		packed := must(m.Pack())
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packed))), packed...))
	}
	for _, u := range r.plan.Load().upstreams {
		u.Client.Dialer.Resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go answer(far)
			return near, nil
		}}
	}
}

func TestEgressPoolsPlainRequests(t *testing.T) {
	t.Parallel()
	target, seen := recorder(t)
	host := "Api.test.:" + must(url.Parse(target)).Port()
	r := start(t, egressTo("http://"+host))
	r.resolveAllToLoopback()
	var first string
	for range 3 {
		r.raw("GET http://"+host+"//a%2f/../b?c HTTP/1.1\nHost: other.test\nProxy-Authorization: Basic eA==\nProxy-Connection: close\n\n").want(t, 200, "")
		got := <-seen
		if first == "" {
			first = got.RemoteAddr
		}
		if text := fmt.Sprintln(got.RemoteAddr, got.Host, got.RequestURI, got.Header); text != first+" "+host+" //a%2f/../b?c map[Via:[1.1 evenkeel]]\n" {
			t.Errorf("got %s", text)
		}
	}
	r.raw("GET http://"+host+"/ HTTP/1.1\nHost: x\nAuthorization: NTLM abc\n\n").want(t, 200, "")
	if got := <-seen; got.RemoteAddr == first {
		t.Error("a login was made on a shared connection")
	}
}

func TestEgressUnderAWildcardDialsTheNameAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket := memnet.Listen()
		server := &http.Server{Handler: says("in")}
		go server.Serve(socket) //nolint:errcheck // It ends with Close.
		defer server.Close()
		r := startWith(t, egressTo("http://*.example.test"), memnet.Listen())
		dialled := make(chan string, 2)
		transport := r.plan.Load().upstreams["egress/http://*.example.test:80"].Client.Transports[""]
		transport.Dialer = nil
		transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dialled <- addr
			return socket.DialContext(ctx, network, addr)
		}
		for host, want := range map[string]string{"A.example.test.": "a.example.test:80", "b.c.example.test:80": "b.c.example.test:80"} {
			r.raw("GET http://"+host+" HTTP/1.1\nHost: x\n\n").want(t, 200, "")
			if got := <-dialled; got != want {
				t.Errorf("%s led to %s", host, got)
			}
		}
	})
}

func TestEgressTunnels(t *testing.T) {
	t.Parallel()
	s := httptest.NewUnstartedServer(says("in"))
	s.EnableHTTP2 = true
	s.StartTLS()
	defer s.Close()
	plain, dead := backend(t, says("early")).Listener.Addr().String(), deadAddr(t)
	r := start(t, egressTo(s.URL, "https://"+plain, "https://"+dead))
	s.Client().Transport.(*http.Transport).Proxy = http.ProxyURL(must(url.Parse(r.url)))
	if res := r.read(s.Client().Get(s.URL)).want(t, 200, ""); res.ProtoMajor != 2 || res.body != "in" {
		t.Errorf("got %s %q", res.Proto, res.body)
	}
	s.Client().CloseIdleConnections()

	// Bytes that are sent ahead of the answer belong to the tunnel.
	w := r.dial("CONNECT " + plain + " HTTP/1.0\n\nGET / HTTP/1.0\n\n")
	if text := string(must(io.ReadAll(w))); !strings.HasPrefix(text, "HTTP/1.1 200 OK\r\n\r\nHTTP/1.0 200") || !strings.HasSuffix(text, "early") {
		t.Errorf("got %q", text)
	}
	w.Close()
	r.raw("CONNECT "+dead+" HTTP/1.1\n\n").want(t, 502, "connect_failed")
	r.stop()
	if log := r.stdout.String(); !strings.Contains(log, `"route":"https://`+plain) || !strings.Contains(log, `"status":200,"bytes_in":18,`) {
		t.Error(log)
	}
}

func TestEgressReachesNothingElse(t *testing.T) {
	t.Parallel()
	var conns atomic.Int32
	s := httptest.NewUnstartedServer(says("in"))
	s.Config.ConnState = func(net.Conn, http.ConnState) { conns.Add(1) }
	s.Start()
	defer s.Close()
	port := strings.NewReplacer("PORT", must(url.Parse(s.URL)).Port())
	r := start(t, port.Replace(egressTo("http://plain.test:PORT", "https://secure.test:PORT", "http://*.wild.test:PORT", "https://*.wild.test:PORT")))
	r.resolveAllToLoopback()
	for head, want := range map[string]*failure{
		"GET http://127.0.0.1:PORT/ HTTP/1.1":                            notAllowed,
		"GET http://secure.test:PORT/ HTTP/1.1":                          notAllowed,
		"GET http://wild.test:PORT/ HTTP/1.1":                            notAllowed,
		"CONNECT plain.test:PORT HTTP/1.1":                               notAllowed,
		"CONNECT 127.0.0.1:PORT HTTP/1.1":                                notAllowed,
		"GET / HTTP/1.1":                                                 notProxyRequest,
		"GET /http://plain.test:PORT/ HTTP/1.1":                          notProxyRequest,
		"OPTIONS * HTTP/1.1":                                             notProxyRequest,
		"GET http:///x HTTP/1.1":                                         badTarget,
		"GET http://plain.test:PORT@127.0.0.1:PORT/ HTTP/1.1":            badTarget,
		"CONNECT x@secure.test:PORT HTTP/1.1":                            badTarget,
		"CONNECT secure.test:PORT/x HTTP/1.1":                            badTarget,
		"CONNECT secure.test:PORT HTTP/1.1\nContent-Length: 1":           badFraming,
		"GET http://a.wild.test:PORT/ HTTP/1.1":                          localAddress,
		"GET https://a.wild.test:PORT/ HTTP/1.1":                         localAddress,
		"GET http://a.wild.test:PORT/ HTTP/1.1\nAuthorization: NTLM abc": localAddress,
		"CONNECT a.wild.test:PORT HTTP/1.1":                              localAddress,
	} {
		if got := r.raw(port.Replace(head + "\nHost: plain.test:PORT\n\nx")); got.StatusCode != want.status || got.reason() != want.reason {
			t.Errorf("%s: got %d %s, want %s", head, got.StatusCode, got.reason(), want.reason)
		}
	}
	req := r.request("GET", "/", nil)
	req.Host = port.Replace("plain.test:PORT")
	r.do(r.h2, req).want(t, 403, "not_proxy_request")

	w := r.dial(port.Replace("CONNECT 127.0.0.1:PORT HTTP/1.1\n\nGET http://plain.test:PORT/ HTTP/1.1\nHost: x\n\n"))
	w.reply().want(t, 403, "not_allowed")
	if rest := must(io.ReadAll(w.in)); len(rest) > 0 {
		t.Errorf("a refused tunnel's bytes were answered: %q", rest)
	}
	w.Close()
	r.mustReload(egressTo("http://other.test"))
	r.raw(port.Replace("GET http://plain.test:PORT/ HTTP/1.1\nHost: x\n\n")).want(t, 403, "not_allowed")
	if conns.Load() != 0 {
		t.Error("the server was reached")
	}
}
