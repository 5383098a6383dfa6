package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
)

// golang/go#63404
func TestCancelsDoNotCostConns(t *testing.T) {
	for _, c := range []struct {
		name        string
		set         func(*world) context.Context
		least, most int64
	}{
		{"salvaged", func(w *world) context.Context { return w.Context() }, 1, 3},
		{"off for the transport", func(w *world) context.Context { w.DisableSalvage = true; return w.Context() }, 20, 20},
		{"off for the request", func(w *world) context.Context {
			return evenkeel.WithOptions(w.Context(), evenkeel.Options{DisableSalvage: true})
		}, 20, 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				base := c.set(w)
				h := w.serve("10.0.0.1", false, after(40*time.Millisecond))
				for range 20 {
					ctx, cancel := context.WithTimeout(base, 30*time.Millisecond)
					start := time.Now()
					if _, _, err := fetch(w, newRequest(ctx, "GET", secureURL, nil)); err != context.DeadlineExceeded {
						w.Errorf("error %v, want the bare deadline error", err)
					}
					within(w, "time to return", time.Since(start), 30*time.Millisecond, 30*time.Millisecond)
					cancel()
				}
				within(w, "conns", h.conns.Load(), c.least, c.most)
			})
		})
	}
}

// golang/go#76784
func TestHangingHandshakesLeaveFewSockets(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.script(func(p *peer) { _, _ = io.Copy(io.Discard, p) })
		timesOut := func() {
			if err := w.try("GET", secureURL, 50*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
				w.Errorf("error %v, want a timeout", err)
			}
		}
		together(50, timesOut)
		for range 50 {
			timesOut()
		}
		within(w, "pending sockets", h.open.Load(), 1, 6)
		time.Sleep(11 * time.Second)
		within(w, "sockets in the end", h.open.Load(), 0, 0)
	})
}

// thanos-io/thanos#1953
func TestWavesReuseTheirConns(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.serve("10.0.0.1", false, after(20*time.Millisecond))
		for range 10 {
			together(50, func() { w.get(secureURL) })
			time.Sleep(time.Minute)
		}
		within(w, "conns", h.conns.Load(), 50, 52)
		time.Sleep(time.Minute)
		within(w, "conns once the waves have ended", h.open.Load(), 0, 0)
	})
}

// golang/go#20528
func TestUnreadBodiesAreDrained(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			var body io.Reader = endless{}
			if r.URL.Path == "/" {
				body = io.LimitReader(body, 200<<10)
			}
			_, _ = io.Copy(rw, body)
		})
		closeUnread := func(url string) {
			resp, err := w.RoundTrip(newRequest(w.Context(), "GET", url, nil))
			if err != nil {
				w.Fatal(err)
			}
			start := time.Now()
			resp.Body.Close()
			within(w, "time in Close", time.Since(start), 0, 0)
		}
		for range 20 {
			closeUnread(secureURL)
		}
		within(w, "conns", h.conns.Load(), 1, 2)
		closeUnread(secureURL + "endless")
		time.Sleep(2 * time.Second)
		within(w, "drains given up", w.origin().SalvagesFailed, 1, 1)
	})
}

// golang/go#22158
func TestServerClosesAroundTheSecondRequest(t *testing.T) {
	for _, c := range []struct {
		method     string
		afterWrite bool
		want       evenkeel.Delivery
	}{
		{"GET", false, evenkeel.Answered}, {"POST", false, evenkeel.Answered},
		{"GET", true, evenkeel.Answered}, {"POST", true, evenkeel.MaybeProcessed},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			inWorld(t, func(w *world) {
				h := w.script(func(p *peer) {
					p.next()
					p.say(okReply)
					if c.afterWrite {
						p.next()
					}
				})
				w.get(plainURL)
				synctest.Wait()
				var record evenkeel.Record
				_, _, err := fetch(w, newRequest(evenkeel.WithRecord(w.Context(), &record), c.method, plainURL, strings.NewReader("x")))
				if got := record.Summary().Delivery; got != c.want || (err == nil) != (c.want == evenkeel.Answered) {
					w.Errorf("%q with error %v, want %q", got, err, c.want)
				}
				if c.method == "POST" {
					within(w, "requests that arrived", h.requests.Load(), 2, 2)
				}
			})
		})
	}
}

// aws/aws-sdk-go-v2#3423. The server's close takes 20 ms to reach the client.
func TestServerHangsUpWhenIdle(t *testing.T) {
	for name, hint := range map[string]string{"hinted": "Keep-Alive: timeout=1\r\n", "learned": ""} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.script(func(p *peer) {
					for p.next() != nil {
						p.say("HTTP/1.1 204 No Content\r\n" + hint + "\r\n")
						_ = p.SetReadDeadline(time.Now().Add(time.Second))
					}
					time.Sleep(20 * time.Millisecond)
				})
				for i := range 100 {
					if err := w.try("POST", plainURL, time.Minute); err != nil && (hint != "" || i > 5) {
						w.Errorf("request %d: %v", i, err)
					}
					time.Sleep(time.Duration(990+i*7%40) * time.Millisecond)
				}
				if decision(w.origin(), "keep-alive").Choice == "" {
					w.Error("Stats does not give the limit")
				}
			})
		})
	}
}

