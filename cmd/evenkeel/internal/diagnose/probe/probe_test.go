package probe

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// hangTimeout is a limit that no test reaches.
const hangTimeout = 30 * time.Second

func ok(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }

// startGo starts a server with Go's defaults, over TLS unless setUp removes it.
func startGo(t *testing.T, h http.HandlerFunc, setUp func(*httptest.Server)) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.EnableHTTP2, s.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	if setUp != nil {
		setUp(s)
	}
	if s.TLS == nil {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(s.Close)
	return s
}

func cleartext(s *httptest.Server) { s.TLS = nil }

func mustProbe(t *testing.T, o Options) *Report {
	t.Helper()
	o.Insecure, o.Timeout = true, hangTimeout
	r, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func wantFindings(t *testing.T, r *Report, want ...string) {
	t.Helper()
	var got []string
	for _, f := range r.Findings {
		got = append(got, f.ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("found %q, want %q:\n%s", got, want, render(t, r, false))
	}
}

func render(t *testing.T, r *Report, asJSON bool) string {
	var b strings.Builder
	if err := diagnose.Write(&b, r, asJSON); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func withHTTP2(c http.HTTP2Config) func(*httptest.Server) {
	return func(s *httptest.Server) { s.Config.HTTP2 = &c }
}

func withHeader(name, value string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(name, value) }
}

func TestFindings(t *testing.T) {
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for chunk, err := make([]byte, 1<<15), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	}
	events := func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	hints := func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set(http.TrailerPrefix+"Sum", "1")
	}
	failing := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusBadGateway)
	}
	dying := func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
		conn.Close()
	}
	onlyH2C := func(s *httptest.Server) {
		s.TLS, s.Config.Protocols = nil, new(http.Protocols)
		s.Config.Protocols.SetUnencryptedHTTP2(true)
	}
	both, h1, h2 := "HTTP/2.0 HTTP/1.1", "HTTP/1.1", "HTTP/2.0"
	for name, c := range map[string]struct {
		handler   http.HandlerFunc
		setUp     func(*httptest.Server)
		protocols string
		finding   string
	}{
		"default":           {ok, nil, both, ""},
		"cleartext":         {ok, cleartext, h1, ""},
		"cleartext HTTP/2":  {ok, onlyH2C, h2, ""},
		"TLS 1.2":           {ok, func(s *httptest.Server) { s.TLS.MaxVersion = tls.VersionTLS12 }, both, ""},
		"no HTTP/2":         {ok, func(s *httptest.Server) { s.TLS.NextProtos = []string{"http/1.1"} }, h1, ""},
		"endless body":      {endless, nil, both, ""},
		"event stream":      {events, nil, both, ""},
		"1xx and trailers":  {hints, nil, both, ""},
		"error and close":   {failing, nil, both, "server-error"},
		"error and hang-up": {dying, cleartext, h1, "server-error"},
		"long hint":         {withHeader("Keep-Alive", "timeout=60"), cleartext, h1, ""},

		"short hint":    {withHeader("Keep-Alive", `max=9, Timeout = "5"`), cleartext, h1, "short-idle-timeout"},
		"close":         {withHeader("Connection", "close"), nil, both, "no-keep-alive"},
		"no tickets":    {ok, func(s *httptest.Server) { s.TLS.SessionTicketsDisabled = true }, both, "no-session-resumption"},
		"stream window": {ok, withHTTP2(http.HTTP2Config{MaxReceiveBufferPerStream: 1<<20 - 1}), both, "small-upload-window"},
		"conn window":   {ok, withHTTP2(http.HTTP2Config{MaxReceiveBufferPerConnection: 65535}), both, "small-upload-window"},
		"few streams":   {ok, withHTTP2(http.HTTP2Config{MaxConcurrentStreams: 99}), both, "low-stream-limit"},
		"tickets declined": {ok, func(s *httptest.Server) {
			s.TLS.UnwrapSession = func([]byte, tls.ConnectionState) (*tls.SessionState, error) { return nil, nil }
		}, both, "no-session-resumption"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			s := startGo(t, func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) > 5 || r.Method != http.MethodGet || r.ContentLength != 0 {
					t.Errorf("request %d is a %s of length %d", requests.Load(), r.Method, r.ContentLength)
				}
				c.handler(w, r)
			}, c.setUp)
			r := mustProbe(t, Options{URL: s.URL})
			wantFindings(t, r, strings.Fields(c.finding)...)
			var names []string
			for _, p := range r.Protocols {
				names = append(names, p.Name)
			}
			if got := strings.Join(names, " "); got != c.protocols {
				t.Errorf("protocols %q, want %q; notes %q", got, c.protocols, r.Notes)
			}
		})
	}
}

func TestIdle(t *testing.T) {
	t.Parallel()
	t.Run("the server hangs up", func(t *testing.T) {
		t.Parallel()
		s := startGo(t, withHeader("Keep-Alive", "timeout=60"), func(s *httptest.Server) { s.Config.IdleTimeout = 2 * time.Second })
		r := mustProbe(t, Options{URL: s.URL, Idle: hangTimeout})
		wantFindings(t, r, "short-idle-timeout", "wrong-keep-alive-hint")
		for _, p := range r.Protocols {
			if p.Idle == nil || !p.Idle.Closed {
				t.Errorf("%s: %+v", p.Name, p.Idle)
			}
		}
	})
	t.Run("it does not", func(t *testing.T) {
		r := mustProbe(t, Options{URL: startGo(t, ok, nil).URL, Idle: 50 * time.Millisecond})
		wantFindings(t, r)
		if n := strings.Count(render(t, r, false), "still open after 50.0 ms"); n != 2 {
			t.Errorf("%d connections still open, want 2", n)
		}
	})
}

