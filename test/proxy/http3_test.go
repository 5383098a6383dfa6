//go:build unix

package proxy_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"evenkeel.example/evenkeel/test/internal/peer"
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
	t.Run("curl", func(t *testing.T) {
		curl := peer.Need(t, "curl")
		if features, _ := exec.Command(curl, "-V").Output(); !bytes.Contains(features, []byte("HTTP3")) {
			t.Skip("this curl has no HTTP/3")
		}
		for want, args := range map[string][]string{"3 evenkeel ": nil, "3 evenkeel body": {"-d", "body"}} {
			args = append([]string{"-q", "-sSf", "--noproxy", "*", "--http3-only", "--cacert", far.Cert.CertFile, "https://" + far.Addr}, args...)
			if out, err := exec.Command(curl, args...).CombinedOutput(); err != nil || string(out) != want {
				t.Errorf("got %q, %v; want %q", out, err, want)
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
			idle := megabytes(t, s.PID, "VmRSS")
			if t.Logf("the %s sidecar has %.1f MB resident", name, idle); idle > 30 {
				t.Error("want at most 30 MB")
			}
		}
	})
}
