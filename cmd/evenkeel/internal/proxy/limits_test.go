package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
)

func TestOversizedHeads(t *testing.T) {
	t.Parallel()
	r := start(t, simple(backend(t, says("ok")).URL, "", ""))
	r.get("/", "X-Large", strings.Repeat("a", 60<<10)).want(t, 200, "")
	r.raw("GET / HTTP/1.1\nHost: a\nX-Large: "+strings.Repeat("a", 80<<10)+"\n\n").want(t, 431, "large_head")
	r.get("/"+strings.Repeat("a", maxPath-1)).want(t, 200, "")
	r.get("/"+strings.Repeat("a", maxPath)).want(t, 414, "long_path")
}

func TestAmbiguousFramingIsRefused(t *testing.T) {
	t.Parallel()
	url, seen := recorder(t)
	r := start(t, simple(url, "", ""))
	for _, rest := range []string{
		"1.1\nHost: a\nContent-Length: 5\nTransfer-Encoding: chunked\n\n0\n\n",
		"1.1\nHost: a\ntransfer-encoding: chunked\nCONTENT-LENGTH: 0\n\n0\n\n",
		"1.1\nHost: a\nContent-Length: 1\nContent-Length: 2\n\nab",
		"1.1\nHost: a\nContent-Length: +1\n\na",
		"1.1\nHost: a\nTransfer-Encoding : chunked\n\n0\n\n",
		"1.1\nHost: a\nTransfer-Encoding:\n chunked\n\n0\n\n",
		"1.1\nHost: a\nTransfer-Encoding: chunked, identity\n\n0\n\n",
		"1.0\nConnection: keep-alive\nTransfer-Encoding: chunked\n\n0\n\n",
	} {
		w := r.dial("POST /fine HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n2\nab\n0\n\n")
		w.reply().want(t, 200, "")
		<-seen
		w.send("POST / HTTP/" + rest)
		if res := w.reply(); res.StatusCode != http.StatusBadRequest || res.reason() == "" || !res.Close || len(seen) > 0 {
			t.Errorf("%q: got %d, close %t", rest, res.StatusCode, res.Close)
		}
	}
	if res := r.raw("POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n1\na\nzz\n").want(t, 400, "bad_body"); !res.Close {
		t.Error("the connection was kept after a bad chunk")
	}
}

func TestRefusedHeadHasAReasonALogLineAndAMetric(t *testing.T) {
	for reason, text := range map[string]string{
		"bad_head":    "GET /?secret HTTP/1.1\nHost: a\nAuthorization secret\n\n",
		"bad_target":  "GET /?a secret HTTP/1.1\nHost: a\n\n",
		"bad_framing": "GET / HTTP/1.1\nHost: a\nContent-Length: secret\n\n",
		"bad_expect":  "GET / HTTP/1.1\nHost: a\nExpect: secret\n\n",
		"bad_version": "GET / HTTP/3.0\n\n",
		"large_head":  "GET /?" + strings.Repeat("secret", 12<<10),
		"slow_head":   "GET / HTTP/1.1\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", "")+"access_log: stdout", says(""))
			r.metrics = telemetry.NewMetrics(r.state, r.accessLog)
			res := r.raw(text)
			r.stop()
			scrape := httptest.NewRecorder()
			r.metrics.Handler(&r.transports).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
			for _, told := range []string{res.reason(), r.stdout.String(), r.stderr.String(), scrape.Body.String()} {
				if !strings.Contains(told, reason) || strings.Contains(told, "secret") || !res.Close {
					t.Errorf("%s: got %.300q, close %t", reason, told, res.Close)
				}
			}
		})
	}
}

func TestLoopEndsAtOnce(t *testing.T) {
	t.Parallel()
	r := start(t, simple("http://"+deadAddr(t), "", ""))
	r.mustReload(simple(r.url, "retries: 3", ""))
	r.get("/", "Connection", "via").want(t, 508, "loop")
}

func consuming(w http.ResponseWriter, r *http.Request) {
	n, _ := io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, n)
}

