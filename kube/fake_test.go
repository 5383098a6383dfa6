package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/simtest"
)

// fake is an API server on a network in memory, with the slices of shop/orders.
type fake struct {
	*simtest.World
	host    *simtest.Host
	cluster Cluster

	mu      sync.Mutex // It guards the rest.
	token   string
	refuse  map[string]int // It has the status, if any, for each of the verbs list and watch.
	slices  map[string]string
	events  []string // The event at index i made version i+1.
	oldest  int      // A watch from before this version gets 410 as an event.
	changed chan struct{}
	calls   []string
	log     bytes.Buffer
}

const apiIP = "10.96.0.1"

func withFake(t *testing.T, test func(f *fake)) {
	dir := t.TempDir()
	simtest.InWorld(t, func(w *simtest.World) {
		f := &fake{World: w, refuse: map[string]int{}, slices: map[string]string{}, changed: make(chan struct{})}
		f.cluster = Cluster{
			Server: "https://svc.test", TokenFile: filepath.Join(dir, "token"), CAFile: filepath.Join(dir, "ca.crt"), Namespace: "shop",
			Logger: slog.New(slog.NewTextHandler(f, nil)),
			dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return w.Dial(ctx, network, apiIP+":443")
			},
		}
		write(t, f.cluster.CAFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: simtest.ServerCert.Certificate[0]})))
		f.rotate("first")
		f.start()
		test(f)
	})
}

func write(t testing.TB, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (f *fake) start() { f.host = f.Serve(apiIP, true, f.serve) }

func (f *fake) stop() {
	f.host.Refuse.Store(true)
	f.host.Stop()
}

// with runs change under the lock, and then lets watches see it.
func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *fake) Write(p []byte) (n int, err error) {
	f.with(func() { n, err = f.log.Write(p) })
	return n, err
}

func (f *fake) logged() (text string) {
	f.with(func() { text = f.log.String() })
	return text
}

// takeCalls returns the requests since it was last called.
func (f *fake) takeCalls() (calls []string) {
	f.with(func() { calls, f.calls = f.calls, nil })
	return calls
}

func (f *fake) rotate(token string) {
	write(f, f.cluster.TokenFile, token+"\n")
	f.with(func() { f.token = token })
}

// send adds an event for a slice with ready endpoints at ips.
func (f *fake) send(kind, name string, ips ...string) {
	var endpoints []string
	for _, ip := range ips {
		ip, zone, _ := strings.Cut(ip, "@")
		endpoints = append(endpoints, fmt.Sprintf(`{"addresses":[%q],"zone":%q}`, ip, zone))
	}
	f.with(func() {
		object := fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":"v%d"},"addressType":"IPv4","ports":[{"name":"http","port":8443}],"endpoints":[%s]}`,
			name, len(f.events)+1, strings.Join(endpoints, ","))
		f.events = append(f.events, fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object))
		switch kind {
		case "ADDED", "MODIFIED":
			f.slices[name] = object
		case "DELETED":
			delete(f.slices, name)
		}
	})
}

func (f *fake) serve(w http.ResponseWriter, r *http.Request) {
	query, verb := r.URL.Query(), "list"
	if query.Get("watch") == "true" {
		verb = "watch"
	}
	if r.URL.Path != "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices" || query.Get("labelSelector") != "kubernetes.io/service-name=orders" {
		f.Errorf("a request for %s", r.URL)
	}
	var status, version int
	var items []string
	f.with(func() {
		f.calls = append(f.calls, strings.TrimSpace(verb+" "+query.Get("resourceVersion")))
		status, version = f.refuse[verb], len(f.events)
		if r.Header.Get("Authorization") != "Bearer "+f.token {
			status = http.StatusUnauthorized
		}
		for _, object := range f.slices {
			items = append(items, object)
		}
	})
	switch {
	case status != 0:
		if status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "20")
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"kind":"Status","code":%d,"message":"cannot %s"}`, status, verb)
	case verb == "list":
		fmt.Fprintf(w, `{"kind":"EndpointSliceList","metadata":{"resourceVersion":"v%d"},"items":[%s]}`, version, strings.Join(items, ","))
	default:
		f.stream(w, r)
	}
}

func (f *fake) stream(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	at, _ := strconv.Atoi(strings.TrimPrefix(query.Get("resourceVersion"), "v"))
	seconds, _ := strconv.Atoi(query.Get("timeoutSeconds"))
	for over := time.After(time.Duration(seconds) * time.Second); ; {
		f.mu.Lock()
		events, gone, changed := f.events[at:], at < f.oldest, f.changed
		f.mu.Unlock()
		if gone {
			fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
			return
		}
		for _, e := range events {
			if query.Get("allowWatchBookmarks") == "true" || !strings.Contains(e, "BOOKMARK") {
				fmt.Fprintln(w, e)
			}
		}
		at += len(events)
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-over:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (f *fake) watch() *Watch {
	w, err := f.cluster.Watch(Service{Name: "orders", Port: "http"})
	if err != nil {
		f.Fatal(err)
	}
	return w
}

// expect checks the answer, once all that takes no time has happened. want is the
// IP addresses in order, or a part of the error.
func (f *fake) expect(w *Watch, want string) {
	f.Helper()
	synctest.Wait()
	addrs, err := w.Endpoints(f.Context())
	got := strings.ReplaceAll(sorted(addrs), ":8443", "")
	if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
		f.Errorf("got %q, want %q", cmp.Or(got, fmt.Sprint(err)), want)
	}
}

func sorted(addrs []netip.AddrPort) string {
	return strings.Trim(fmt.Sprint(slices.SortedFunc(slices.Values(addrs), netip.AddrPort.Compare)), "[]")
}
