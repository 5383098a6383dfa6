//go:build unix

package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

func awaitQUIC(t *testing.T, addr string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		if got, err := post("http://" + addr); got == "1.1 evenkeel, 3 evenkeel body" {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("QUIC was never used: got %q, %v", got, err)
		}
	}
}

func (b binary) http3(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s", r.Header.Get("Via"), body)
	}))
	defer server.Close()
	far := b.serve(t, plain("http3: true, tls: {cert: '{cert}', key: '{key}'}", "url: '"+server.URL+"'"))

	t.Run("by the flag", func(t *testing.T) {
		awaitQUIC(t, peer.Start(t, peer.Loopback, "", string(b), "proxy", "--listen", "{port}", "--to", "https://"+far.Addr, "--ca", far.Cert.CertFile, "--http3=always").Addr)
	})
	t.Run("ngtcp2", func(t *testing.T) { // This client is not built on quic-go.
		client, dir := peer.Need(t, "gtlsclient"), t.TempDir()
		host, port, _ := net.SplitHostPort(far.Addr)
		body := strings.Repeat("payload ", 100_000)
		check(t, os.WriteFile(filepath.Join(dir, "upload"), []byte(body), 0o600))
		for want, args := range map[string][]string{"3 evenkeel ": nil, "3 evenkeel " + body: {"-m", "POST", "-d", filepath.Join(dir, "upload")}} {
			args = append(args, "-q", "--exit-on-all-streams-close", "--download", dir, host, port, "https://"+far.Addr+"/reply")
			out, err := exec.Command(client, args...).CombinedOutput()
			if got, _ := os.ReadFile(filepath.Join(dir, "reply")); err != nil || string(got) != want {
				t.Errorf("got %d bytes of %d: %v: %s", len(got), len(want), err, out)
			}
		}
	})
	t.Run("memory", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("reads /proc")
		}
		near, far := b.pair(t, server.Listener.Addr().String(), true)
		awaitQUIC(t, near.Addr)
		for name, s := range map[string]*peer.Server{"near": near, "far": far} {
			checkIdleMemory(t, "the "+name+" sidecar", s.PID)
		}
	})
}