func TestSlowSenders(t *testing.T) {
	const sized = "POST / HTTP/1.1\nHost: a\nContent-Length: 60000\n\n"
	for name, c := range map[string]struct {
		route, first, drip string
		within             time.Duration
	}{
		"head":             {"", "GET / HTTP/1.1\n", "A: b\n", 10 * time.Second},
		"silent body":      {"", "POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n", "", senderTimeout + time.Second},
		"trickle":          {"", sized, "a", senderTimeout + time.Second},
		"trickle, held":    {"retries: 1", sized, "a", senderTimeout + time.Second},
		"unwanted trickle": {"path: /other", sized, "a", 2 * skipTime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startInMemory(t, simple("http://up.test", c.route, "timeout: 5s"), consuming)
				began, w := time.Now(), r.dial(c.first)
				go func() {
					for range 100 {
						time.Sleep(700 * time.Millisecond)
						w.send(c.drip)
					}
				}()
				text, _ := io.ReadAll(w.in)
				if took := time.Since(began); took > c.within || took > senderTimeout && !strings.HasPrefix(string(text), "HTTP/1.1 408") {
					t.Errorf("closed after %v with %q", took, text)
				}
			})
		})
	}
}

func TestSteadyUploadOutlastsEveryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "timeout: 1s", ""), consuming)
		w := r.dial("POST / HTTP/1.1\nHost: a\nContent-Length: 1000000\n\n")
		for range 100 {
			time.Sleep(10 * time.Second)
			w.send(strings.Repeat("a", 10000))
		}
		if res := w.reply().want(t, 200, ""); res.body != "1000000" {
			t.Errorf("got %s", res.body)
		}
	})
}

func TestQuietGRPCStreamLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), func(w http.ResponseWriter, r *http.Request) {
			consuming(w, r)
			time.Sleep(10 * time.Minute)
		})
		body, feed := io.Pipe()
		time.AfterFunc(10*time.Minute, func() { feed.Close() })
		r.do(r.h2, r.request("POST", "/", body, "Content-Type", "application/grpc")).want(t, 200, "")
	})
}

// Such a request would fail in the transport, and count against the upstream's breaker.
func TestBadMethodOrHostOnHTTP2IsTheCallersFault(t *testing.T) {
	t.Parallel()
	r := start(t, simple(backend(t, says("")).URL, "preserve_host: true", "breaker: {failures: 1}"))
	for _, c := range [][2]string{{"GET /x", "a"}, {"GET", "a/b c"}} {
		w := r.dial("PRI * HTTP/2.0\n\nSM\n\n")
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for name, value := range map[string]string{":method": c[0], ":authority": c[1], ":scheme": "http", ":path": "/"} {
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
		}
		framer := http2.NewFramer(w, w.in)
		framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
		_ = framer.WriteSettings()
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
		for answered := false; !answered; {
			switch frame := must(framer.ReadFrame()).(type) {
			case *http2.RSTStreamFrame:
				answered = true
			case *http2.MetaHeadersFrame:
				answered = true
				if frame.PseudoValue("status") != "400" {
					t.Errorf("%q: got %v", c, frame.Fields)
				}
			}
		}
		w.Close()
	}
	r.get("/").want(t, 200, "")
}

func TestHeadOverTheUpstreamsLimitIsTheCallersFault(t *testing.T) {
	t.Parallel()
	up := httptest.NewUnstartedServer(says(""))
	up.Config.Protocols, up.Config.MaxHeaderBytes = cleartextH2(), 4<<10
	up.Start()
	defer up.Close()
	r := start(t, simple(up.URL, "", "protocol: http2, breaker: {failures: 1}"))
	r.get("/").want(t, 200, "")
	r.get("/", "X-Big", strings.Repeat("x", 16<<10)).want(t, 431, "large_head")
	r.get("/").want(t, 200, "")
}

func TestListenerGrantsLargeWindows(t *testing.T) {
	t.Parallel()
	w := start(t, simple("http://"+deadAddr(t), "", "")).dial("PRI * HTTP/2.0\n\nSM\n\n")
	defer w.Close()
	framer := http2.NewFramer(w, w.in)
	_ = framer.WriteSettings()
	if stream, _ := must(framer.ReadFrame()).(*http2.SettingsFrame).Value(http2.SettingInitialWindowSize); stream != 4<<20 {
		t.Errorf("a stream's window is %d", stream)
	}
	for {
		if update, ok := must(framer.ReadFrame()).(*http2.WindowUpdateFrame); ok {
			if update.Increment < 63<<20 {
				t.Errorf("the connection's window grew by %d", update.Increment)
			}
			return
		}
	}
}
