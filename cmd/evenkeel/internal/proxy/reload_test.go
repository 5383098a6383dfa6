package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func TestNoRequestIsLostOverTwentyReloads(t *testing.T) {
	t.Parallel()
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) }
	a, b := backend(t, echo), backend(t, echo)
	auth := "auth: {url: " + backend(t, says("")).URL + "}"
	versions := []string{
		simple(a.URL, "", ""),
		simple(a.URL, auth, ""),
		simple(b.URL, "", "protocol: http2"),
		simple("http://up.test", "", "addresses: ['"+a.Listener.Addr().String()+"']"),
		simple("http://up.test", auth, "addresses: ['"+b.Listener.Addr().String()+"'], health: {path: /, timeout: 1m}"),
	}
	r := start(t, versions[0])
	done, served := make(chan struct{}), make(chan struct{})
	var callers sync.WaitGroup
	for i := range 8 {
		client := []*http.Client{{Transport: &http.Transport{}}, r.h2}[i%2]
		callers.Go(func() {
			defer client.CloseIdleConnections()
			for {
				// It is a POST, so that no client would hide a loss by sending it again.
				if res, err := client.Post(r.url, "", strings.NewReader("body")); err != nil {
					t.Error(err)
				} else if body, err := io.ReadAll(res.Body); err != nil || string(body) != "body" {
					t.Errorf("got %d %q, %v", res.StatusCode, body, err)
				}
				select {
				case served <- struct{}{}:
				case <-done:
					return
				}
			}
		})
	}
	for i := range 20 * 50 {
		<-served
		if i%50 == 10 {
			r.mustReload(versions[(1+i/50)%len(versions)])
		}
	}
	close(done)
	callers.Wait()
}

func TestReloadKeepsThePoolsAndTheLastGoodConfig(t *testing.T) {
	t.Parallel()
	up := backend(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr, r.URL.Path) })
	r := start(t, simple(up.URL, "", ""))
	conn := r.get("/").body
	r.mustReload(simple(up.URL, "rewrite: /new", "timeout: 9s"))
	for name, yaml := range map[string]string{
		"syntax":      "listeners: [",
		"port in use": strings.Replace(simple(up.URL, "", ""), "address: 0", "address: '"+up.Listener.Addr().String()+"'", 1),
		"certificate": simple("https://up.test", "", "tls: {ca: missing.pem}"),
		"access log":  simple(up.URL, "", "") + "access_log: missing/access.log",
	} {
		if r.Reload(func() (*config.Config, error) { return parse("%s", yaml) }) == nil {
			t.Errorf("%s: reloaded", name)
		}
		if got := r.get("/").body; got != conn+"new/" {
			t.Errorf("%s: got %s after %s", name, got, conn)
		}
	}
}

func TestReloadMovesAListener(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan bool), make(chan bool)
	yaml := simple(backend(t, func(http.ResponseWriter, *http.Request) { arrived <- true; <-release }).URL, "", "")
	r := start(t, yaml)
	w := r.dial("GET / HTTP/1.1\nHost: a\n\n")
	<-arrived
	r.mustReload(strings.Replace(yaml, "address: 0", "address: 'localhost:0'", 1))
	close(release)
	if !w.reply().want(t, 200, "").Close {
		t.Error("the old listener's caller was not told to leave")
	}
	go func() { <-arrived }()
	r.read(r.h1.Get("http://"+r.Addr(config.Address{Network: "tcp", Addr: "localhost:0"}).String())).want(t, 200, "")
}

func TestDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", "")+"drain_timeout: 10s", func(w http.ResponseWriter, r *http.Request) {
			if r.Header["Upgrade"] != nil {
				upgrading(func(conn net.Conn, in *bufio.Reader) { _, _ = io.Copy(conn, in) })(w, r)
			} else if r.URL.Path == "/slow" {
				time.Sleep(5 * time.Second)
			}
		})
		slow, busy, tunnel := r.dial("GET /slow HTTP/1.1\nHost: a\n\n"), r.dial("GET / HTTP/1.1\nHost: a\n\n"), r.dial(upgradeRequest)
		busy.reply()
		must(http.ReadResponse(tunnel.in, nil))
		began := time.Now()
		go r.stop()
		time.Sleep(100 * time.Millisecond)
		if _, err := r.connect(); err == nil {
			t.Error("still accepting")
		}
		busy.send("GET / HTTP/1.1\nHost: a\n\n")
		if !busy.reply().want(t, 200, "").Close || !slow.reply().want(t, 200, "").Close {
			t.Error("callers were not told to leave")
		}
		tunnel.send("alive")
		if got, _ := io.ReadAll(tunnel.in); string(got) != "alive" || time.Since(began) != 10*time.Second {
			t.Errorf("the tunnel gave %q and ended after %v", got, time.Since(began))
		}
	})
}

