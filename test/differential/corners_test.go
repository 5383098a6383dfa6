package differential

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
)

// beside plays a script with net/http and with Evenkeel, and wants the given
// account of both. serve is the server's side of each conn.
func beside(t *testing.T, set settings, serve func(net.Conn), play func(http.RoundTripper) string, want string) {
	t.Helper()
	for name, front := range map[string]func(*http.Transport) http.RoundTripper{
		"net/http": func(t *http.Transport) http.RoundTripper { return t },
		"Evenkeel": func(t *http.Transport) http.RoundTripper { return evenkeel.From(t) },
	} {
		synctest.Test(t, func(t *testing.T) {
			base := set.transport(func(far net.Conn) {
				go func() {
					defer far.Close()
					_ = far.SetDeadline(time.Now().Add(time.Minute))
					serve(far)
				}()
			})
			if got := play(front(base)); got != want {
				t.Errorf("%s, %+v: got %q, want %q", name, set, got, want)
			}
			time.Sleep(time.Hour) // Every conn ends meanwhile.
		})
	}
}

// outcome makes a request, and describes its whole reply or its error.
func outcome(transport http.RoundTripper, req *http.Request) string {
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s %v", resp.StatusCode, body, err)
}

func newRequest(method string, body io.Reader) *http.Request {
	req, err := http.NewRequest(method, "http://127.0.0.1/", body)
	if err != nil {
		panic(err)
	}
	return req
}

// answering gives the replies in turn, each a moment after a whole request.
func answering(replies ...string) func(net.Conn) {
	return func(c net.Conn) {
		in := bufio.NewReader(c)
		for _, reply := range replies {
			req, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			if _, err := io.Copy(io.Discard, req.Body); err != nil {
				return
			}
			time.Sleep(time.Millisecond)
			_, _ = io.WriteString(c, reply)
		}
		_, _ = io.Copy(io.Discard, in)
	}
}

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

var errClose = errors.New("the producer failed")

type failsToClose struct{ io.Reader }

func (failsToClose) Close() error { return errClose }

func TestRequestBodyThatFailsToClose(t *testing.T) {
	for _, c := range []struct {
		method, data string
		length       int64
	}{{"POST", "half", -1}, {"PUT", "half", 4}, {"DELETE", "", -1}} {
		beside(t, settings{}, answering(okReply), func(transport http.RoundTripper) string {
			req := newRequest(c.method, failsToClose{strings.NewReader(c.data)})
			req.ContentLength = c.length
			_, err := transport.RoundTrip(req) //nolint:bodyclose // No response is expected.
			return fmt.Sprint(errors.Is(err, errClose))
		}, "true")
	}
}

func TestClosing408AnswersAPost(t *testing.T) {
	serve := answering(okReply, "HTTP/1.1 408 Timeout\r\nConnection: close\r\nContent-Length: 4\r\n\r\nslow")
	beside(t, settings{}, serve, func(transport http.RoundTripper) string {
		return outcome(transport, newRequest("GET", nil)) + ", " + outcome(transport, newRequest("POST", strings.NewReader("once")))
	}, "200 ok <nil>, 408 slow <nil>")
}

func TestServerThatAnswersBeforeItReadsGetsTheBody(t *testing.T) {
	echo := func(c net.Conn) {
		if req, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
			_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n")
			_, _ = io.Copy(c, req.Body)
		}
	}
	beside(t, settings{NoKeepAlive: true, ContinueWait: time.Second}, echo, func(transport http.RoundTripper) string {
		req := newRequest("PUT", strings.NewReader("echo"))
		req.Header.Set("Expect", "100-continue")
		return outcome(transport, req)
	}, "200 echo <nil>")
}

// late answers each request after a while, and with a pause before the body.
func late(head, body time.Duration) func(net.Conn) {
	return func(c net.Conn) {
		for in := bufio.NewReader(c); ; {
			if _, err := http.ReadRequest(in); err != nil {
				return
			}
			time.Sleep(head)
			_, _ = io.WriteString(c, okReply[:len(okReply)-1])
			time.Sleep(body)
			_, _ = io.WriteString(c, "k")
		}
	}
}

func TestDialersDeadlineHolds(t *testing.T) {
	const never = 50 * time.Second
	for name, c := range map[string]struct {
		serve  func(net.Conn)
		method string
		body   string
	}{
		"for the head": {late(never, 0), "GET", ""},
		"in the body":  {late(0, never), "GET", ""},
		"in an upload": {func(net.Conn) { time.Sleep(never) }, "PUT", strings.Repeat("x", 1<<20)},
	} {
		t.Run(name, func(t *testing.T) {
			for _, wrapped := range []bool{false, true} {
				beside(t, settings{Wrapped: wrapped, Deadline: 5 * time.Second}, c.serve, func(transport http.RoundTripper) string {
					start := time.Now()
					got := outcome(transport, newRequest(c.method, strings.NewReader(c.body)))
					return fmt.Sprintf("whole: %t, after %v", strings.HasSuffix(got, "<nil>"), time.Since(start).Round(time.Millisecond))
				}, "whole: false, after 5s")
			}
		})
	}
}
