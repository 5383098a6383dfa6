package h2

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

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestRequestHead(t *testing.T) {
	type fields = map[string][]string
	for name, test := range map[string]struct {
		change func(*exchange.Attempt, *http.Request)
		want   fields
	}{
		"defaults": {
			func(_ *exchange.Attempt, r *http.Request) { r.Method = "" },
			fields{":method": {"GET"}, ":path": {"/"}, ":scheme": {"http"}, ":authority": {"example.test"},
				"user-agent": {"Go-http-client/2.0"}, "content-length": nil, "accept-encoding": nil}},
		"gzip":       {func(a *exchange.Attempt, _ *http.Request) { a.Gzip = true }, fields{"accept-encoding": {"gzip"}}},
		"empty PUT":  {func(_ *exchange.Attempt, r *http.Request) { r.Method = "PUT" }, fields{"content-length": {"0"}}},
		"IDN host":   {func(_ *exchange.Attempt, r *http.Request) { r.Host = "bücher.test:8" }, fields{":authority": {"xn--bcher-kva.test:8"}}},
		"asterisk":   {func(_ *exchange.Attempt, r *http.Request) { r.URL.Opaque = "*" }, fields{":path": {"*"}}},
		"opaque":     {func(_ *exchange.Attempt, r *http.Request) { r.URL.Opaque = "//example.test/%2F" }, fields{":path": {"/%2F"}}},
		"CONNECT":    {func(_ *exchange.Attempt, r *http.Request) { r.Method = "CONNECT" }, fields{":path": nil, ":scheme": nil}},
		"no agent":   {func(_ *exchange.Attempt, r *http.Request) { r.Header["User-Agent"] = nil }, fields{"user-agent": nil}},
		"two agents": {func(_ *exchange.Attempt, r *http.Request) { r.Header["User-Agent"] = []string{"a", "b"} }, fields{"user-agent": {"a"}}},
		"user's fields": {
			func(_ *exchange.Attempt, r *http.Request) {
				r.Header = http.Header{"Cookie": {"a=1; b=2;", "c=3"}, "X-mIxed": {" x\t", ""}, "Te": {"gzip, trailers"}, "Idempotency-Key": {},
					"Connection": {"Keep-Alive"}, "keep-alive": {"1"}, "Host": {"h"}, "Content-Length": {"9"}, "Transfer-Encoding": {"chunked"}}
			},
			fields{"cookie": {"a=1", "b=2", "c=3"}, "x-mixed": {"x", ""}, "te": {"trailers"}, "idempotency-key": nil,
				"connection": nil, "keep-alive": nil, "host": nil, "content-length": nil, "transfer-encoding": nil}},
	} {
		play(t, exchange.Settings{}, func(s *script) {
			a := s.attempt("GET", nil)
			test.change(&a, a.Request)
			s.start(a)
			head := s.expect(http2.FrameHeaders)
			for field, want := range test.want {
				if got := head.Values(field); !slices.Equal(got, want) || !head.End {
					s.Errorf("%s: %s is %q, want %q; END_STREAM is %t", name, field, got, want, head.End)
				}
			}
		})
	}
}

func TestRequestsThatCannotBeEncodedAreWithdrawn(t *testing.T) {
	for phrase, change := range map[string]func(*http.Request){
		"invalid Upgrade request header":           func(r *http.Request) { r.Header.Set("Upgrade", "websocket") },
		"invalid Transfer-Encoding request header": func(r *http.Request) { r.Header.Set("Transfer-Encoding", "gzip") },
		"invalid Connection request header":        func(r *http.Request) { r.Header.Set("Connection", "x-hop") },
		"invalid Host header":                      func(r *http.Request) { r.Host = "a b" },
		"invalid request :path":                    func(r *http.Request) { r.URL.Opaque = "rootless" },
		"larger than peer's advertised limit":      func(r *http.Request) { r.Header.Set("Big", strings.Repeat("x", 1000)) },
		"larger than specified content length":     func(r *http.Request) { r.ContentLength-- },
		"ContentLength=5 with Body length 4":       func(r *http.Request) { r.ContentLength++ },
		"invalid trailer field value":              func(r *http.Request) { r.Trailer = http.Header{"A": {"\n"}} },
	} {
		play(t, exchange.Settings{}, func(s *script) {
			s.announce(http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: 1000})
			a := s.attempt("POST", zeros(4))
			change(a.Request)
			s.start(a).fails(exchange.Withdrawn, phrase)
			s.expectNothing()
			s.stillWorks()
		})
	}
}

