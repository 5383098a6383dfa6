package h2

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

func TestResponseHeadAndTrailers(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		a := s.attempt("GET", nil)
		c := s.open(a)
		s.peer.Head(c.id, false, 404, "set-cookie", "a", "x-one", "1", "set-cookie", "b", "trailer", "x-sum, x-unsent")
		s.peer.Data(c.id, false, []byte("gone"))
		s.peer.Fields(c.id, true, "x-sum", "7", "x-extra", "8")
		synctest.Wait()
		res := c.response()
		want := &http.Response{
			Status: "404 Not Found", StatusCode: http.StatusNotFound, Proto: "HTTP/2.0", ProtoMajor: 2, ContentLength: -1,
			Header:  http.Header{"Set-Cookie": {"a", "b"}, "X-One": {"1"}},
			Trailer: http.Header{"X-Sum": nil, "X-Unsent": nil},
			Body:    res.Body, Request: a.Request,
		}
		if !reflect.DeepEqual(res, want) {
			s.Errorf("got %+v, want %+v", res, want)
		}
		c.yields("gone", nil)
		if want := (http.Header{"X-Sum": {"7"}, "X-Unsent": nil, "X-Extra": {"8"}}); !reflect.DeepEqual(res.Trailer, want) {
			s.Errorf("the trailers are %v, want %v", res.Trailer, want)
		}
	})
}

func TestBodylessResponses(t *testing.T) {
	for _, test := range []struct {
		method   string
		status   int
		declared []string
		end      bool
		length   int64
	}{
		{"GET", 200, nil, true, 0},
		{"GET", 304, []string{"content-length", "9"}, true, 9},
		{"HEAD", 200, []string{"content-length", "9"}, true, 9},
		{"HEAD", 200, nil, true, -1},
	} {
		play(t, exchange.Settings{}, func(s *script) {
			c := s.open(s.attempt(test.method, nil))
			s.peer.Head(c.id, test.end, test.status, test.declared...)
			if res := c.response(); res.Body != http.NoBody || res.ContentLength != test.length || s.told().released != 1 {
				s.Errorf("%+v: body %T of length %d, %d released", test, res.Body, res.ContentLength, s.told().released)
			}
		})
	}
}

func TestBodyIsHeldToItsLength(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.download("content-length", "4")
		s.peer.Data(c.id, true, []byte("abc"))
		c.yields("abc", io.ErrUnexpectedEOF)

		c = s.get()
		s.peer.Head(c.id, true, 200, "content-length", "4")
		c.yields("", io.ErrUnexpectedEOF)

		c = s.download("content-length", "2")
		s.peer.Data(c.id, false, []byte("abc"))
		c.yields("ab", message.ErrResponseTooLong)
		s.expectReset(c.id, http2.ErrCodeProtocol)

		c = s.download()
		s.peer.Data(c.id, false, []byte("abc"))
		s.peer.Conn.Close()
		c.yields("abc", io.ErrUnexpectedEOF)
		c.yields("", io.ErrUnexpectedEOF)
	})
}

func TestLeavingABody(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.download()
		time.AfterFunc(time.Millisecond, func() { c.res.Body.Close() })
		c.yields("", errBodyClosed)
		s.expectReset(c.id, http2.ErrCodeCancel)
		s.check(c.res.Body.Close())

		ctx, cancel := context.WithCancel(s.Context())
		c = s.open(exchange.Attempt{Request: newRequest(ctx, "GET", nil)})
		whole := s.open(exchange.Attempt{Request: newRequest(ctx, "GET", nil)})
		s.peer.Head(c.id, false, 200)
		s.peer.Reply(whole.id, "whole")
		synctest.Wait()
		cancel()
		s.expectReset(c.id, http2.ErrCodeCancel)
		s.expectNothing()
		c.yields("", context.Canceled)
		whole.yields("whole", nil)

		// Frames that crossed the reset are dropped, but still feed the HPACK table.
		s.peer.Data(c.id, false, []byte("late"))
		s.peer.Fields(c.id, true, "x-late", "indexed")
		if c = s.download("x-late", "indexed"); c.res.Header.Get("X-Late") != "indexed" || s.conn.Status().Resets != 2 {
			s.Errorf("header %v, status %+v", c.res.Header, s.conn.Status())
		}
	})
}

