//go:build unix

package proxy_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

var framingTime = flag.Duration("framing", 0, "go on to further seeds of oddly framed requests for so long")

// A forger makes pipelines of requests, some with odd framing, whose bodies and
// fields hold the text of other requests. Every target is unique.
type forger struct {
	*rand.Rand
	targets int
}

func (f *forger) pick(choices ...string) string { return choices[f.IntN(len(choices))] }

// mostly picks the first choice, but now and then any of the others.
func (f *forger) mostly(usual string, odd ...string) string {
	if f.IntN(25) > 0 {
		return usual
	}
	return f.pick(odd...)
}

func (f *forger) eol() string {
	if f.IntN(6) > 0 {
		return "\r\n"
	}
	return f.mostly("\r\n", "\n", "\r", "\r\r\n", "\n\r", "\r\n ", "\r\n\t", "\x00\r\n", " \r\n")
}

func (f *forger) target() string {
	f.targets++
	return fmt.Sprint(f.pick("/open/", "/open/", "/open/", "/closed/"), f.targets)
}

func (f *forger) hidden() string {
	return f.pick("", "", "0\r\n\r\n", "\r\n", "x") + "GET " + f.target() + " HTTP/1.1\r\nHost: a\r\n\r\n"
}

func (f *forger) field(name, value string) string {
	name = f.mostly(name, strings.ToUpper(name), strings.ReplaceAll(name, "-", "_"), name+" ", name+"\t", " "+name, "A: b\r"+name, "A: b\n"+name)
	return name + ":" + f.mostly(" ", "", "\t", "\r\n ", "\v") + value + f.eol()
}

func (f *forger) length(n int) string {
	digits := fmt.Sprint(n)
	return f.field("Content-Length", f.mostly(digits, "0", "0"+digits, "+"+digits, "-"+digits, digits+", "+digits, digits+", 0",
		fmt.Sprint(f.IntN(n+1)), fmt.Sprintf("%#x", n), "18446744073709551616", ""))
}

func (f *forger) encoding() string {
	return f.field("Transfer-Encoding", f.mostly("chunked", "CHUNKED", "identity", "chunked, identity", "identity, chunked",
		"chunked, chunked", `"chunked"`, "xchunked", "chunked;q=1", ",chunked", ""))
}

func (f *forger) chunks() (body string) {
	for range f.IntN(3) {
		data := f.hidden()
		size := fmt.Sprintf("%x", len(data))
		body += f.mostly(size, "00"+size, "0x"+size, "+"+size, " "+size, size+" ", "1"+fmt.Sprintf("%016x", len(data)), "0", "2")
		body += f.mostly("", ";a", ";a=b", `;a="b"`, `;a="`, ";\n", ";a\rb", " ;a") + f.eol() + data + f.mostly("\r\n", "", "\n", "xx")
	}
	return body + "0" + f.eol() + f.mostly("", "A: b\r\n", "Content-Length: 5\r\n", "Host: b\r\n", f.hidden()) + f.eol()
}

func (f *forger) request() string {
	fields, body := []string{f.field("Host", "a")}, ""
	switch f.IntN(3) {
	case 0:
		body = f.hidden()
		fields = append(fields, f.length(len(body)))
	case 1:
		body = f.chunks()
		fields = append(fields, f.encoding())
	}
	for range 3 {
		fields = append(fields, f.mostly("", f.length(len(body)), f.length(0), f.encoding(), f.field("Expect", "100-continue"),
			f.field("Connection", f.pick("content-length", "transfer-encoding", "keep-alive", "upgrade")), f.field("Upgrade", f.pick("h2c", "websocket")),
			f.field("Trailer", f.pick("A", "Content-Length"))))
	}
	f.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return f.mostly("", "\r\n", "\n", " ") + f.pick("GET", "POST", "POST", "PUT", "HEAD", "DELETE", "OPTIONS") + f.mostly(" ", "  ", "\t") +
		f.mostly("", "http://a") + f.target() + " " + f.mostly("HTTP/1.1", "HTTP/1.0", "HTTP/1.2", "HTTP/0.9") + f.eol() +
		strings.Join(fields, "") + f.eol() + body
}

