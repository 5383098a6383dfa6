package proxy

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/deadline"
	"evenkeel.example/evenkeel/kube"
)

// replicas starts backends that answer with their index, and returns their addresses.
func replicas(t *testing.T, n int) (addrs []string) {
	for i := range n {
		addrs = append(addrs, backend(t, says(fmt.Sprint(i))).Listener.Addr().String())
	}
	return addrs
}

func TestRetryGoesToAnotherAddress(t *testing.T) {
	t.Parallel()
	bad := backend(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	r := start(t, simple("http://up.test", "retries: 1", fmt.Sprintf("affinity: {header: key}, addresses: [%q, %q]", bad.Listener.Addr(), replicas(t, 1)[0])))
	for key := range 8 {
		r.get("/", "Key", fmt.Sprint(key)).want(t, 200, "")
	}
}

func TestAffinityHoldsFromTheFirstRequestAndSpreadsKeys(t *testing.T) {
	t.Parallel()
	addrs := must(json.Marshal(replicas(t, 3)))
	for setting, header := range map[string][2]string{
		"{cookie: sid}":    {"Cookie", "other=%[2]d; sid=%[1]d"},
		"{header: x-user}": {"X-User", "%[1]d"},
	} {
		r, used := start(t, simple("http://up.test", "", fmt.Sprintf("addresses: %s, affinity: %s", addrs, setting))), map[string]bool{}
		for key := range 60 {
			first := r.get("/", header[0], fmt.Sprintf(header[1], key, 0)).body
			used[first] = true
			if again := r.do(r.h2, r.request("GET", "/", nil, header[0], fmt.Sprintf(header[1], key, 1))).body; again != first {
				t.Errorf("%s: key %d went to %s, then to %s", setting, key, first, again)
			}
		}
		if len(used) != 3 {
			t.Errorf("%s: used %v", setting, used)
		}
	}
	r := start(t, simple("http://up.test", "", fmt.Sprintf("addresses: %s, affinity: client", addrs)))
	first := r.get("/").body
	for range 20 {
		if got := r.raw("GET / HTTP/1.1\nHost: a\n\n").body; got != first {
			t.Fatalf("one client went to %s, then to %s", first, got)
		}
	}
}

func TestAffinityIsByWhatTheCallerSent(t *testing.T) {
	t.Parallel()
	addrs := must(json.Marshal(replicas(t, 3)))
	for setting, header := range map[string][2]string{
		"client":        {"X-Forwarded-For", "10.0.0.%[2]d, 192.0.2.%[1]d"},
		"{cookie: sid}": {"Cookie", "other=%[2]d; sid=%[1]d"},
	} {
		r, used := start(t, fmt.Sprintf(`
listeners: [{address: 0, trusted_peers: [127.0.0.1], routes: [{upstream: up, request_headers: {remove: [Cookie, X-Forwarded-For]}}]}]
upstreams: {up: {url: "http://up.test", addresses: %s, affinity: %s}}`, addrs, setting)), map[string]bool{}
		for key := range 60 {
			first := r.get("/", header[0], fmt.Sprintf(header[1], key, 0)).body
			used[first] = true
			if again := r.do(r.h2, r.request("GET", "/", nil, header[0], fmt.Sprintf(header[1], key, 1))).body; again != first {
				t.Fatalf("%s: key %d went to %s, then to %s", setting, key, first, again)
			}
		}
		if len(used) != 3 {
			t.Errorf("%s: used %v", setting, used)
		}
	}
}

func TestSlowHeadUsesNoneOfTheUpstreamsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "timeout: 2s", ""), func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		w := r.dial("GET / HTTP/1.1\n")
		time.Sleep(5 * time.Second)
		w.send("Host: a\n\n")
		w.reply().want(t, 200, "")
	})
}

func TestAttemptTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		r := startInMemory(t, simple("http://up.test", "attempt_timeout: 1s, retries: 1", ""), func(w http.ResponseWriter, r *http.Request) {
			consuming(w, r)
			if r.URL.Path == "/hangs" || r.URL.Path == "/once" && calls.Add(1) == 1 {
				time.Sleep(time.Minute)
			}
		})
		timed := func(text string) (reply, time.Duration) {
			began := time.Now()
			return r.raw(text), time.Since(began).Truncate(time.Second)
		}
		if res, took := timed("GET /once HTTP/1.1\nHost: a\n\n"); res.StatusCode != http.StatusOK || took != time.Second {
			t.Errorf("got %d after %v", res.StatusCode, took)
		}
		for text, want := range map[string]time.Duration{
			"GET /hangs HTTP/1.1\nHost: a\n\n":                                        2 * time.Second,
			"PUT /hangs HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n1\na\n0\n\n": time.Second,
		} {
			if res, took := timed(text); res.reason() != "upstream_timeout" || took != want {
				t.Errorf("%q: got %d after %v", text, res.StatusCode, took)
			}
		}
		w := r.dial("PUT / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n1\na\n")
		time.Sleep(10 * time.Second)
		w.send("0\n\n")
		w.reply().want(t, 200, "")
	})
}