func TestResponseHeaderTimeoutRunsFromTheEndOfTheRequest(t *testing.T) {
	const limit = 100 * time.Millisecond
	play(t, exchange.Settings{ResponseHeaderTimeout: limit}, func(s *script) {
		slow := s.download()
		pr, pw := io.Pipe()
		c := s.open(s.attempt("POST", pr))
		time.Sleep(2 * limit)
		pw.Close()
		began := time.Now()
		err := c.fails(exchange.Failed, "timeout awaiting response headers").err
		if took := time.Since(began); took != limit || !errors.Is(err, context.DeadlineExceeded) {
			s.Errorf("%#v after %v", err, took)
		}
		s.peer.Data(slow.id, true, []byte("late"))
		slow.yields("late", nil)
	})
}

func TestInterimHeads(t *testing.T) {
	play(t, exchange.Settings{MaxResponseHeaderBytes: 1000}, func(s *script) {
		hints := func(hook func(int, textproto.MIMEHeader) error) *call {
			s.sent()
			a := s.attempt("GET", nil)
			a.Trace = &httptrace.ClientTrace{Got1xxResponse: hook}
			c := s.open(a)
			for range 50 {
				s.peer.Head(c.id, false, 103, "link", strings.Repeat("x", 100))
			}
			s.peer.Reply(c.id, "done")
			return c
		}
		seen := 0
		hints(func(int, textproto.MIMEHeader) error { seen++; return nil }).yields("done", nil)
		if seen != 50 {
			s.Errorf("the hook saw %d heads of 50", seen)
		}
		hints(func(int, textproto.MIMEHeader) error { return io.ErrNoProgress }).fails(exchange.Failed, io.ErrNoProgress.Error())
		hints(nil).fails(exchange.Failed, "header list too large")
		s.stillWorks()
	})
}

func TestMalformedResponsesCostOnlyTheirStream(t *testing.T) {
	head := func(pairs ...string) func(*call) { return func(c *call) { c.peer.Fields(c.id, false, pairs...) } }
	for name, send := range map[string]func(*call){
		"no status":        head("a", "b"),
		"two statuses":     head(":status", "200", ":status", "200"),
		"late status":      head("a", "b", ":status", "200"),
		"short status":     head(":status", "20"),
		"signed status":    head(":status", "+20"),
		"status 101":       head(":status", "101"),
		"request's pseudo": head(":status", "200", ":path", "/"),
		"capital in name":  head(":status", "200", "Big", "x"),
		"empty name":       head(":status", "200", "", "x"),
		"line in value":    head(":status", "200", "a", "x\r\ny: z"),
		"too large":        head(":status", "200", "a", strings.Repeat("x", 1500)),
		"many trailers":    head(":status", "200", "trailer", strings.Repeat("x,", 100)),
		"final 1xx":        func(c *call) { c.peer.Head(c.id, true, 103) },
		"DATA first":       func(c *call) { c.peer.Data(c.id, false, []byte("x")) },
		"zero credit":      func(c *call) { c.check(c.peer.WriteWindowUpdate(c.id, 0)) },
		"endless trailers": func(c *call) { c.peer.Head(c.id, false, 200); c.peer.Fields(c.id, false, "a", "b") },
		"second head":      func(c *call) { c.peer.Head(c.id, false, 200); c.peer.Head(c.id, true, 200) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, exchange.Settings{MaxResponseHeaderBytes: 1000}, func(s *script) {
				c := s.get()
				send(c)
				s.expectReset(c.id, http2.ErrCodeProtocol)
				if <-c.done; c.err == nil {
					_, c.err = io.ReadAll(c.res.Body)
				} else if c.outcome != exchange.Failed {
					s.Errorf("the outcome is %d", c.outcome)
				}
				if got, _ := errors.AsType[http2.StreamError](c.err); got.Code != http2.ErrCodeProtocol {
					s.Errorf("the error is %v", c.err)
				}
				s.stillWorks()
			})
		})
	}
}

func TestFramingFieldsAreNotHandedOn(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		c := s.open(s.attempt("GET", nil))
		s.peer.Head(c.id, false, 200, "content-length", "1", "content-length", "4", "transfer-encoding", "gzip", "trailer", "content-length")
		s.peer.Data(c.id, false, []byte("text"))
		s.peer.Fields(c.id, true, "content-length", "1")
		res := c.response()
		if c.yields("text", nil); len(res.Header) > 0 || len(res.Trailer) > 0 || res.ContentLength != -1 {
			s.Errorf("header %v, trailer %v, length %d", res.Header, res.Trailer, res.ContentLength)
		}
	})
}
