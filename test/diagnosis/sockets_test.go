package diagnosis

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose/sockets"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// sendWaves makes 20 waves of 25 requests at once, and returns the server's
// host:port. The server answers only whole waves, so each needs 25 connections.
func sendWaves(t *testing.T, transport http.RoundTripper) string {
	const waves, size = 20, 25
	arrived, release := make(chan struct{}, size), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		fmt.Fprint(w, "ok")
	}))
	t.Cleanup(server.Close)
	client := http.Client{Transport: transport}
	for range waves {
		var wg sync.WaitGroup
		for range size {
			wg.Go(func() {
				resp, err := client.Get(server.URL)
				if err != nil {
					panic(err) // The wave could never be whole.
				}
				defer resp.Body.Close()
				_, _ = io.Copy(io.Discard, resp.Body)
			})
		}
		for range size {
			<-arrived
		}
		for range size {
			release <- struct{}{}
		}
		wg.Wait()
	}
	return server.Listener.Addr().String()
}

func (c command) testSockets(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("sockets needs Linux")
	}
	churning := sendWaves(t, http.DefaultTransport)
	for _, args := range [][]string{{"sockets"}, {"sockets", "--pid", fmt.Sprint(os.Getpid())}} {
		var r sockets.Report
		c.json(t, &r, args...)
		if !slices.ContainsFunc(r.Findings, func(f diagnose.Finding) bool { return f.ID == "connection-churn" && f.Peer == churning }) {
			t.Errorf("%q does not name %s: %+v", args, churning, r.Findings)
		}
	}
	if out, _, _ := c.run(t, "sockets"); !strings.Contains(out, "connection-churn  "+churning) {
		t.Errorf("the text does not name %s:\n%s", churning, out)
	}

	t.Run("another namespace", func(t *testing.T) {
		site := peer.Across(t, link.Config{})
		if err := site.Do(func() error {
			return os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("40000 40099"), 0)
		}); err != nil {
			peer.Missing(t, "cannot set a namespace's port range: %v", err)
		}
		server := peer.Nginx(t, site, "server { listen {addr}; }")
		for range 60 {
			if err := site.Do(func() error {
				conn, err := net.Dial("tcp", server.Addr)
				if err == nil {
					t.Cleanup(func() { conn.Close() })
				}
				return err
			}); err != nil {
				t.Fatal(err)
			}
		}
		var r sockets.Report
		c.json(t, &r, "sockets", "--pid", fmt.Sprint(server.PID))
		if r.PortRange != (sockets.PortRange{First: 40000, Last: 40099}) || len(r.Peers) != 1 || r.Peers[0].Addr.String() != server.Addr ||
			r.Peers[0].Direction != "inbound" || len(r.Findings) > 0 {
			t.Errorf("got %+v, want only nginx's inbound sockets, and its namespace's range", r)
		}
	})

	t.Run("watch", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), string(c), "sockets", "--watch", "--json")
		out, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("cannot start the command")
		}
		reports := json.NewDecoder(out)
		for range 2 {
			if err := reports.Decode(new(sockets.Report)); err != nil {
				t.Error(err)
			}
		}
		_ = cmd.Process.Signal(os.Interrupt)
		_, _ = io.Copy(io.Discard, out)
		if err := cmd.Wait(); err != nil {
			t.Errorf("after an interrupt: %v", err)
		}
	})
}
