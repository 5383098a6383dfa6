package h3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
)

func echo(w http.ResponseWriter, req *http.Request) {
	buf := make([]byte, 32<<10)
	for {
		n, err := req.Body.Read(buf)
		_, _ = w.Write(buf[:n])
		if w.(http.Flusher).Flush(); err != nil {
			return
		}
	}
}

func hang(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }

// opaque hides that a body is in memory, and its length.
func opaque(s string) io.Reader { return struct{ io.Reader }{strings.NewReader(s)} }

func TestRequestsAndReplies(t *testing.T) {
	run(t, "head", func(r *rig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header()["X-Many"] = []string{"a", "b"}
			fmt.Fprint(w, req.Host, req.RequestURI, " ", req.UserAgent(), " ", req.Header["X-Mine"], req.Header["Keep-Alive"])
		})
		req := r.get()
		req.Host, req.Header = "other.test", http.Header{"X-Mine": {"1", " 2"}, "Keep-Alive": {"5"}}
		got := r.do(req)
		r.wantBody(got, "other.test/path?q Go-http-client/3.0 [1 2] []")
		r.wantReleased(1)
		if got.Status != "200 OK" || got.Proto != "HTTP/3.0" || got.Request != req || got.TLS.NegotiatedProtocol != "h3" || len(got.Header["X-Many"]) != 2 {
			r.Errorf("got %+v", got.Response)
		}
	})
	for _, size := range []int{1, 5000, fields.InlineLimit, fields.InlineLimit + 1, 2 * streamWindow} {
		run(t, fmt.Sprint(size, " bytes"), func(r *rig) {
			r.serve(echo)
			text := strings.Repeat("0123456", size/7+1)[:size]
			r.wantBody(r.do(r.post(strings.NewReader(text))), text)
			r.wantBody(r.do(r.post(opaque(text))), text)
		})
	}
	run(t, "window smaller than the request", func(r *rig) {
		r.config.InitialStreamReceiveWindow = 100
		r.serve(echo)
		text := strings.Repeat("x", 20000)
		req := r.post(strings.NewReader(text))
		req.Header.Set("X-Long", text)
		r.wantBody(r.do(req), text)
	})
	run(t, "trailers", func(r *rig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Trailer", "Sum")
			echo(w, req)
			w.Header().Set("Sum", req.Trailer.Get("Check"))
			w.Header().Set(http.TrailerPrefix+"Late", "yes")
		})
		for _, body := range []io.Reader{strings.NewReader("text"), opaque("text")} {
			req := r.post(body)
			req.Trailer = http.Header{"Check": {"7"}}
			got := r.do(req)
			if r.wantBody(got, "text"); got.Trailer.Get("Sum") != "7" || got.Trailer.Get("Late") != "yes" {
				r.Errorf("trailers: %v", got.Trailer)
			}
		}
	})
	run(t, "full duplex", func(r *rig) {
		r.serve(echo)
		from, to := io.Pipe()
		done := r.begin(r.post(from))
		r.write(to, "a")
		got := <-done
		for _, next := range []string{"b", "c"} {
			_, err := io.ReadFull(got.Body, make([]byte, 1))
			r.must(err)
			r.write(to, next)
		}
		to.Close()
		r.wantBody(got, "c")
	})
	run(t, "replies that nobody reads or closes", func(r *rig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", "50000")
			_, _ = w.Write(make([]byte, 50000))
		})
		if got := r.do(request(r.Context(), http.MethodHead, nil)); got.Body != http.NoBody || got.ContentLength != 50000 {
			r.Errorf("HEAD: %+v", got)
		}
		r.wantReleased(1)
		r.must(r.do(r.get()).err)
	})
	run(t, "refusal stops the upload", func(r *rig) {
		r.serve(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
		from, to := io.Pipe()
		r.wantBody(r.do(r.post(from)), "no\n")
		synctest.Wait()
		if _, err := to.Write([]byte("x")); err != io.ErrClosedPipe {
			r.Errorf("the body is still open: %v", err)
		}
	})
}

func TestBadRequestBodies(t *testing.T) {
	broken := errors.New("broken source")
	for name, c := range map[string]struct {
		body    io.Reader
		outcome exchange.Outcome
		phrase  string
	}{
		"long, in memory":  {strings.NewReader("12345"), exchange.Withdrawn, "larger than specified"},
		"short, in memory": {strings.NewReader("123"), exchange.Withdrawn, "with Body length 3"},
		"long":             {opaque("12345"), exchange.Failed, "larger than specified"},
		"short":            {opaque("123"), exchange.Failed, "with Body length 3"},
		"failing":          {iotest.ErrReader(broken), exchange.Failed, broken.Error()},
	} {
		run(t, name, func(r *rig) {
			r.serve(func(_ http.ResponseWriter, req *http.Request) {
				if _, err := io.ReadAll(req.Body); err == nil {
					r.Error("the server took the body for whole")
				}
			})
			req := r.post(c.body)
			req.ContentLength = 4
			r.wantFailure(r.do(req), c.outcome, c.phrase)
			r.wantClosed()
		})
	}
}

