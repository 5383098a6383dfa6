//go:build unix

// Package proxy_test drives the built evenkeel command with real clients.
package proxy_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// binary is the path of the evenkeel command.
type binary string

func TestProxy(t *testing.T) {
	b := binary(peer.Evenkeel(t))
	t.Run("curl", b.curl)
	t.Run("HTTP/3", b.http3)
	t.Run("check", b.check)
	t.Run("signals", b.signals)
	t.Run("framing", b.framing)
	t.Run("memory", b.memory)
	t.Run("descriptors", b.descriptors)
	for name, viaProxy := range map[string]func(*testing.T, string) string{"one sidecar": b.one, "two sidecars": b.two, "two with HTTP/3": b.twoOnQUIC} {
		t.Run("gRPC through "+name, func(t *testing.T) { grpcCalls(t, viaProxy) })
		t.Run("WebSocket through "+name, func(t *testing.T) { webSocket(t, viaProxy) })
	}
}

// plain is a config for one upstream. Admission control is off, since this
// machine may be short of CPU for reasons of its own.
func plain(listener, upstream string) string {
	return fmt.Sprintf("listeners: [{address: '{addr}', routes: [{upstream: up, admission: false}], %s}]\nupstreams: {up: {%s}}\n", listener, upstream)
}

func (b binary) serve(t *testing.T, config string) *peer.Server {
	return peer.Start(t, peer.Loopback, config, string(b), "proxy", "--config", "{config}")
}

// one returns the address of a sidecar for the cleartext server at addr.
func (b binary) one(t *testing.T, addr string) string {
	return b.serve(t, plain("", "url: 'http://"+addr+"'")).Addr
}

// two is one for a pair of sidecars with mutual TLS between them.
func (b binary) two(t *testing.T, addr string) string {
	near, _ := b.pair(t, addr, false)
	return near.Addr
}

// twoOnQUIC is two with HTTP/3 for the requests that it can carry.
func (b binary) twoOnQUIC(t *testing.T, addr string) string {
	near, _ := b.pair(t, addr, true)
	return near.Addr
}

func (b binary) pair(t *testing.T, addr string, http3 bool) (near, far *peer.Server) {
	caller, when := peer.NewCert(t), map[bool]string{false: "off", true: "always"}[http3]
	far = b.serve(t, plain(fmt.Sprintf("http3: %t, tls: {cert: '{cert}', key: '{key}', client_ca: %q}", http3, caller.CertFile), "url: 'http://"+addr+"'"))
	return b.serve(t, plain("", fmt.Sprintf("url: 'https://%s', http3: %s, tls: {ca: %q, cert: %q, key: %q}",
		far.Addr, when, far.Cert.CertFile, caller.CertFile, caller.KeyFile))), far
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b binary) curl(t *testing.T) {
	curl, cert := peer.Need(t, "curl"), peer.NewCert(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/auth" {
			w.Header().Set("X-User", "alice")
			return
		}
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body)
		fmt.Fprintf(w, "%s %s %s %s %.4x", r.Proto, r.Header["Via"], r.RequestURI, r.Header["X-User"], sum.Sum(nil))
	}))
	server.EnableHTTP2, server.TLS = true, cert.Trust()
	server.TLS.Certificates = append(server.TLS.Certificates, cert.Pair)
	server.StartTLS()
	defer server.Close()

	flags := []string{"proxy", "--to", server.URL, "--ca", cert.CertFile, "--auth", server.URL + "/auth", "--auth-header", "x-user"}
	socket := filepath.Join(t.TempDir(), "s")
	tcp := peer.Start(t, peer.Loopback, "", string(b), append(flags, "--listen", "{port}")...)
	peer.Start(t, peer.Loopback, "", string(b), append(flags, "--listen", "unix:"+socket, "--admin", "{addr}")...)
	pair := b.two(t, b.serve(t, plain("", fmt.Sprintf("url: %q, tls: {ca: %q}", server.URL, cert.CertFile))).Addr)

	body := bytes.Repeat([]byte("payload "), 300_000)
	upload := filepath.Join(t.TempDir(), "upload")
	check(t, os.WriteFile(upload, body, 0o600))
	none, whole := fmt.Sprintf("%.4x", sha256.Sum256(nil)), fmt.Sprintf("%.4x", sha256.Sum256(body))
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"--path-as-is", "-H", "X-User: eve", tcp.Addr + "/a/..//%2f?x=%2B"}, "HTTP/2.0 [1.1 evenkeel] /a/..//%2f?x=%2B [alice] " + none},
		{[]string{"--http1.0", tcp.Addr}, "[1.0 evenkeel] / [alice] " + none},
		{[]string{"--http2", tcp.Addr}, "[1.1 evenkeel] / [alice] " + none},
		{[]string{"--http2-prior-knowledge", "--data-binary", "@" + upload, tcp.Addr}, "[2 evenkeel] / [alice] " + whole},
		{[]string{"-T", upload, tcp.Addr + "/expect"}, "/expect [alice] " + whole},
		{[]string{"-H", "Transfer-Encoding: chunked", "--data-binary", "@" + upload, tcp.Addr}, "/ [alice] " + whole},
		{[]string{"--unix-socket", socket, "http://localhost/unix"}, "/unix [alice] " + none},
		{[]string{pair}, "[1.1 evenkeel, 2 evenkeel, 1.1 evenkeel] / [] " + none},
	} {
		// With flags alone admission control is on, so a 503 is tried again.
		out, err := exec.Command(curl, append([]string{"-q", "-sSf", "--noproxy", "*", "--retry", "5"}, c.args...)...).CombinedOutput()
		if err != nil || !strings.HasSuffix(string(out), c.want) {
			t.Errorf("curl %q: got %q, %v; want %q", c.args, out, err, c.want)
		}
	}
}