func TestDeadlineThatIsSentIsTheShorter(t *testing.T) {
	for _, c := range []struct{ keys, name, value, want string }{
		{"timeout: 2s", deadline.Envoy, "5000", "5000"},
		{"timeout: 2s, send_deadline: true", "A", "b", "2000"},
		{"timeout: 2s, send_deadline: true", deadline.Envoy, "300", "300"},
		{"timeout: 2s, send_deadline: true", deadline.Envoy, "5000", "2000"},
		{"timeout: 2s, send_deadline: true", deadline.Envoy, "soon", "2000"},
		{"timeout: 2s, send_deadline: true", deadline.Envoy, "99999999999999999999", "2000"},
		{"timeout: 2s, send_deadline: true", deadline.GRPC, "1S", "1000"},
		{"timeout: 2s, attempt_timeout: 700ms, send_deadline: true", "A", "b", "700"},
		{"timeout: none, send_deadline: true", deadline.Connect, "90000", "90000"},
		{"timeout: none, send_deadline: true", "A", "b", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", c.keys), func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, strings.Join(r.Header[deadline.Envoy], " "))
			})
			if got := r.get("/", c.name, c.value).body; got != c.want {
				t.Errorf("%+v: got %q", c, got)
			}
		})
	}
}

func TestCallersDeadlineEndsOnlyTheWaitForTheHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", "send_deadline: true, breaker: {failures: 1}"), func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if r.URL.Path != "/slow" {
				w.Header().Set("Content-Length", "4")
				w.(http.Flusher).Flush()
			}
			time.Sleep(10 * time.Second)
			fmt.Fprint(w, "done")
		})
		for _, text := range []string{"GET /slow HTTP/1.1\n", "POST / HTTP/1.1\nTransfer-Encoding: chunked\n"} {
			began := time.Now()
			r.raw(text+"Host: a\n"+deadline.Envoy+": 100\n\n").want(t, 504, "deadline_passed")
			if took := time.Since(began); took != 100*time.Millisecond {
				t.Errorf("%q: refused after %v", text, took)
			}
		}
		r.get("/", deadline.GRPC, "0n").want(t, 504, "deadline_passed")
		call := r.request("POST", "/slow", nil, "Content-Type", "application/grpc", deadline.GRPC, "1S")
		if got := r.do(r.h2, call).Header.Get("Grpc-Status"); got != grpcDeadlineExceeded {
			t.Errorf("got grpc-status %q", got)
		}
		if got := r.get("/", deadline.Envoy, "100").want(t, 200, "").body; got != "done" {
			t.Errorf("got %q", got)
		}
	})
}

// endpointSlice is a slice with one ready endpoint.
func endpointSlice(name, addr, zone string) string {
	at := netip.MustParseAddrPort(addr)
	return fmt.Sprintf(`{"metadata": {"name": %q, "resourceVersion": "2"}, "addressType": "IPv4",
		"ports": [{"name": "http", "port": %d}], "endpoints": [{"addresses": [%q], "zone": %q}]}`, name, at.Port(), at.Addr(), zone)
}

func TestUpstreamFollowsAServiceAndPrefersItsZone(t *testing.T) {
	t.Parallel()
	addrs, events := replicas(t, 3), make(chan string)
	var lists, watches atomic.Int32
	api := backend(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/namespaces/shop/") || !strings.HasSuffix(r.FormValue("labelSelector"), "=orders") {
			t.Errorf("asked for %s", r.URL)
		}
		if r.FormValue("watch") == "" {
			if lists.Add(1) > 1 {
				t.Error("a reload needed the API server")
			}
			fmt.Fprintf(w, `{"kind": "EndpointSliceList", "metadata": {"resourceVersion": "1"}, "items": [%s, %s]}`, endpointSlice("a", addrs[0], "far"), endpointSlice("b", addrs[1], "near"))
			return
		}
		watches.Add(1)
		defer watches.Add(-1)
		for {
			w.(http.Flusher).Flush()
			select {
			case event := <-events:
				fmt.Fprintln(w, event)
			case <-r.Context().Done():
				return
			}
		}
	})
	yaml := simple("http://orders", "", "kubernetes: {service: orders, port: http}") + "zone: near"
	r := startOptions(t, yaml, Options{cluster: func() (*kube.Cluster, error) { return &kube.Cluster{Server: api.URL, Namespace: "shop"}, nil }}, nil)
	for range 10 {
		if got := r.raw("GET / HTTP/1.1\nHost: a\n\n").body; got != "1" {
			t.Fatalf("went to replica %s", got)
		}
	}
	r.mustReload(yaml)
	r.mustReload(strings.Replace(yaml, "kubernetes:", "connect_timeout: 9s, kubernetes:", 1))
	events <- `{"type": "MODIFIED", "object": ` + endpointSlice("b", addrs[2], "near") + "}"
	eventually(t, "the new replica has traffic", func() bool { return r.get("/").want(t, 200, "").body == "2" })
	r.mustReload(simple("http://"+addrs[0], "", ""))
	eventually(t, "the watch has ended", func() bool { return watches.Load() == 0 })
}

func TestServiceNeedsACluster(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	_, err := Start(must(parse("%s", simple("http://orders", "", "kubernetes: {service: orders}"))), Options{Stderr: io.Discard})
	if err == nil || !strings.Contains(err.Error(), "not in a pod") {
		t.Errorf("got %v", err)
	}
}