func TestCallerLeaves(t *testing.T) {
	run(t, "before sending", func(r *rig) {
		r.serve(hang)
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		r.wantFailure(r.do(request(ctx, http.MethodGet, nil)), exchange.Withdrawn, "context canceled")
	})
	run(t, "before the head", func(r *rig) {
		left := make(chan struct{})
		r.serve(func(w http.ResponseWriter, req *http.Request) { hang(w, req); close(left) })
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if got := r.do(request(ctx, http.MethodGet, nil)); got.err != context.DeadlineExceeded || got.outcome != exchange.Failed {
			r.Errorf("got %v", got)
		}
		r.wantReleased(1)
		<-left
		r.wantClosed()
	})
	for name, want := range map[string]error{"cancels": context.Canceled, "closes": errBodyClosed} {
		run(t, name+" during a Read", func(r *rig) {
			r.serve(func(w http.ResponseWriter, req *http.Request) { w.(http.Flusher).Flush(); hang(w, req) })
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			got := r.do(request(ctx, http.MethodGet, nil))
			leave := cancel
			if want == errBodyClosed {
				leave = func() { got.Body.Close() }
			}
			time.AfterFunc(time.Second, leave)
			for range 2 {
				if _, err := got.Body.Read(make([]byte, 1)); err != want {
					r.Errorf("got %v", err)
				}
			}
			r.wantReleased(1)
		})
	}
	run(t, "header timeout", func(r *rig) {
		r.settings.ResponseHeaderTimeout = time.Second
		r.serve(hang)
		from, to := io.Pipe()
		time.AfterFunc(time.Minute, func() { to.Close() })
		began := time.Now()
		got := r.do(r.post(from))
		if r.wantFailure(got, exchange.Failed, "timeout awaiting"); time.Since(began) != time.Minute+time.Second || !errors.Is(got.err, context.DeadlineExceeded) {
			r.Errorf("%v after %v", got.err, time.Since(began))
		}
	})
	run(t, "hook panics", func(r *rig) {
		r.serve(echo)
		defer func() { _ = recover(); r.wantReleased(1) }()
		ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{WroteHeaders: func() { panic("hook") }})
		r.do(request(ctx, http.MethodGet, nil))
		r.Error("no panic")
	})
}

func TestExpectAndHooks(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"continued": {func(w http.ResponseWriter, req *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusContinue)
			_, _ = io.ReadAll(req.Body)
		}, "conn field headers wait first 103 continue 100 wrote:true"},
		"refused": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, "conn field headers wait first wrote:false"},
	} {
		run(t, name, func(r *rig) {
			r.settings.ExpectContinueTimeout = time.Hour
			r.serve(c.handler)
			var mu sync.Mutex
			var events []string
			note := func(event string) func() {
				return func() { mu.Lock(); defer mu.Unlock(); events = append(events, event) }
			}
			req := request(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
				GotConn: func(info httptrace.GotConnInfo) {
					if info.Conn.RemoteAddr().String() == "127.0.0.2:443" {
						note("conn")()
					}
				},
				WroteHeaderField: func(name string, _ []string) {
					if name == "expect" {
						note("field")()
					}
				},
				WroteHeaders: note("headers"), Wait100Continue: note("wait"), GotFirstResponseByte: note("first"), Got100Continue: note("continue"),
				Got1xxResponse: func(code int, _ textproto.MIMEHeader) error { note(fmt.Sprint(code))(); return nil },
				WroteRequest:   func(info httptrace.WroteRequestInfo) { note(fmt.Sprint("wrote:", info.Err == nil))() },
			}), http.MethodPost, strings.NewReader("text"))
			req.Header.Set("Expect", "100-continue")
			r.wantBody(r.do(req), "")
			synctest.Wait()
			// The pump's hook may come at any time after the wait.
			slices.SortStableFunc(events, func(a, b string) int { return strings.Count(a, ":") - strings.Count(b, ":") })
			if got := strings.Join(events, " "); got != c.want {
				r.Errorf("got %s\nwant %s", got, c.want)
			}
		})
	}
	run(t, "ignored", func(r *rig) {
		r.settings.ExpectContinueTimeout = time.Second
		r.play()
		req := r.post(strings.NewReader("text"))
		req.Header.Set("Expect", "100-continue")
		began, done := time.Now(), r.begin(req)
		s := r.accept()
		if sent, _ := io.ReadAll(s); !strings.HasSuffix(string(sent), frame(frameData, "text")) || time.Since(began) < time.Second {
			r.Errorf("sent %q after %v", sent, time.Since(began))
		}
		r.write(s, ok)
		s.Close()
		r.wantBody(<-done, "")
	})
}
