package simtest

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"evenkeel.example/evenkeel"
)

// slowConn gives a path a round-trip time, at least for small messages.
type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(10 * time.Millisecond)
	return n, err
}

// distantServer counts what it is sent, and grants HTTP/2 the given window.
func (w *World) distantServer(window int, tweaks ...func(*http.Server)) *Host {
	w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := w.Dial(ctx, network, addr)
		return slowConn{c}, err
	}
	return w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(rw, strconv.FormatInt(n, 10))
	}, append(tweaks, func(s *http.Server) {
		s.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: window, MaxReceiveBufferPerConnection: window}
	})...)
}

type upload struct {
	method, mediaType string
	size              int
	unknown, opaque   bool // An opaque body has a length, but cannot be seen to be in memory.
	option            evenkeel.Upload
}

func (w *World) upload(u upload) (proto string) {
	w.Helper()
	var body io.Reader = bytes.NewReader(make([]byte, u.size))
	spy := &SpyBody{Reader: body}
	if u.unknown || u.opaque {
		body = spy
	}
	req := NewRequest(evenkeel.WithOptions(w.Context(), evenkeel.Options{Upload: u.option}), u.method, SecureURL, body)
	req.Header.Set("Content-Type", u.mediaType)
	if u.opaque {
		req.ContentLength = int64(u.size)
	}
	resp, got, err := Fetch(w, req)
	if err != nil || got != strconv.Itoa(u.size) {
		w.Fatalf("%+v: the server got %q bytes, %v", u, got, err)
	}
	if time.Sleep(time.Millisecond); u.unknown && spy.Closes.Load() != 1 {
		w.Errorf("%+v: the body was closed %d times", u, spy.Closes.Load())
	}
	return resp.Proto
}

func TestFirstUploadIsRouted(t *testing.T) {
	const small, large = 64 << 10, 2 << 20
	for _, c := range []struct {
		upload
		window int
		proto  string
		conns  int64
	}{
		{upload{method: "POST", size: large}, small, "HTTP/1.1", 2},
		{upload{method: "POST", size: large, opaque: true}, small, "HTTP/2.0", 2},
		{upload{method: "POST", mediaType: "application/octet-stream", size: large, opaque: true}, small, "HTTP/2.0", 2},
		{upload{method: "PUT", mediaType: "text/plain", size: large, opaque: true}, small, "HTTP/1.1", 2},
		{upload{method: "PATCH", mediaType: "application/octet-stream", size: large, opaque: true}, small, "HTTP/1.1", 2},
		{upload{method: "POST", size: large}, 3 << 20, "HTTP/2.0", 2},
		{upload{method: "POST", size: 200 << 10}, 1 << 20, "HTTP/2.0", 1},
		{upload{method: "POST", size: small}, small, "HTTP/2.0", 1},
		{upload{method: "PATCH", mediaType: "application/octet-stream", size: large, unknown: true}, small, "HTTP/1.1", 2},
		{upload{method: "PUT", size: large, unknown: true}, small, "HTTP/2.0", 2},
		{upload{method: "POST", mediaType: "application/octet-stream", size: large, unknown: true}, small, "HTTP/2.0", 2},
		{upload{method: "POST", mediaType: "Multipart/Form-Data; boundary=x", size: large, unknown: true}, small, "HTTP/1.1", 2},
		{upload{method: "PUT", mediaType: "application/zip", size: small, unknown: true}, small, "HTTP/2.0", 1},
		{upload{method: "POST", mediaType: "application/grpc", size: large, unknown: true}, small, "HTTP/2.0", 1},
		{upload{method: "POST", mediaType: "application/grpc", size: large}, small, "HTTP/2.0", 2},
		{upload{method: "POST", size: large, option: evenkeel.UploadShared}, small, "HTTP/2.0", 1},
		{upload{method: "POST", size: 10, option: evenkeel.UploadBulk}, 1 << 20, "HTTP/1.1", 2},
	} {
		InWorld(t, func(w *World) {
			h := w.distantServer(c.window)
			if proto := w.upload(c.upload); proto != c.proto || h.Conns.Load() != c.conns {
				w.Errorf("%+v: %s with %d conns", c, proto, h.Conns.Load())
			}
			if proto := w.upload(upload{method: "POST", size: 10}); proto != "HTTP/2.0" || h.Conns.Load() != c.conns {
				w.Errorf("%+v: the next small request went by %s, with %d conns", c, proto, h.Conns.Load())
			}
		})
	}
}

func TestUnclearBodyIsRoutedByEarlierOnes(t *testing.T) {
	for _, sized := range []bool{false, true} {
		InWorld(t, func(w *World) {
			w.distantServer(64 << 10)
			for _, want := range []string{"HTTP/2.0", "HTTP/1.1"} {
				if proto := w.upload(upload{method: "POST", mediaType: "text/csv", size: 1 << 20, unknown: !sized, opaque: sized}); proto != want {
					w.Errorf("sized %v: went by %s, want %s", sized, proto, want)
				}
			}
			Within(w, "window stalls", w.Origin().WindowStalls, 1, 1)
		})
	}
}

