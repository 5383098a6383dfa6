package proxy

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// serveSocket serves on a Unix socket of the test's own, and returns its path.
func serveSocket(t *testing.T, handler http.HandlerFunc) string {
	dir := must(os.MkdirTemp("", "a b%")) // The name of a test's own folder may be too long for a socket.
	path := filepath.Join(dir, "App.sock")
	server := &http.Server{Handler: handler, Protocols: cleartextH2()}
	server.Protocols.SetHTTP1(true)
	go server.Serve(must(net.Listen("unix", path))) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() {
		server.Close()
		os.RemoveAll(dir)
	})
	return path
}

func TestUnixSocketUpstream(t *testing.T) {
	t.Parallel()
	path := serveSocket(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, " ", r.Proto) })
	for keys, want := range map[string]string{"": "app HTTP/1.1", "protocol: http2": "app HTTP/2.0"} {
		r := start(t, "access_log: stdout\n"+simple("http://app", "", fmt.Sprintf("addresses: %q, %s", "unix:"+path, keys)))
		for _, login := range []string{"", "NTLM abcd"} {
			if got := r.get("/", "Authorization", login).want(t, 200, "").body; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		r.mustReload(simple("http://app", "", fmt.Sprintf("addresses: %q", "unix:"+serveSocket(t, says("new")))) + "access_log: stdout")
		eventually(t, "the new socket is used", func() bool { return r.get("/").body == "new" })
		r.stop()
		if log := r.stdout.String(); !strings.Contains(log, fmt.Sprintf(`"upstream_address":%q`, "unix:"+path)) {
			t.Errorf("the log does not name the socket:\n%s", log)
		}
	}
	start(t, simple("http://app", "", fmt.Sprintf("addresses: %q", "unix:"+path+".gone"))).get("/").want(t, 502, "connect_failed")
}

func TestUnixSocketsAreCheckedBesideOtherAddresses(t *testing.T) {
	t.Parallel()
	var well atomic.Value
	replica := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/healthz" && well.Load() != name {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, name)
		}
	}
	r := start(t, simple("http://app", "", fmt.Sprintf("addresses: [%q, %q, %q], health: {path: /healthz, interval: 5ms}",
		"unix:"+serveSocket(t, replica("a")), "unix:"+serveSocket(t, replica("b")), backend(t, replica("c")).Listener.Addr())))
	for _, name := range []string{"b", "c", "a"} {
		well.Store(name)
		eventually(t, name+" serves", func() bool { return r.get("/").body == name })
	}
}
