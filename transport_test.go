package evenkeel_test

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/simtest"
)

func TestInvalidRequestsAreRefusedBeforeAnyDial(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, spoil := range map[string]func(*http.Request){
		"nil Request.URL":             func(r *http.Request) { r.URL = nil },
		"nil Request.Header":          func(r *http.Request) { r.Header = nil },
		"unsupported protocol scheme": func(r *http.Request) { r.URL.Scheme = "ftp" },
		"no Host":                     func(r *http.Request) { r.URL.Host = "" },
		"invalid method":              func(r *http.Request) { r.Method = "GE T" },
		"invalid header field name":   func(r *http.Request) { r.Header["A b"] = []string{"secret"} },
		"invalid header field value":  func(r *http.Request) { r.Header["A"] = []string{"secret\r\nB: c"} },
		"invalid trailer field value": func(r *http.Request) { r.Trailer = http.Header{"A": {"secret\n"}} },
		"invalid Trailer key":         func(r *http.Request) { r.Trailer = http.Header{"content-length": nil} },
		"control character":           func(r *http.Request) { r.URL.RawQuery = "secret\r\n" },
		"context canceled":            func(r *http.Request) { *r = *r.WithContext(cancelled) },
	} {
		transport := &evenkeel.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			t.Errorf("%s: dialled", want)
			return nil, errors.New("dialled")
		}}
		body := &simtest.SpyBody{Reader: strings.NewReader("x")}
		req := simtest.NewRequest(t.Context(), "POST", simtest.PlainURL, body)
		spoil(req)
		_, err := transport.RoundTrip(req)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") || body.Closes.Load() != 1 {
			t.Errorf("%s: error %v, and the body closed %d times", want, err, body.Closes.Load())
		}
	}
}

func TestCloseLetsActiveExchangesFinish(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		h := w.Serve("10.0.0.1", http2, simtest.After(time.Second))
		simtest.Together(3, func() { w.Get(simtest.SecureURL) })
		go w.Get(simtest.SecureURL)
		synctest.Wait()
		w.Close()
		if err := w.Try("GET", simtest.SecureURL, time.Minute); err == nil || !strings.Contains(err.Error(), "closed") {
			w.Errorf("a request after Close gave %v", err)
		}
		synctest.Wait()
		simtest.Within(w, "conns while one is active", h.Open.Load(), 1, 1)
		time.Sleep(time.Second + time.Millisecond)
		simtest.Within(w, "conns afterwards", h.Open.Load(), 0, 0)
	})
}

func TestCloseEndsDialsAndWaiters(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		h := w.Script(func(p *simtest.Peer) { _, _ = io.Copy(io.Discard, p) })
		time.AfterFunc(time.Millisecond, func() { w.Close() })
		if err := w.Try("GET", simtest.SecureURL, time.Hour); err == nil || !strings.Contains(err.Error(), "closed") {
			w.Errorf("a waiting request gave %v", err)
		}
		synctest.Wait()
		simtest.Within(w, "sockets", h.Open.Load(), 0, 0)
	})
}

func TestCloseIdleConnectionsKeepsWhatWasLearned(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		h := w.Serve("10.0.0.1", http2, simtest.SayOK)
		w.Get(simtest.SecureURL)
		w.CloseIdleConnections()
		synctest.Wait()
		simtest.Within(w, "conns", h.Open.Load(), 0, 0)
		w.Get(simtest.SecureURL)
		o := w.Origin()
		if o.Requests != 2 || o.FullHandshakes != 1 || o.ResumedHandshakes != 1 || o.Closes["shutdown"] != 1 || o.Conns.Idle != 1 {
			w.Errorf("stats: %+v", o)
		}
	})
}

func TestResumptionNeverSkipsTheUsersChecks(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		checks := 0
		w.TLSClientConfig.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error { checks++; return nil }
		w.Serve("10.0.0.1", false, simtest.SayOK)
		for range 3 {
			w.Get(simtest.SecureURL)
			w.CloseIdleConnections()
		}
		simtest.Within(w, "checks", checks, 3, 3)
		if d := simtest.Decision(w.Origin(), "resumption"); !strings.Contains(d.Reason, "VerifyPeerCertificate") {
			w.Errorf("decision %+v does not name the field", d)
		}
	})
}

func TestGzip(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		h := w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Content-Encoding", "GZip")
			z := gzip.NewWriter(rw)
			_, _ = io.WriteString(z, r.Header.Get("Accept-Encoding"))
			z.Close()
		})
		for range 2 {
			resp, body, err := simtest.Fetch(w, simtest.NewRequest(w.Context(), "GET", simtest.SecureURL, nil))
			if err != nil || body != "gzip" || !resp.Uncompressed || resp.ContentLength != -1 || resp.Header.Get("Content-Encoding") != "" {
				w.Errorf("%+v, %q, %v", resp, body, err)
			}
		}
		req := simtest.NewRequest(w.Context(), "GET", simtest.SecureURL, nil)
		req.Header.Set("Accept-Encoding", "gzip")
		if _, body, _ := simtest.Fetch(w, req); !strings.HasPrefix(body, "\x1f\x8b") {
			w.Errorf("the caller's own gzip was decoded to %q", body)
		}
		simtest.Within(w, "conns", h.Conns.Load(), 1, 1)
	})
}