func TestStreamedBodyIsHeldToItsLength(t *testing.T) {
	broken := errors.New("disk on fire")
	for phrase, body := range map[string]io.Reader{
		"larger than specified content length": iotest.OneByteReader(zeros(5)),
		"ContentLength=4 with Body length 3":   iotest.OneByteReader(zeros(3)),
		broken.Error():                         io.MultiReader(zeros(3), iotest.ErrReader(broken)),
	} {
		play(t, exchange.Settings{}, func(s *script) {
			a := s.attempt("POST", body)
			a.Request.ContentLength = 4
			if err := s.open(a).fails(exchange.Failed, phrase).err; phrase == broken.Error() && err != broken {
				s.Errorf("the body's error became %#v", err)
			}
			frames := s.sent()
			if len(frames) > 4 || frames[len(frames)-1].Code != http2.ErrCodeCancel {
				s.Errorf("%s: want three bytes and a reset, got %+v", phrase, frames)
			}
			s.stillWorks()
		})
	}
}

// watchedBody blocks in Read until it is closed.
type watchedBody struct {
	read   bool
	closed chan struct{}
}

func newWatchedBody() *watchedBody { return &watchedBody{closed: make(chan struct{})} }

func (b *watchedBody) Read([]byte) (int, error) {
	b.read = true
	<-b.closed
	return 0, io.ErrClosedPipe
}

func (b *watchedBody) Close() error {
	close(b.closed)
	return nil
}

func TestBlockedBodyIsClosedOnEveryPath(t *testing.T) {
	for name, end := range map[string]func(*call, context.CancelFunc){
		"cancel":     func(_ *call, cancel context.CancelFunc) { cancel() },
		"reset":      func(c *call, _ context.CancelFunc) { c.check(c.peer.WriteRSTStream(c.id, http2.ErrCodeInternal)) },
		"hang-up":    func(c *call, _ context.CancelFunc) { c.peer.Conn.Close() },
		"status 403": func(c *call, _ context.CancelFunc) { c.peer.Head(c.id, true, 403) },
		"early Close": func(c *call, _ context.CancelFunc) {
			c.peer.Head(c.id, true, 200)
			c.response().Body.Close()
		},
		"cancel, unread": func(c *call, cancel context.CancelFunc) {
			c.peer.Head(c.id, false, 200)
			c.response()
			cancel()
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, exchange.Settings{}, func(s *script) {
				ctx, cancel := context.WithCancel(s.Context())
				defer cancel()
				body := newWatchedBody()
				end(s.open(exchange.Attempt{Request: newRequest(ctx, "POST", body)}), cancel)
				<-body.closed
				synctest.Wait()
				if l := s.told(); l.released != 1 {
					s.Errorf("%d slots were released", l.released)
				}
			})
		})
	}
}

func TestUploadOutlivesAWholeReplyUnlessRefused(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.open(s.attempt("PUT", zeros(initialWindow+10)))
		s.expectData(initialWindow, false)
		s.peer.Head(c.id, true, 202)
		c.yields("", nil)
		s.check(s.peer.WriteWindowUpdate(0, 1<<20))
		s.check(s.peer.WriteWindowUpdate(c.id, 10))
		s.expectData(10, true)

		c = s.open(s.attempt("PUT", zeros(initialWindow+10)))
		s.expectData(initialWindow, false)
		s.peer.Head(c.id, false, 413)
		s.check(s.peer.WriteWindowUpdate(c.id, 10))
		s.expectNothing()
		s.peer.Data(c.id, true, []byte("too large"))
		c.yields("too large", nil)
		s.expectReset(c.id, http2.ErrCodeNo)

		c = s.open(s.attempt("PUT", zeros(initialWindow+10)))
		s.expectData(initialWindow, false)
		s.peer.Reply(c.id, "enough")
		s.check(s.peer.WriteRSTStream(c.id, http2.ErrCodeNo))
		s.expectNothing()
		c.yields("enough", nil)
		s.stillWorks()
	})
}

