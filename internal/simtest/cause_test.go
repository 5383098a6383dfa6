package simtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/textproto"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

// wantCause makes a request, and checks the cause in its Record and in a
// proxyctx.Context, which hears only of the failures of RoundTrip.
func wantCause(w *World, req *http.Request, want evenkeel.Cause) error {
	w.Helper()
	var record evenkeel.Record
	ctx := &proxyctx.Context{Context: req.Context()}
	resp, _, err := Fetch(w.Transport, req.WithContext(evenkeel.WithRecord(ctx, &record)))
	s := record.Summary()
	if s.Cause != want || (err == nil) != (want == "") || (err == nil) != (s.Phase == evenkeel.PhaseDone) {
		w.Errorf("got cause %q in phase %q with error %v, want %q", s.Cause, s.Phase, err, want)
	}
	if resp == nil && ctx.Cause != string(want) {
		w.Errorf("the context was told %q, want %q", ctx.Cause, want)
	}
	return err
}

func TestCausesOfFailedDials(t *testing.T) {
	failDial := func(err error) func(*World) {
		return func(w *World) {
			w.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, err }
		}
	}
	greet := func(text string) func(*World) {
		return func(w *World) {
			w.Script(func(p *Peer) {
				_, _ = p.Read(make([]byte, 4096))
				p.Say(text)
			})
		}
	}
	for name, c := range map[string]struct {
		want    evenkeel.Cause
		arrange func(*World)
	}{
		"no such host": {evenkeel.CauseDNS, func(w *World) { w.Answer() }},
		"slow resolver": {evenkeel.CauseDNS, func(w *World) {
			w.ResolveWith(func(ctx context.Context) ([]netip.Addr, error) { <-ctx.Done(); return nil, ctx.Err() })
		}},
		"refused":          {evenkeel.CauseConnect, func(*World) {}},
		"misleading text":  {evenkeel.CauseConnect, failDial(errors.New("tls: handshake timeout"))},
		"no descriptor":    {evenkeel.CauseDescriptors, failDial(&net.OpError{Op: "dial", Err: os.NewSyscallError("socket", syscall.EMFILE)})},
		"silent handshake": {evenkeel.CauseConnectTimeout, func(w *World) { w.Serve("10.0.0.1", true, SayOK).Silent.Store(true) }},
		"hang-up":          {evenkeel.CauseReset, greet("")},
		"not TLS":          {evenkeel.CauseTLS, greet("HTTP/1.1 400 Bad Request\r\n\r\n")},
		"unknown authority": {evenkeel.CauseCertificate, func(w *World) {
			w.Serve("10.0.0.1", true, SayOK)
			w.TLSClientConfig.RootCAs = x509.NewCertPool()
		}},
		"no tunnel": {evenkeel.CauseProxy, func(w *World) {
			greet("HTTP/1.1 403 Forbidden\r\n\r\n")(w)
			w.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "10.0.0.1:3128"})
		}},
		"closed transport": {evenkeel.CauseCanceled, func(w *World) { w.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				c.arrange(w)
				_ = wantCause(w, Post(w.Context()), c.want)
			})
		})
	}
}

