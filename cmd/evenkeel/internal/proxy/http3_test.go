package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// secured is a config whose first listener is cleartext, and whose second has
// TLS and more keys. Both lead to the one upstream.
func secured(id identity, tlsKeys, listener, url, upstream string) string {
	return fmt.Sprintf("listeners:\n- {address: 'localhost:0', routes: &r [{upstream: up}]}\n"+
		"- {address: 0, routes: *r, tls: {cert: %q, key: %q, %s}, %s}\nupstreams: {up: {url: %q, %s}}\n",
		id.cert, id.key, tlsKeys, listener, url, upstream)
}

func (r *rig) securedAddr() string {
	return r.Addr(config.Address{Network: "tcp", Addr: "127.0.0.1:0"}).String()
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// overQUIC is quic-go's client, which takes every request to the secured listener.
func (r *rig) overQUIC(trust *tls.Config) *http.Client {
	addr := r.securedAddr()
	transport := &http3.Transport{TLSClientConfig: trust, DisableCompression: true, QUICConfig: &quic.Config{HandshakeIdleTimeout: time.Minute}}
	r.t.Cleanup(func() { transport.Close() })
	return &http.Client{Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		req.URL.Scheme, req.URL.Host = "https", addr
		return transport.RoundTrip(req)
	})}
}

func tellsVia(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, r.Header.Get("Via"))
}

const viaQUIC = "1.1 evenkeel, 3 evenkeel"

func TestHTTP3RequestIsForwardedLikeAnyOther(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	url, seen := recorder(t)
	r := start(t, secured(id, "", "http3: true", url, ""))
	client := r.overQUIC(id.trust())

	const target = "/a%2fb/%7E?x=%2B&&y"
	r.do(client, r.request("GET", target, nil, "X-Forwarded-For", "192.0.2.1")).want(t, 200, "")
	got := <-seen
	if text := fmt.Sprint(got.RequestURI, got.Header["Via"], got.Header["X-Forwarded-For"], got.Header["X-Forwarded-Proto"]); text != target+"[3 evenkeel] [127.0.0.1] [https]" {
		t.Errorf("got %s", text)
	}
	r.do(client, r.request("CONNECT", "", nil)).want(t, 405, "method_not_allowed")
	r.do(client, r.request("POST", "/", strings.NewReader("message"), "Content-Type", "application/grpc")).want(t, 200, "")
	if got := <-seen; got.ProtoMajor != 2 {
		t.Errorf("gRPC went on %s", got.Proto)
	}
	if res, err := client.Do(r.request("GET", "/", nil, "X-Big", strings.Repeat("x", 70<<10))); err == nil {
		r.read(res, err).want(t, 431, "")
	}
}

func TestHTTP3GETIsRetriedUnlessItHasABody(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	var calls atomic.Int32
	r := start(t, secured(id, "", "http3: true", backend(t, func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write(body)
	}).URL, "retries: 1"))
	client := r.overQUIC(id.trust())
	r.do(client, r.request("GET", "/", nil)).want(t, 200, "")
	calls.Store(0)
	if res := r.do(client, r.request("GET", "/", io.MultiReader(strings.NewReader("query")))).want(t, 503, ""); res.body != "query" {
		t.Errorf("got %q", res.body)
	}
}