func (b binary) check(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://me:hunter2@127.0.0.1:9")
	t.Setenv("NO_PROXY", "none")
	file := filepath.Join(t.TempDir(), "proxy.yaml")
	const good = "listeners: [{address: 8080, routes: [{upstream: up}]}]\nupstreams:\n  up:\n    url: http://localhost:3000\n"
	for _, c := range []struct {
		text, want string
		more       []string
		fails      bool
	}{
		{good, "-> http://localhost:3000/\nok\n", nil, false},
		{strings.Replace(good, "localhost", "service.test", 1), "upstream up is reached through the proxy http://127.0.0.1:9 (HTTP_PROXY)\nok\n", nil, false},
		{good + "    timeout: 5\n", file + ":5: timeout: 5 has no unit; write 5s or 5ms\n", nil, true},
		{good, "move the setting into the file\n", []string{"--admin", "9901"}, true},
	} {
		check(t, os.WriteFile(file, []byte(c.text), 0o600))
		out, err := exec.Command(string(b), append([]string{"proxy", "--check", "--config", file}, c.more...)...).CombinedOutput()
		if (err != nil) != c.fails || !strings.HasSuffix(string(out), c.want) {
			t.Errorf("got %q, %v; want %q", out, err, c.want)
		}
	}
}

func awaitLog(t *testing.T, s *peer.Server, text string, times int) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); strings.Count(s.Log(), text) < times; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%q was not logged %d times", text, times)
		}
	}
}

func post(url string) (string, error) {
	res, err := http.Post(url, "", strings.NewReader("body"))
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return string(body), err
}

func (b binary) signals(t *testing.T) {
	arrived, release := make(chan bool), make(chan bool)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/held") {
			arrived <- true
			<-release
		}
		fmt.Fprint(w, r.URL.Path)
	}))
	defer server.Close()
	s := b.serve(t, plain("", "url: '"+server.URL+"/v0'"))
	url := "http://" + s.Addr
	hangUp := func(config string) {
		check(t, os.WriteFile(filepath.Join(s.Dir, "config"), []byte(strings.Replace(config, "{addr}", s.Addr, 1)), 0o600))
		check(t, syscall.Kill(s.PID, syscall.SIGHUP))
	}

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for got := ""; got != "/v20/"; {
				var err error
				got, err = post(url)
				if err != nil || !strings.HasPrefix(got, "/v") {
					t.Errorf("got %q, %v", got, err)
					return
				}
			}
		})
	}
	for i := 1; i <= 20; i++ {
		hangUp(plain("", fmt.Sprintf("url: '%s/v%d', connect_timeout: %ds", server.URL, i, 30+i/2)))
		awaitLog(t, s, "reloaded the config", i)
	}
	callers.Wait()
	hangUp("listeners: [")
	awaitLog(t, s, "reload failed", 1)

	callers.Go(func() {
		if got, err := post(url + "/held"); err != nil || got != "/v20/held" {
			t.Errorf("during the drain: got %q, %v", got, err)
		}
	})
	<-arrived
	check(t, syscall.Kill(s.PID, syscall.SIGTERM))
	awaitLog(t, s, "draining", 1)
	close(release)
	callers.Wait()
	for deadline := time.Now().Add(20 * time.Second); syscall.Kill(s.PID, 0) == nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still running after the last request")
		}
	}
}