func TestSidecarsWithMutualTLSAndRotation(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	server, client := newIdentity(t), newIdentity(t)
	far := start(t, fmt.Sprintf("listeners: [{address: 0, tls: {cert: %q, key: %q, client_ca: %q}, routes: [{upstream: up}]}]\nupstreams: {up: {url: %q}}",
		server.cert, server.key, client.cert, url))
	near := start(t, simple("https://service.test", "", fmt.Sprintf("addresses: %q, tls: {ca: %q, cert: %q, key: %q}", far.addr, server.cert, client.cert, client.key)))
	near.get("/").want(t, 200, "")
	if via := (<-seen).Header.Get("Via"); via != "1.1 evenkeel, 2 evenkeel" {
		t.Errorf("got Via %q", via)
	}
	if res := start(t, simple("https://"+far.addr, "", fmt.Sprintf("tls: {ca: %q}", server.cert))).get("/"); res.StatusCode != http.StatusBadGateway {
		t.Errorf("without a certificate: got %d", res.StatusCode)
	}
	far.raw("GET / HTTP/1.1\nHost: a\n\n").want(t, 400, "")

	old := server.trust()
	old.Certificates = []tls.Certificate{client.pair}
	conn := must(tls.Dial("tcp", far.addr, old))
	defer conn.Close()
	stale := &wire{conn, bufio.NewReader(conn), far}
	stale.send("GET / HTTP/1.1\nHost: a\n\n")
	stale.reply().want(t, 200, "")
	if (<-seen).Header.Get("X-Forwarded-Proto") != "https" {
		t.Error("HTTP/1.1 over TLS was not seen as secure")
	}

	writeIdentity(t, filepath.Dir(server.cert))
	writeIdentity(t, filepath.Dir(client.cert))
	must(far.refreshCertificates())
	must(near.refreshCertificates())
	near.get("/").want(t, 200, "")
	stale.send("GET / HTTP/1.1\nHost: a\n\n")
	if !stale.reply().Close {
		t.Error("a caller whose authority is no longer trusted kept its connection")
	}
	if conn, err := tls.Dial("tcp", far.addr, old); err == nil {
		conn.Close()
		t.Error("the old certificate is still served")
	}
}

func TestCertificateFilesAreWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id := newIdentity(t)
		r := startInMemory(t, fmt.Sprintf("listeners: [{address: 0, tls: {cert: %q, key: %q}, routes: [{upstream: up}]}]\nupstreams: {up: {url: up.test}}", id.cert, id.key), says(""))
		serves := func(id identity) bool {
			time.Sleep(certificateInterval + time.Second)
			c := id.trust()
			c.ServerName = "service.test"
			conn := tls.Client(must(r.connect()), c)
			defer conn.Close()
			return conn.Handshake() == nil
		}
		if err := os.WriteFile(id.key, []byte("half written"), 0o600); err != nil || !serves(id) {
			t.Errorf("a broken key ended the good one (%v)", err)
		}
		if !serves(writeIdentity(t, filepath.Dir(id.cert))) {
			t.Error("the new certificate is not served")
		}
	})
}

func TestHealthChecksSteerRequests(t *testing.T) {
	t.Parallel()
	var sick [2]atomic.Bool
	var addrs [2]string
	for i := range addrs {
		addrs[i] = backend(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/healthz" && sick[i].Load() || r.Host != "up.test" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, i)
		}).Listener.Addr().String()
	}
	r := start(t, simple("http://up.test", "", fmt.Sprintf("addresses: [%q, %q], health: {path: /healthz, interval: 10ms, timeout: 1m}", addrs[0], addrs[1])))
	only := func(want string) func() bool {
		return func() bool {
			for range 20 {
				if res := r.get("/"); res.body != want && res.reason() != want {
					return false
				}
			}
			return true
		}
	}
	sick[0].Store(true)
	eventually(t, "the healthy address gets all", only("1"))
	sick[1].Store(true)
	eventually(t, "requests are refused", only("no_healthy_address"))
	sick[0].Store(false)
	eventually(t, "the recovered address gets all", only("0"))
}

func TestOwnZoneIsPreferred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", "addresses: [127.0.1.1, 127.0.2.1]")+"zones: {a: 127.0.1.0/24, b: 127.0.2.0/24}\nzone: b\naccess_log: stdout", says(""))
		for range 20 {
			r.get("/").want(t, 200, "")
		}
		time.Sleep(time.Second)
		if n := strings.Count(r.stdout.String(), `"upstream_address":"127.0.2.1:80"`); n != 20 {
			t.Errorf("%d of 20 stayed in the zone:\n%s", n, r.stdout.String())
		}
	})
}

func TestQuietUpstreamForgetsARemovedAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		yaml := func(addr string) string {
			return simple("http://up.test", "", "addresses: "+addr) + "access_log: stdout"
		}
		r := startInMemory(t, yaml("127.0.1.1"), says(""))
		r.get("/").want(t, 200, "")
		r.mustReload(yaml("127.0.2.1"))
		time.Sleep(3 * time.Second)
		r.get("/").want(t, 200, "")
		time.Sleep(time.Second)
		if log := r.stdout.String(); !strings.Contains(log, `"upstream_address":"127.0.2.1:80"`) {
			t.Errorf("the new address was not used:\n%s", log)
		}
	})
}