func TestHTTP3IsOfferedOnlyWhileItIsOn(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	url := backend(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Alt-Svc", "upstream's") }).URL
	r := start(t, secured(id, "", "", url, ""))
	tcp := &http.Client{Transport: &http.Transport{TLSClientConfig: id.trust(), DisableKeepAlives: true}}
	_, port, _ := net.SplitHostPort(r.securedAddr())
	for _, c := range []struct{ keys, offer string }{
		{"http3: true", `h3=":` + port + `"; ma=3600`},
		{"http3: false", "upstream's"},
		{"http3: true, http3_advertised_port: 443", `h3=":443"; ma=3600`},
	} {
		err := r.Reload(func() (*config.Config, error) { return parse("%s", secured(id, "", c.keys, url, "")) })
		if err != nil && strings.Contains(err.Error(), "listen udp") {
			t.Skip("another program has the UDP port of this number")
		}
		if got := r.read(tcp.Get("https://" + r.securedAddr())).Header.Get("Alt-Svc"); got != c.offer {
			t.Errorf("%s: offered %q", c.keys, got)
		}
		res, err := r.overQUIC(id.trust()).Get(r.url)
		if err == nil {
			res.Body.Close()
		}
		if (err == nil) != strings.HasPrefix(c.offer, "h3") {
			t.Errorf("%s: on QUIC: %v", c.keys, err)
		}
	}
}

func TestTakenUDPPortFailsTheReload(t *testing.T) {
	t.Parallel()
	id, url := newIdentity(t), backend(t, says("")).URL
	r := start(t, secured(id, "", "", url, ""))
	if taken, err := net.ListenPacket("udp", r.securedAddr()); err == nil { // If this fails, the port is taken already.
		defer taken.Close()
	}
	err := r.Reload(func() (*config.Config, error) { return parse("%s", secured(id, "", "http3: true", url, "")) })
	if err == nil || !strings.HasPrefix(err.Error(), "http3: listen udp") {
		t.Errorf("got %v", err)
	}
	r.get("/").want(t, 200, "")
}

func TestHTTP3FollowsTheListenersCertificates(t *testing.T) {
	t.Parallel()
	server, first, second := newIdentity(t), newIdentity(t), newIdentity(t)
	url := backend(t, says("")).URL
	yaml := func(server, caller identity) string {
		return secured(server, fmt.Sprintf("client_ca: %q", caller.cert), "http3: true", url, "")
	}
	as := func(caller, server identity) *tls.Config {
		c := server.trust()
		c.Certificates, c.ClientSessionCache = []tls.Certificate{caller.pair}, tls.NewLRUClientSessionCache(1)
		return c
	}
	r := start(t, yaml(server, first))
	served := func(c *http.Client) bool {
		res, err := c.Get(r.url)
		return err == nil && r.read(res, nil).StatusCode == http.StatusOK
	}
	resuming := as(first, server)
	established := r.overQUIC(resuming)
	if !served(established) || served(r.overQUIC(server.trust())) || served(r.overQUIC(as(second, server))) {
		t.Fatal("the listed caller, and no other, must be served")
	}
	eventually(t, "a session is resumed", func() bool { return r.read(r.overQUIC(resuming).Get(r.url)).TLS.DidResume })

	r.mustReload(yaml(server, second))
	if served(r.overQUIC(resuming)) || !served(r.overQUIC(as(second, server))) {
		t.Error("the old authority still counts, or the new one does not")
	}
	eventually(t, "the old caller's connection is ended", func() bool { return !served(established) })

	renewed := newIdentity(t)
	r.mustReload(yaml(renewed, second))
	if !served(r.overQUIC(as(second, renewed))) {
		t.Error("the renewed certificate is not served")
	}
}

func TestHTTP3Drain(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	arrived, release := make(chan bool), make(chan bool)
	url := backend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			arrived <- true
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		fmt.Fprint(w, "whole")
	}).URL
	for _, limit := range []string{"1h", "1ms"} {
		r := start(t, secured(id, "", "http3: true", url, "")+"drain_timeout: "+limit)
		addr, client, late := r.securedAddr(), r.overQUIC(id.trust()), r.overQUIC(id.trust())
		// This caller speaks no HTTP/3, so it will not leave when it is told to.
		trust := id.trust()
		trust.NextProtos = []string{"h3"}
		deaf := must(quic.DialAddr(t.Context(), addr, trust, nil))
		must(deaf.AcceptUniStream(t.Context()))

		var caller sync.WaitGroup
		caller.Go(func() {
			var body []byte
			res, err := client.Get(r.url + "/held")
			if err == nil {
				body, err = io.ReadAll(res.Body)
				res.Body.Close()
			}
			if (string(body) == "whole") != (limit == "1h") {
				t.Errorf("with %s to drain: got %q, %v", limit, body, err)
			}
		})
		<-arrived
		caller.Go(r.stop)
		<-deaf.Context().Done()
		if limit == "1h" {
			if res, err := late.Get(r.url); err == nil {
				t.Errorf("a new connection was served: %d", r.read(res, nil).StatusCode)
			}
			release <- true
		}
		caller.Wait()
	}
}