func TestCausesOfFailedExchanges(t *testing.T) {
	abort := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	afterHalf := func(then http.HandlerFunc) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			SayOK(rw, r)
			rw.(http.Flusher).Flush()
			time.Sleep(time.Millisecond)
			then(rw, r)
		}
	}
	withHeader := func(key, value string) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set(key, value)
			SayOK(rw, r)
		}
	}
	readAll := func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
	cancelSoon := func(w *World, req *http.Request) {
		ctx, cancel := context.WithCancel(w.Context())
		time.AfterFunc(time.Second, cancel)
		*req = *req.WithContext(ctx)
	}
	deadline := func(w *World, req *http.Request) {
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		w.Cleanup(cancel)
		*req = *req.WithContext(ctx)
	}
	for name, c := range map[string]struct {
		want    evenkeel.Cause
		handler http.HandlerFunc
		arrange func(*World, *http.Request)
	}{
		"success":          {"", SayOK, nil},
		"reset":            {evenkeel.CauseReset, abort, nil},
		"reset in body":    {evenkeel.CauseReset, afterHalf(abort), nil},
		"cancel":           {evenkeel.CauseCanceled, After(time.Minute), cancelSoon},
		"cancel in body":   {evenkeel.CauseCanceled, afterHalf(After(time.Minute)), cancelSoon},
		"deadline":         {evenkeel.CauseTimeout, After(time.Minute), deadline},
		"deadline in body": {evenkeel.CauseTimeout, afterHalf(After(time.Minute)), deadline},
		"late head":        {evenkeel.CauseTimeout, After(time.Minute), func(w *World, _ *http.Request) { w.ResponseHeaderTimeout = time.Second }},
		"idle body":        {evenkeel.CauseTimeout, afterHalf(After(time.Minute)), func(w *World, _ *http.Request) { w.BodyIdleTimeout = time.Second }},
		"bad gzip":         {evenkeel.CauseProtocol, withHeader("Content-Encoding", "gzip"), nil},
		"large reply head": {evenkeel.CauseProtocol, withHeader("Large", strings.Repeat("x", 1500)), func(w *World, _ *http.Request) {
			w.MaxResponseHeaderBytes = 1000
		}},
		"invalid field": {evenkeel.CauseRequest, SayOK, func(_ *World, req *http.Request) { req.Header.Set("A", "\n") }},
		"short body":    {evenkeel.CauseRequest, readAll, func(_ *World, req *http.Request) { req.ContentLength++ }},
		"long body":     {evenkeel.CauseRequest, readAll, func(_ *World, req *http.Request) { req.ContentLength-- }},
		"body that times out": {evenkeel.CauseRequest, readAll, func(_ *World, req *http.Request) {
			req.Body = io.NopCloser(iotest.ErrReader(os.ErrDeadlineExceeded))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			InBothProtocols(t, func(w *World, http2 bool) {
				w.Serve("10.0.0.1", http2, c.handler)
				req := Post(w.Context())
				if c.arrange != nil {
					c.arrange(w, req)
				}
				_ = wantCause(w, req, c.want)
			})
		})
	}
}

// In TLS 1.3 the server's alert comes after the dial, and so an engine meets it.
func TestCauseOfARefusedClientCertificate(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Serve("10.0.0.1", http2, SayOK, func(s *http.Server) { s.TLSConfig.ClientAuth = tls.RequireAnyClientCert })
		var record evenkeel.Record
		_, _, err := Fetch(w.Transport, Post(evenkeel.WithRecord(w.Context(), &record)))
		want := evenkeel.CauseReset // A write can fail before the alert is read.
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
			want = evenkeel.CauseTLS
		}
		if got := record.Summary().Cause; got != want {
			w.Errorf("got cause %q for %v, want %q", got, err, want)
		}
	})
}

func TestAHooksErrorIsTheRequestsFault(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusEarlyHints) })
		trace := &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error { return io.ErrUnexpectedEOF }}
		err := wantCause(w, Post(httptrace.WithClientTrace(w.Context(), trace)), evenkeel.CauseRequest)
		if !errors.Is(err, io.ErrUnexpectedEOF) || http2 && err != io.ErrUnexpectedEOF {
			w.Errorf("got %#v, want the hook's error", err)
		}
	})
}

func TestCauseOfAHeaderOverTheServersLimit(t *testing.T) {
	InWorld(t, func(w *World) {
		w.Serve("10.0.0.1", true, SayOK, func(s *http.Server) { s.MaxHeaderBytes = 1000 })
		w.Get(SecureURL)
		req := Post(w.Context())
		req.Header.Set("Large", strings.Repeat("x", 10_000))
		_ = wantCause(w, req, evenkeel.CauseHeaderTooLarge)
	})
}
