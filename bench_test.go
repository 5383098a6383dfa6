package evenkeel_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/proxyctx"
	"evenkeel.example/evenkeel/internal/simtest"
	"evenkeel.example/evenkeel/shim"
)

// cannedServer answers GETs on loopback without allocating, so that a benchmark
// counts the client's allocations alone.
func cannedServer(b *testing.B) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { listener.Close() })
	go func() { // ends with the listener, or with its one conn
		c, err := listener.Accept()
		if err != nil {
			return
		}
		defer c.Close()
		in, reply, end := make([]byte, 4096), []byte(simtest.OKReply), []byte("\r\n\r\n")
		for err == nil {
			var n int
			if n, err = c.Read(in); bytes.HasSuffix(in[:n], end) {
				_, err = c.Write(reply)
			}
		}
	}()
	return "http://" + listener.Addr().String()
}

// BenchmarkDiagnosis shows what each means of diagnosis adds to a request.
func BenchmarkDiagnosis(b *testing.B) {
	for _, c := range []struct {
		name   string
		logger *slog.Logger
		ctx    context.Context
	}{
		{"unused", nil, b.Context()},
		{"logger", slog.New(slog.NewTextHandler(io.Discard, nil)), b.Context()},
		{"record", nil, evenkeel.WithRecord(b.Context(), new(evenkeel.Record))},
		{"the proxy's hooks", nil, &proxyctx.Context{Context: b.Context(), Request: proxyctx.Request{
			Retries: 2, Affinity: "key", Pending: new(atomic.Int64), MaxPending: 1, Due: time.Now().Add(time.Hour), SendDeadline: true, CallersDue: true,
		}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			transport := &evenkeel.Transport{Logger: c.logger}
			defer transport.Close()
			req := simtest.NewRequest(c.ctx, http.MethodGet, cannedServer(b), nil)
			b.ReportAllocs()
			for b.Loop() {
				resp, err := transport.RoundTrip(req)
				if err != nil {
					b.Fatal(err)
				}
				if _, err := io.Copy(io.Discard, resp.Body); err != nil {
					b.Fatal(err)
				}
				resp.Body.Close()
			}
		})
	}
}

// BenchmarkShim shows what package shim adds to a request, with and without a body.
func BenchmarkShim(b *testing.B) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		shimmed, _ := shim.From(new(http.Transport))
		for _, c := range []struct {
			name      string
			transport http.RoundTripper
		}{{"plain", evenkeel.From(new(http.Transport))}, {"shim", shimmed}, {"std", new(http.Transport)}} {
			b.Run(method+"/"+c.name, func(b *testing.B) {
				defer (&http.Client{Transport: c.transport}).CloseIdleConnections()
				url := cannedServer(b)
				b.ReportAllocs()
				for b.Loop() {
					var body io.Reader
					if method == http.MethodPost {
						body = strings.NewReader("data\r\n\r\n") // The server answers at this ending.
					}
					if _, _, err := simtest.Fetch(c.transport, simtest.NewRequest(b.Context(), method, url, body)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkShimAlone ends each request at the choice of its proxy, so that the
// network's noise does not hide the time that the shim takes.
func BenchmarkShimAlone(b *testing.B) {
	old := &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return nil, io.EOF }}
	shimmed, _ := shim.From(old)
	for method, body := range map[string]io.Reader{http.MethodGet: nil, http.MethodPost: strings.NewReader("data")} {
		for name, transport := range map[string]http.RoundTripper{"plain": evenkeel.From(old), "shim": shimmed} {
			b.Run(method+"/"+name, func(b *testing.B) {
				req := simtest.NewRequest(b.Context(), method, simtest.PlainURL, body)
				b.ReportAllocs()
				for b.Loop() {
					if _, _, err := simtest.Fetch(transport, req); err != io.EOF {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkHTTP2 counts the allocations of Go's server too, which stay the same
// from one version of the client to the next.
func BenchmarkHTTP2(b *testing.B) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		simtest.SayOK(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	transport := evenkeel.From(server.Client().Transport.(*http.Transport))
	defer transport.Close()
	for _, size := range []int{0, 1 << 10, 128 << 10} {
		b.Run(fmt.Sprint("body=", size), func(b *testing.B) {
			data := make([]byte, size)
			b.ReportAllocs()
			for b.Loop() {
				resp, _, err := simtest.Fetch(transport, simtest.NewRequest(b.Context(), http.MethodPost, server.URL, bytes.NewReader(data)))
				if err != nil || resp.ProtoMajor != 2 {
					b.Fatal(resp, err)
				}
			}
		})
	}
}

// BenchmarkHTTP2Replies is one caller's time for a reply, Go's server included.
func BenchmarkHTTP2Replies(b *testing.B) {
	for _, scheme := range []string{"https", "http"} {
		for _, size := range []int{256, 8 << 10, 1 << 20} {
			b.Run(fmt.Sprint(scheme, "/reply=", size), func(b *testing.B) {
				reply := make([]byte, size)
				server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(reply) }))
				transport := new(evenkeel.Transport)
				if scheme == "https" {
					server.EnableHTTP2 = true
					server.StartTLS()
					transport = evenkeel.From(server.Client().Transport.(*http.Transport))
				} else {
					transport.Protocols = new(http.Protocols)
					transport.Protocols.SetUnencryptedHTTP2(true)
					server.Config.Protocols = transport.Protocols
					server.Start()
				}
				defer server.Close()
				defer transport.Close()
				req := simtest.NewRequest(b.Context(), http.MethodGet, server.URL, nil)
				for b.Loop() {
					resp, err := transport.RoundTrip(req)
					if err != nil {
						b.Fatal(err)
					}
					if n, err := io.Copy(io.Discard, resp.Body); err != nil || int(n) != size || resp.ProtoMajor != 2 {
						b.Fatal(n, err, resp.Proto)
					}
					resp.Body.Close()
				}
			})
		}
	}
}