// cloudflare/pingora#979
func TestOneDeadlyPathDoesNotEmptyThePool(t *testing.T) {
	inWorld(t, func(w *world) {
		var deadly atomic.Int64
		h := w.script(func(p *peer) {
			for req := p.next(); req != nil; req = p.next() {
				if req.URL.Path == "/deadly" {
					deadly.Add(1)
					return
				}
				p.say(okReply)
			}
		})
		if err := w.Warm(w.Context(), plainURL, 20); err != nil {
			w.Fatal(err)
		}
		if w.try("GET", plainURL+"deadly", time.Minute) == nil {
			w.Error("the request succeeded")
		}
		synctest.Wait()
		within(w, "times sent", deadly.Load(), 2, 3)
		within(w, "conns left", h.open.Load(), 18, 20)
	})
}

// golang/go#67555
func TestExpectNeverPoolsAHalfSentRequest(t *testing.T) {
	const forbidden = "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n"
	for name, c := range map[string]struct {
		first, last string
		status      int
	}{
		"100":            {"HTTP/1.1 100 Continue\r\n\r\n", okReply, 200},
		"silence":        {"", okReply, 200},
		"403":            {forbidden + "\r\n", "", 403},
		"403, and close": {forbidden + "Connection: close\r\n\r\n", "", 403},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.ExpectContinueTimeout = time.Second
				w.script(func(p *peer) {
					for req := p.head(); req != nil; req = p.head() {
						if req.Method == http.MethodGet {
							p.say(okReply)
							continue
						}
						p.say(c.first)
						if body, err := io.ReadAll(req.Body); err == nil && string(body) != "payload" {
							w.Errorf("the server took %q for the body", body)
						}
						p.say(c.last)
					}
				})
				req := newRequest(w.Context(), "PUT", plainURL, strings.NewReader("payload"))
				req.Header.Set("Expect", "100-continue")
				if resp, _, err := fetch(w, req); err != nil || resp.StatusCode != c.status {
					w.Fatalf("%v, %v; want status %d", resp, err, c.status)
				}
				w.get(plainURL)
			})
		})
	}
}

// golang/go#65035, nodejs/node#43798, golang/go#21290, traefik/traefik#7741
func TestOddReplies(t *testing.T) {
	for reply, accepted := range map[string]bool{
		strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 50) + "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + okReply: true,

		"HTTP/1.1 200 OK\nContent-Length: 2\n\nok":                                        true,
		"HTTP/1.1 200\r\ncOnTeNt-LeNgTh:2\r\n\r\nok":                                      true,
		"HTTP/1.0 200 OK\r\n\r\nok":                                                       true,
		"HTTP/1.1 200 OK\r\nX-Odd : v\r\nContent-Length:  2 \r\n\r\nok":                   true,
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok":             true,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: CHUNKED\r\n\r\n2\r\nok\r\n0\r\n\r\n":       true,
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok!":            false,
		"HTTP/1.1 200 OK\r\nContent-Length: +2\r\n\r\nok":                                 false,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n": false,
	} {
		inWorld(t, func(w *world) {
			w.script(func(p *peer) { p.next(); p.say(reply) })
			_, body, err := fetch(w, newRequest(w.Context(), "GET", plainURL, nil))
			if accepted && (err != nil || body != "ok") || !accepted && err == nil {
				w.Errorf("%.80q gave %q, %v", reply, body, err)
			}
		})
	}
}

// golang/go#68653
func TestStrayBytesAreNeverAReply(t *testing.T) {
	const forged = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"
	for name, c := range map[string]struct{ atOnce, later, racing string }{
		"at once": {atOnce: forged},
		"later":   {later: forged},
		"racing":  {racing: "a body that came late"},
		"408":     {racing: "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"},
	} {
		for method, status := range map[string]string{"HEAD": "200 OK", "DELETE": "204 No Content"} {
			t.Run(name+" "+method, func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.script(func(p *peer) {
						if req := p.next(); req != nil && req.Method == method {
							p.say("HTTP/1.1 " + status + "\r\n\r\n" + c.atOnce)
							time.Sleep(time.Millisecond)
							p.say(c.later)
							p.next()
							p.say(c.racing)
						}
						p.say(okReply)
					})
					if err := w.try(method, plainURL, time.Minute); err != nil {
						w.Fatal(err)
					}
					time.Sleep(2 * time.Millisecond)
					if _, body, err := fetch(w, newRequest(w.Context(), "GET", plainURL, nil)); err != nil || body != "ok" {
						w.Errorf("the next GET gave %q, %v", body, err)
					}
				})
			})
		}
	}
}

// coreos/fedora-coreos-tracker#2149
func TestBodyIdleTimeout(t *testing.T) {
	inBothProtocols(t, func(w *world, http2 bool) {
		w.BodyIdleTimeout = time.Second
		w.serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				<-w.over
				return
			}
			for range 10 {
				sayOK(rw, r)
				rw.(http.Flusher).Flush()
				time.Sleep(900 * time.Millisecond)
			}
			if r.URL.Path == "/half" {
				<-w.over
			}
		})
		w.get(secureURL + "steady")
		for _, req := range []*http.Request{
			newRequest(w.Context(), "GET", secureURL+"half", nil),
			newRequest(w.Context(), "PUT", secureURL, endless{}),
		} {
			start := time.Now()
			_, _, err := fetch(w, req)
			if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "BodyIdleTimeout") {
				w.Errorf("%s: error %v, want a timeout that names the setting", req.Method, err)
			}
			within(w, "time to fail", time.Since(start), time.Second, 10*time.Second)
		}
	})
}