// pipeline returns the writes of one connection.
func (f *forger) pipeline() (writes []string) {
	var text string
	for range 1 + f.IntN(6) {
		text += f.request()
	}
	for f.IntN(2) == 0 {
		at := f.IntN(len(text))
		writes, text = append(writes, text[:at]), text[at:]
	}
	return append(writes, text+"GET /closed HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
}

// send waits briefly for the end, since a pipeline may stop in mid-body.
func send(addr string, writes []string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(200 * time.Millisecond))
	for _, text := range writes {
		_, _ = io.WriteString(conn, text) // A refusal may cut it short.
	}
	_, _ = io.Copy(io.Discard, conn)
	return nil
}

// A witness starts an upstream. What it returns stops that, and gives a line for
// each request that it saw, with its first line and its Via field. A head that
// it gave up on, as nginx does for the method xGET or a second Expect, has "refused" for that.
type witness func(*testing.T) (addr string, stop func() string)

func nginxWitness(t *testing.T) (string, func() string) {
	s := peer.Nginx(t, peer.Loopback, `map $status $seen_via { 400 refused; default $http_via; }
		log_format seen '$request $seen_via';
		server { listen {addr}; access_log {dir}/seen seen; underscores_in_headers on; return 200 ok; }`)
	return s.Addr, func() string {
		s.Stop()
		seen, err := os.ReadFile(filepath.Join(s.Dir, "seen"))
		check(t, err)
		return string(seen)
	}
}

func goWitness(t *testing.T) (string, func() string) {
	var mu sync.Mutex
	var seen strings.Builder
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&seen, r.Method, r.RequestURI, r.Proto, r.Header.Get("Via"))
	}))
	t.Cleanup(s.Close)
	return s.Listener.Addr().String(), func() string {
		s.Close()
		return seen.String()
	}
}

// framing shows that an upstream never sees a request that the proxy did not route.
func (b binary) framing(t *testing.T) {
	for seed, began := uint64(0), time.Now(); !t.Failed() && (seed == 0 || time.Since(began) < *framingTime); seed++ {
		t.Run(fmt.Sprint("nginx, seed ", seed), func(t *testing.T) { b.forge(t, seed, nginxWitness) })
		t.Run(fmt.Sprint("Go, seed ", seed), func(t *testing.T) { b.forge(t, seed, goWitness) })
	}
}

func (b binary) forge(t *testing.T, seed uint64, upstream witness) {
	const pipelines, callers = 1000, 8
	addr, stop := upstream(t)
	proxy := b.serve(t, "access_log: '{dir}/access'\nlisteners: [{address: '{addr}', routes: [{path: /open, upstream: up, admission: false}]}]\n"+
		"upstreams: {up: {url: 'http://"+addr+"'}}")
	f := forger{Rand: rand.New(rand.NewPCG(seed, 0))}
	all := make([][]string, pipelines)
	for i := range all {
		all[i] = f.pipeline()
	}
	var next atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for i := next.Add(1) - 1; i < pipelines; i = next.Add(1) - 1 {
				if err := send(proxy.Addr, all[i]); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()

	seen := strings.Split(strings.TrimSpace(stop()), "\n")
	strays, refused := seen, 0
	for patience := time.Now().Add(20 * time.Second); len(strays) > 0 && time.Now().Before(patience); time.Sleep(50 * time.Millisecond) {
		var routed map[string]bool
		routed, refused = readAccessLog(t, filepath.Join(proxy.Dir, "access"))
		strays = slices.DeleteFunc(slices.Clone(seen), func(request string) bool { return routed[request] })
	}
	t.Logf("the upstream saw %d requests, and the proxy refused %d as malformed", len(seen), refused)
	if len(strays) > 0 {
		t.Errorf("the proxy did not route %q", strays)
	}
	if len(seen) < pipelines/2 || refused < pipelines/10 {
		t.Error("too few to show anything")
	}
}

// readAccessLog returns the routed requests as a witness would see them.
func readAccessLog(t *testing.T, path string) (routed map[string]bool, malformed int) {
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	routed = map[string]bool{}
	for lines := json.NewDecoder(file); ; {
		var line struct {
			Route, Method, Path, Protocol string
			Status                        int
		}
		if lines.Decode(&line) != nil {
			return routed, malformed
		}
		via := "1.1 evenkeel"
		if line.Protocol == "HTTP/1.0" {
			via = "1.0 evenkeel"
		}
		if line.Route != "" && strings.HasPrefix(line.Path, "/open/") {
			first := line.Method + " " + line.Path + " HTTP/1.1 "
			routed[first+via], routed[first+"refused"] = true, true
		}
		if line.Status == http.StatusBadRequest {
			malformed++
		}
	}
}