func TestAFileIsMovedWhateverItsMethod(t *testing.T) {
	const size = 1 << 20
	name := filepath.Join(t.TempDir(), "body")
	if err := os.WriteFile(name, make([]byte, size), 0o600); err != nil {
		t.Fatal(err)
	}
	InWorld(t, func(w *World) {
		w.distantServer(64 << 10)
		file, err := os.Open(name)
		if err != nil {
			w.Fatal(err)
		}
		req := NewRequest(w.Context(), "POST", SecureURL, file)
		req.ContentLength = size
		if resp, got, err := Fetch(w, req); err != nil || got != strconv.Itoa(size) || resp.ProtoMajor != 1 {
			w.Errorf("the server got %q bytes, with %v, in %+v", got, err, resp)
		}
	})
}

// Each part of the body is sent only once the last has come back.
func TestFullDuplexOfKnownLengthStaysOnHTTP2(t *testing.T) {
	const part, parts = 16 << 10, 16
	for _, method := range []string{"POST", "PUT", "PATCH"} {
		InWorld(t, func(w *World) {
			w.distantServer(64<<10, func(s *http.Server) {
				s.Handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
					for range parts {
						_, _ = io.CopyN(rw, r.Body, part)
						rw.(http.Flusher).Flush()
					}
				})
			})
			in, out := io.Pipe()
			defer out.Close()
			ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
			defer cancel()
			req := NewRequest(ctx, method, SecureURL, in)
			req.ContentLength = part * parts
			req.Header.Set("Content-Type", "application/octet-stream")
			echoed := make(chan struct{}, parts)
			go func() {
				defer out.Close()
				for i := range parts {
					if _, _ = io.CopyN(out, Endless{}, part); i < parts-1 {
						<-echoed
					}
				}
			}()
			defer close(echoed)
			resp, err := w.RoundTrip(req)
			if err != nil {
				w.Fatalf("%s: %v", method, err)
			}
			defer resp.Body.Close()
			for i := range parts {
				if _, err := io.CopyN(io.Discard, resp.Body, part); err != nil {
					w.Fatalf("%s, part %d: %v", method, i, err)
				}
				echoed <- struct{}{}
			}
		})
	}
}

func TestUploadStaysOnHTTP2WhereItMust(t *testing.T) {
	for name, set := range map[string]func(*World){
		"the server does not select HTTP/1.1": func(w *World) { w.distantServer(64<<10, func(s *http.Server) { s.Protocols.SetHTTP1(false) }) },
		"one conn is the limit":               func(w *World) { w.distantServer(64 << 10); w.MaxConnsPerHost = 1 },
		"the user allows HTTP/2 alone": func(w *World) {
			w.distantServer(64 << 10)
			w.Protocols = new(http.Protocols)
			w.Protocols.SetHTTP2(true)
		},
	} {
		InWorld(t, func(w *World) {
			set(w)
			if proto := w.upload(upload{method: "PUT", size: 1 << 20}); proto != "HTTP/2.0" {
				w.Errorf("%s: went by %s", name, proto)
			}
		})
	}
}

// An echo that fits the window ends before its reply begins, as an upload does.
func TestPromptEchoStaysOnHTTP2(t *testing.T) {
	const window = 256 << 10
	InWorld(t, func(w *World) {
		w.distantServer(window, func(s *http.Server) {
			s.Handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { _, _ = io.Copy(rw, r.Body) })
		})
		for _, size := range []int64{window / 2, 8 * window, window / 2, 8 * window} {
			resp, echo, err := Fetch(w, NewRequest(w.Context(), "PUT", SecureURL, io.LimitReader(Endless{}, size)))
			if err != nil || int64(len(echo)) != size || resp.ProtoMajor != 2 {
				w.Fatalf("%d of %d bytes came back, with %v", len(echo), size, err)
			}
		}
	})
}

func TestFullDuplexStaysOnHTTP2(t *testing.T) {
	InWorld(t, func(w *World) {
		w.distantServer(64 << 10).Stop()
		w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) {
			for b := make([]byte, 1); ; rw.(http.Flusher).Flush() {
				if _, err := io.ReadFull(r.Body, b); err != nil {
					return
				}
				_, _ = rw.Write(b)
			}
		})
		in, out := io.Pipe()
		defer out.Close()
		go out.Write([]byte("a")) //nolint:errcheck // the echo shows it
		resp, err := w.RoundTrip(NewRequest(w.Context(), "PUT", SecureURL, in))
		if err != nil {
			w.Fatal(err)
		}
		defer resp.Body.Close()
		_, _ = out.Write([]byte("b"))
		if echo, _ := io.ReadAll(io.LimitReader(resp.Body, 2)); string(echo) != "ab" || resp.ProtoMajor != 2 {
			w.Errorf("echo %q by %s", echo, resp.Proto)
		}
	})
}