// quicPair starts two sidecars with mutual TLS and returns the near one's config too.
func quicPair(t *testing.T, url string) (near, far *rig, farYAML, nearYAML string) {
	server, caller := newIdentity(t), newIdentity(t)
	farYAML = secured(server, fmt.Sprintf("client_ca: %q", caller.cert), "http3: true", url, "")
	far = start(t, farYAML)
	nearYAML = simple("https://service.test", "", fmt.Sprintf("addresses: %q, http3: always, tls: {ca: %q, cert: %q, key: %q}",
		far.securedAddr(), server.cert, caller.cert, caller.key))
	return start(t, nearYAML), far, farYAML, nearYAML
}

func TestTwoSidecarsOverQUICLoseNothingToReloads(t *testing.T) {
	t.Parallel()
	near, far, farYAML, nearYAML := quicPair(t, backend(t, tellsVia).URL)
	eventually(t, "QUIC is used", func() bool { return near.get("/").body == viaQUIC })
	if offer := near.get("/").Header["Alt-Svc"]; offer != nil {
		t.Errorf("the caller was offered %q", offer)
	}

	var callers sync.WaitGroup
	var over atomic.Bool
	var onQUIC, onTCP atomic.Int64
	defer callers.Wait()
	defer over.Store(true)
	for range 4 {
		callers.Go(func() {
			for !over.Load() {
				res, err := near.h1.Post(near.url, "", strings.NewReader("once"))
				if err != nil {
					t.Error(err)
					return
				}
				body, err := io.ReadAll(res.Body)
				res.Body.Close()
				if err != nil || res.StatusCode != http.StatusOK {
					t.Errorf("got %d %q, %v", res.StatusCode, body, err)
					return
				}
				map[bool]*atomic.Int64{true: &onQUIC, false: &onTCP}[string(body) == viaQUIC].Add(1)
			}
		})
	}
	more := func(what string, count *atomic.Int64) {
		before := count.Load()
		eventually(t, what, func() bool { return count.Load() > before+10 || t.Failed() })
	}
	for range 10 {
		far.mustReload(farYAML)
		near.mustReload(nearYAML)
		more("QUIC is still used", &onQUIC)
	}
	far.mustReload(strings.Replace(farYAML, "http3: true", "http3: false", 1))
	more("TCP takes over", &onTCP)
}

func TestUpstreamsHTTP3ChoiceReachesItsTransport(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	url := backend(t, says("")).URL
	offering, silent := start(t, secured(id, "", "http3: true", url, "")), start(t, secured(id, "", "", url, ""))
	for _, c := range []struct {
		mode    string
		far     *rig
		offered bool
	}{{"auto", offering, true}, {"auto", silent, false}, {"known", silent, true}} {
		near := start(t, simple("https://"+c.far.securedAddr(), "", fmt.Sprintf("http3: %s, tls: {ca: %q}", c.mode, id.cert)))
		near.get("/").want(t, 200, "")
		decisions := fmt.Sprint(near.plan.Load().upstreams["up"].Client.Transports[""].Stats().Origins[0].Decisions)
		if !strings.Contains(decisions, "{http3 ") || strings.Contains(decisions, "does not offer") == c.offered {
			t.Errorf("%s: %s", c.mode, decisions)
		}
	}
}