func TestExpectContinue(t *testing.T) {
	const timeout = 200 * time.Millisecond
	play(t, exchange.Settings{ExpectContinueTimeout: timeout}, func(s *script) {
		ask := func(body io.Reader) *call {
			a := s.attempt("PUT", body)
			a.Request.Header.Set("Expect", "100-continue")
			c := s.open(a)
			s.expectNothing()
			return c
		}
		c := ask(zeros(3))
		s.peer.Head(c.id, false, 100)
		s.expectData(3, true)
		s.peer.Reply(c.id, "")

		c = ask(zeros(3))
		time.Sleep(timeout)
		s.expectData(3, true)
		s.peer.Reply(c.id, "")

		body := newWatchedBody()
		c = ask(body)
		s.peer.Head(c.id, true, 401)
		s.expectReset(c.id, http2.ErrCodeNo)
		if <-body.closed; body.read {
			s.Error("the refused body was read")
		}
		s.stillWorks()
	})
}

func TestTraceOrder(t *testing.T) {
	play(t, exchange.Settings{ExpectContinueTimeout: time.Hour}, func(s *script) {
		var mu sync.Mutex
		var events []string
		note := func(event ...any) {
			s.conn.mu.Lock() // hangs if a hook runs under it
			defer s.conn.mu.Unlock()
			mu.Lock()
			defer mu.Unlock()
			events = append(events, fmt.Sprint(event...))
		}
		trace := &httptrace.ClientTrace{
			GotConn: func(info httptrace.GotConnInfo) { note("conn ", info.Reused) },
			WroteHeaderField: func(name string, _ []string) {
				if name == "user-agent" {
					note("field")
				}
			},
			WroteHeaders:         func() { note("head") },
			Wait100Continue:      func() { note("wait") },
			WroteRequest:         func(info httptrace.WroteRequestInfo) { note("request ", info.Err) },
			GotFirstResponseByte: func() { note("first") },
			Got100Continue:       func() { note("continue") },
			Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
				if code != 100 {
					note(code, h.Get("Link"))
				}
				return nil
			},
		}
		for expect, want := range map[string]string{
			"":             "conn true,field,head,request <nil>,first,103x,continue",
			"100-continue": "conn true,field,head,wait,first,103x,continue,request <nil>",
		} {
			events = nil
			a := s.attempt("PUT", zeros(3))
			a.Trace, a.Reused = trace, true
			a.Request.Header.Set("Expect", expect)
			c := s.open(a)
			s.peer.Head(c.id, false, 103, "link", "x")
			s.peer.Head(c.id, false, 100)
			s.expectData(3, true)
			s.peer.Reply(c.id, "")
			c.yields("", nil)
			if got := strings.Join(events, ","); got != want {
				s.Errorf("got %s, want %s", got, want)
			}
		}
	})
}

func TestPanickingHookFreesTheSlot(t *testing.T) {
	boom := func() { panic("boom") }
	for _, trace := range []*httptrace.ClientTrace{{GotConn: func(httptrace.GotConnInfo) { boom() }}, {WroteHeaders: boom}} {
		play(t, exchange.Settings{}, func(s *script) {
			defer func() {
				if recover() != "boom" {
					s.Error("the panic was lost")
				}
				s.stillWorks()
			}()
			a := s.attempt("POST", zeros(3))
			a.Trace = trace
			_, _, _ = s.send(a)
		})
	}
}
