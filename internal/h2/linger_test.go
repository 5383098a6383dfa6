package h2

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestEndThatTrailsCausesNoReset(t *testing.T) {
	for name, test := range map[string]struct {
		method string
		status int
		head   []string
		body   string
	}{
		"HEAD":           {"HEAD", 200, []string{"content-length", "70"}, ""},
		"no content":     {"DELETE", 204, nil, ""},
		"not modified":   {"GET", 304, []string{"content-length", "70"}, ""},
		"empty":          {"POST", 201, []string{"content-length", "0"}, ""},
		"declared":       {"GET", 200, []string{"content-length", "2"}, "{}"},
		"without length": {"GET", 200, nil, "{}"},
	} {
		// The caller reads what it needs, as a JSON decoder does, and leaves.
		leave := func(s *script) *call {
			ctx, cancel := context.WithCancel(s.Context())
			defer cancel()
			c := s.open(exchange.Attempt{Request: newRequest(ctx, test.method, nil)})
			s.peer.Head(c.id, false, test.status, test.head...)
			if test.body != "" {
				s.peer.Data(c.id, false, []byte(test.body))
			}
			_, err := io.ReadFull(c.response().Body, make([]byte, len(test.body)))
			s.check(err)
			s.check(c.res.Body.Close())
			time.Sleep(40 * time.Millisecond)
			return c
		}
		t.Run(name, func(t *testing.T) {
			play(t, exchange.Settings{}, func(s *script) {
				s.peer.Data(leave(s).id, true, nil)
				c := leave(s)
				s.peer.Fields(c.id, true, "checksum", "1")
				time.Sleep(time.Minute)
				s.expectNothing()
				if test.method == http.MethodHead {
					c.yields("", nil)
				} else {
					c.yields("", errBodyClosed)
				}
				s.stillWorks()
			})
			play(t, exchange.Settings{}, func(s *script) { // The end never comes.
				began := time.Now()
				s.expectReset(leave(s).id, http2.ErrCodeCancel)
				if took := time.Since(began).Truncate(time.Millisecond); took > exchange.Linger(name != "without length", 0) {
					s.Errorf("the reset came after %v", took)
				}
				s.stillWorks()
			})
			play(t, exchange.Settings{}, func(s *script) { // There was more.
				c := leave(s)
				s.peer.Data(c.id, false, []byte("more"))
				if sent := s.sent(); len(sent) != 1 || sent[0].Type != http2.FrameRSTStream {
					s.Errorf("the client sent %v", sent)
				}
				s.stillWorks()
			})
		})
	}
}

func TestCancelOfAStreamIsToldAtOnce(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		ctx, cancel := context.WithCancel(s.Context())
		c := s.open(exchange.Attempt{Request: newRequest(ctx, "GET", nil)})
		s.peer.Head(c.id, false, 200)
		c.response()
		cancel()
		if sent := s.sent(); len(sent) != 1 || sent[0].Type != http2.FrameRSTStream {
			s.Errorf("the client sent %v", sent)
		}
	})
}
