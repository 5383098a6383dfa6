// Package http3 tests HTTP/3 against other servers, and the choice between QUIC
// and TCP on an emulated link.
package http3

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/h3"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for began := time.Now(); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("never: " + what)
		}
	}
}

type reply struct {
	*http.Response
	content []byte
}

func send(ctx context.Context, rt http.RoundTripper, method, url string, body []byte) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	res, err := rt.RoundTrip(req)
	if err != nil {
		return reply{}, err
	}
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	return reply{res, content}, err
}

// site returns a directory with the files "small" and "large", and their content.
func site(t *testing.T) (dir string, files map[string][]byte) {
	dir, files = t.TempDir(), map[string][]byte{"small": make([]byte, 1000), "large": make([]byte, 8<<20)}
	for name, content := range files {
		rand.Read(content)
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir, files
}

// exercise asks a server of a site for everything, and returns one reply.
func exercise(t *testing.T, cert *peer.Cert, url string, files map[string][]byte) reply {
	rt := &evenkeel.Transport{TLSClientConfig: cert.Trust(), HTTP3: h3.New(h3.Always())}
	defer rt.Close()
	ctx := evenkeel.WithOptions(t.Context(), evenkeel.Options{Upload: evenkeel.UploadShared})
	onHTTP3 := func(method, name string, body []byte) (r reply) {
		eventually(t, method+" "+name+" on HTTP/3", func() bool {
			var err error
			r, err = send(ctx, rt, method, url+"/"+name, body)
			must(t, err)
			return r.ProtoMajor == 3
		})
		return r
	}
	small := onHTTP3(http.MethodGet, "small", nil)
	if large := onHTTP3(http.MethodGet, "large", nil); !bytes.Equal(small.content, files["small"]) || !bytes.Equal(large.content, files["large"]) {
		t.Errorf("got %d and %d bytes, and not the files", len(small.content), len(large.content))
	}
	if r := onHTTP3(http.MethodHead, "large", nil); r.ContentLength != int64(len(files["large"])) {
		t.Errorf("HEAD: %+v", r.Response)
	}
	if r := onHTTP3(http.MethodGet, "missing", nil); r.StatusCode != http.StatusNotFound {
		t.Errorf("missing: %s", r.Status)
	}
	if r := onHTTP3(http.MethodPost, "small", files["large"]); !bytes.Equal(r.content, files["small"]) {
		t.Errorf("POST: %s", r.Status)
	}

	var callers sync.WaitGroup
	var carried atomic.Int64
	for range 50 {
		callers.Go(func() {
			for i := range 20 {
				ctx, cancel := context.WithCancel(ctx)
				if i == 10 { // A download that is given up must not disturb the rest.
					time.AfterFunc(time.Millisecond, cancel)
					_, _ = send(ctx, rt, http.MethodGet, url+"/large", nil)
				} else if r, err := send(ctx, rt, http.MethodPost, url+"/small", files["small"]); err != nil || !bytes.Equal(r.content, files["small"]) {
					t.Errorf("under load: %d bytes, %v", len(r.content), err)
				} else if r.ProtoMajor == 3 {
					carried.Add(1)
				}
				cancel()
			}
		})
	}
	callers.Wait()
	if s := rt.Stats().Origins[0]; carried.Load() < 100 || s.Closes["protocol_error"]+s.Closes["broken"] > 0 {
		t.Errorf("%d on HTTP/3; %+v", carried.Load(), s)
	}
	return small
}

func TestCaddy(t *testing.T) {
	dir, files := site(t)
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	s := peer.Start(t, peer.Loopback, `
{
	admin off
	auto_https off
	persist_config off
}
https://{addr} {
	bind {host}
	tls {cert} {key}
	root * `+dir+`
	@post method POST
	method @post GET
	file_server
}
`, "caddy", "run", "--adapter", "caddyfile", "--config", "{config}")
	exercise(t, s.Cert, "https://"+s.Addr, files)
}

// ngtcp2's server, on nghttp3 and GnuTLS, has no TCP side, so one of Go's offers it.
func TestNgtcp2(t *testing.T) {
	program, cert := peer.Need(t, "gtlsserver"), peer.NewCert(t)
	dir, files := site(t)
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	port := fmt.Sprint(socket.LocalAddr().(*net.UDPAddr).Port)
	socket.Close()
	server := exec.CommandContext(t.Context(), program, "--quiet", "--send-trailers", "--max-streams-bidi=20", "--htdocs="+dir,
		"127.0.0.1", port, cert.KeyFile, cert.CertFile)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // It has been killed.

	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Alt-Svc", `h3=":`+port+`"`)
		_, _ = io.Copy(io.Discard, r.Body)
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
	front.EnableHTTP2, front.TLS = true, &tls.Config{Certificates: []tls.Certificate{cert.Pair}}
	front.StartTLS()
	defer front.Close()

	if r := exercise(t, cert, front.URL, files); !strings.Contains(r.Header.Get("Server"), "ngtcp2") || len(r.Trailer) == 0 {
		t.Errorf("header %v, trailer %v", r.Header, r.Trailer)
	}
}