func TestTimeGoesToTheRightPhase(t *testing.T) {
	const pause = 30 * time.Millisecond
	s := startGo(t, func(http.ResponseWriter, *http.Request) { time.Sleep(pause) }, func(s *httptest.Server) {
		s.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
			time.Sleep(pause)
			return nil, nil
		}
	})
	r, err := run(t.Context(), Options{URL: s.URL, Insecure: true, Timeout: hangTimeout}, func(ctx context.Context, host string) ([]netip.Addr, error) {
		time.Sleep(pause)
		return systemResolver(ctx, host)
	})
	if err != nil {
		t.Fatal(err)
	}
	// The handler may start before the client notes that it has sent.
	cold, reused := r.Cold, r.Reused
	if min(cold.DNS, cold.TLS, cold.Sending+cold.Waiting, reused.Sending+reused.Waiting) < millis(pause)-0.01 ||
		cold.Total < 3*millis(pause)-0.01 || reused.DNS+reused.Connect+reused.TLS != 0 {
		t.Errorf("cold %+v, reused %+v", cold, reused)
	}
}

func TestAddresses(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs 127.0.0.2 to refuse connections")
	}
	s := startGo(t, ok, nil)
	for list, want := range map[string][]string{"127.0.0.2 127.0.0.1": {"unreachable-address"}, "::1 127.0.0.1 127.0.0.1": nil} {
		r, err := run(t.Context(), Options{URL: s.URL, Insecure: true, Timeout: hangTimeout}, resolveTo(list))
		if err != nil {
			t.Fatal(err)
		}
		wantFindings(t, r, want...)
		if a := r.Addresses; len(a) != 2 || a[0].Error == "" || !a[1].Used {
			t.Errorf("%s: %+v", list, a)
		}
	}
}

func resolveTo(list string) resolver {
	return func(context.Context, string) (all []netip.Addr, _ error) {
		for ip := range strings.FieldsSeq(list) {
			all = append(all, netip.MustParseAddr(ip))
		}
		return all, nil
	}
}

func TestJSONKeysAndCeiling(t *testing.T) {
	altSvc := fmt.Sprintf(`h3=":%d"`, startHTTP3(t, originCert, ok))
	s := startGo(t, withHeader("Alt-Svc", altSvc), withHTTP2(http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}))
	r := mustProbe(t, Options{URL: s.URL, Idle: time.Millisecond})
	if h := r.HTTP2; h.CeilingAt50 != 10.5 || h.StreamWindow != 64<<10 || h.ConnectionWindow != 1<<20 || r.AltSvc != altSvc {
		t.Errorf("got %+v and Alt-Svc %q", h, r.AltSvc)
	}
	var doc any
	if err := json.Unmarshal([]byte(render(t, r, true)), &doc); err != nil {
		t.Fatal(err)
	}
	const timing = "{body_bytes connect_ms dns_ms receiving_ms sending_ms status tls_ms total_ms waiting_ms}"
	const want = "{addresses[{addr connect_ms status used}] alt_svc cold" + timing + " findings[{advice evidence id peer}] " +
		"http2{connection_window max_streams stream_window upload_ceiling_at_50ms_mbit_s upload_ceiling_mbit_s} " +
		"http3{handshake_ms peer status waiting_ms works} notes[] " +
		"protocols[{idle{after_ms closed} keep_alive name}] reused" + timing + " rtt_ms tls{cipher resumed verified version} url}"
	if got := shape(doc); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// shape lists the keys of a JSON value, and of an array's first element.
func shape(v any) string {
	switch v := v.(type) {
	case []any:
		if len(v) == 0 {
			return "[]"
		}
		return "[" + shape(v[0]) + "]"
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		for i, key := range keys {
			keys[i] += shape(v[key])
		}
		return "{" + strings.Join(keys, " ") + "}"
	}
	return ""
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	long := strings.Repeat("x~", 20000) // A value this long needs CONTINUATION frames.
	s := startGo(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if user != "alice" || password != "hunter2" || r.Host != "site.example" || r.FormValue("sig") != "s3cret!" || r.Header.Get("Long") != long {
			t.Errorf("%s: the request lacks something", r.Proto)
		}
		w.Header().Set("Alt-Svc", fmt.Sprint("\u009b2J ", password, r.Header["Authorization"], r.Header["Cookie"], r.URL, r.FormValue("sig")))
	}, nil)
	r := mustProbe(t, Options{
		URL:     strings.Replace(s.URL, "//", "//alice:hunter2@", 1) + "/?sig=s3cret%21",
		Headers: []string{"cookie: id=t0ken", "Host: site.example", "Long: " + long},
	})
	out := render(t, r, false) + render(t, r, true)
	for _, banned := range []string{"alice", "hunter2", "YWxpY2U6", "s3cret", "t0ken", "\u009b", "\x1b"} {
		if strings.Contains(out, banned) {
			t.Errorf("the output holds %q:\n%s", banned, out)
		}
	}
	if len(r.Protocols) != 2 || !strings.Contains(out, `\u009b2J ***`) {
		t.Errorf("the server's text is missing:\n%s", out)
	}
}