func TestClientTimeoutAndRequestCancel(t *testing.T) {
	simtest.InBothProtocols(t, func(w *simtest.World, http2 bool) {
		w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/body" {
				rw.(http.Flusher).Flush()
			}
			<-w.Over
		})
		for _, path := range []string{"head", "body"} {
			resp, err := (&http.Client{Transport: w, Timeout: time.Second}).Get(simtest.SecureURL + path)
			if err == nil {
				_, err = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			if timeout, ok := err.(net.Error); !ok || !timeout.Timeout() || !errors.Is(err, context.DeadlineExceeded) {
				w.Errorf("%s: Client.Timeout gave %v", path, err)
			}

			bounded, unbind := context.WithTimeout(w.Context(), time.Hour)
			for _, c := range []struct {
				ctx        context.Context
				at, latest time.Duration
			}{
				{w.Context(), time.Millisecond, time.Millisecond},
				{w.Context(), time.Second, time.Second},
				{bounded, time.Millisecond, 10 * time.Millisecond},
				{bounded, time.Second, time.Second},
			} {
				req, cancel, began := simtest.NewRequest(c.ctx, "GET", simtest.SecureURL+path, nil), make(chan struct{}), time.Now()
				req.Cancel = cancel //nolint:staticcheck // it is what is tested
				time.AfterFunc(c.at, func() { close(cancel) })
				_, _, err := simtest.Fetch(w, req)
				if took := time.Since(began); err == nil || !strings.HasPrefix(err.Error(), "net/http: request canceled") || took < c.at || took > c.latest {
					w.Errorf("%s: Request.Cancel at %v gave %v after %v", path, c.at, err, took)
				}
			}
			unbind()

			cause := errors.New("the caller's own cause")
			ctx, stop := context.WithTimeoutCause(w.Context(), time.Second, cause)
			if _, _, err := simtest.Fetch(w, simtest.NewRequest(ctx, "GET", simtest.SecureURL+path, nil)); !errors.Is(err, cause) || !errors.Is(err, context.DeadlineExceeded) {
				w.Errorf("%s: a context with a cause gave %v", path, err)
			}
			stop()
		}
	})
}

func TestUpgradeUsesHTTP1BesideHTTP2(t *testing.T) {
	simtest.InWorld(t, func(w *simtest.World) {
		w.MaxConnsPerHost = 1
		w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) {
			if c, _, err := http.NewResponseController(rw).Hijack(); err == nil {
				defer c.Close()
				_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
				_, _ = io.Copy(c, c)
			}
		})
		w.Get(simtest.SecureURL)
		ctx, cancel := context.WithCancel(evenkeel.WithRecord(w.Context(), new(evenkeel.Record)))
		req := simtest.NewRequest(ctx, "GET", simtest.SecureURL, nil)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		resp, err := w.RoundTrip(req)
		cancel()
		if err != nil {
			w.Fatal(err)
		}
		defer resp.Body.Close()
		_, _ = io.WriteString(resp.Body.(io.Writer), "hello")
		if echo, _ := io.ReadAll(io.LimitReader(resp.Body, 5)); string(echo) != "hello" {
			w.Errorf("echo %q", echo)
		}
		simtest.Within(w, "requests, under one origin", w.Origin().Requests, 2, 2)
	})
}

func TestFrom(t *testing.T) {
	noHTTP2 := map[string]func(string, *tls.Conn) http.RoundTripper{}
	for name, c := range map[string]struct {
		old   *http.Transport
		proto string
	}{
		"own dialer":         {&http.Transport{}, "HTTP/1.1"},
		"forced":             {&http.Transport{ForceAttemptHTTP2: true}, "HTTP/2.0"},
		"empty TLSNextProto": {&http.Transport{ForceAttemptHTTP2: true, TLSNextProto: noHTTP2}, "HTTP/1.1"},
	} {
		simtest.InWorld(t, func(w *simtest.World) {
			w.Serve("10.0.0.1", true, simtest.SayOK)
			c.old.TLSClientConfig = w.TLSClientConfig
			c.old.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if addr != "svc.test:443" {
					w.Errorf("%s: the dialer got %q, want the name", name, addr)
				}
				return w.Dial(ctx, network, "10.0.0.1:443")
			}
			w.Transport = evenkeel.From(c.old)
			if resp, _, err := simtest.Fetch(w, simtest.NewRequest(w.Context(), "GET", simtest.SecureURL, nil)); err != nil || resp.Proto != c.proto {
				w.Errorf("%s: %v, %v; want %s", name, resp, err, c.proto)
			}
			if d := simtest.Decision(w.Origin(), "balancing"); d.Choice != "off" || !strings.Contains(d.Reason, "Resolver") {
				w.Errorf("%s: decision %+v does not give the cure", name, d)
			}
		})
	}
}

func TestFromRefusesWhatItCannotHonour(t *testing.T) {
	old := &http.Transport{TLSNextProto: map[string]func(string, *tls.Conn) http.RoundTripper{"spdy/3": nil}}
	if _, err := evenkeel.From(old).RoundTrip(simtest.NewRequest(t.Context(), "GET", simtest.SecureURL, nil)); err == nil || !strings.Contains(err.Error(), "TLSNextProto") {
		t.Errorf("error %v does not name the field", err)
	}
}
