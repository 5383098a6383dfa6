package simtest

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
		set         func(*World) context.Context
		least, most int64
	}{
		{"salvaged", func(w *World) context.Context { return w.Context() }, 1, 3},
		{"off for the transport", func(w *World) context.Context { w.DisableSalvage = true; return w.Context() }, 20, 20},
		{"off for the request", func(w *World) context.Context {
			return evenkeel.WithOptions(w.Context(), evenkeel.Options{DisableSalvage: true})
		}, 20, 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				base := c.set(w)
				h := w.Serve("10.0.0.1", false, After(40*time.Millisecond))
				for range 20 {
					ctx, cancel := context.WithTimeout(base, 30*time.Millisecond)
					start := time.Now()
					if _, _, err := Fetch(w, NewRequest(ctx, "GET", SecureURL, nil)); err != context.DeadlineExceeded {
						w.Errorf("error %v, want the bare deadline error", err)
					}
					Within(w, "time to return", time.Since(start), 30*time.Millisecond, 30*time.Millisecond)
					cancel()
				}
				Within(w, "conns", h.Conns.Load(), c.least, c.most)
			})
		})
	}
}

// golang/go#76784
func TestHangingHandshakesLeaveFewSockets(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Script(func(p *Peer) { _, _ = io.Copy(io.Discard, p) })
		timesOut := func() {
			if err := w.Try("GET", SecureURL, 50*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
				w.Errorf("error %v, want a timeout", err)
			}
		}
		Together(50, timesOut)
		for range 50 {
			timesOut()
		}
		Within(w, "pending sockets", h.Open.Load(), 1, 6)
		time.Sleep(11 * time.Second)
		Within(w, "sockets in the end", h.Open.Load(), 0, 0)
	})
}

// thanos-io/thanos#1953
func TestWavesReuseTheirConns(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Serve("10.0.0.1", false, After(20*time.Millisecond))
		for range 10 {
			Together(50, func() { w.Get(SecureURL) })
			time.Sleep(time.Minute)
		}
		Within(w, "conns", h.Conns.Load(), 50, 52)
		time.Sleep(time.Minute)
		Within(w, "conns once the waves have ended", h.Open.Load(), 0, 0)
	})
}

// golang/go#20528
func TestBodyClosedEarlyGetsAsLongAsNetHTTPGivesIt(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			rw.(http.Flusher).Flush()
			After(45*time.Millisecond)(rw, r)
		})
		for range 3 {
			resp, err := w.RoundTrip(Post(w.Context()))
			if err != nil {
				w.Fatal(err)
			}
			resp.Body.Close()
			time.Sleep(time.Second)
		}
		Within(w, "conns", h.Conns.Load(), 1, 1)
	})
}

func TestUnreadBodiesAreDrained(t *testing.T) {
	InWorld(t, func(w *World) {
		h := w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
			var body io.Reader = Endless{}
			if r.URL.Path == "/" {
				body = io.LimitReader(body, 200<<10)
			}
			_, _ = io.Copy(rw, body)
		})
		closeUnread := func(url string) {
			resp, err := w.RoundTrip(NewRequest(w.Context(), "GET", url, nil))
			if err != nil {
				w.Fatal(err)
			}
			start := time.Now()
			resp.Body.Close()
			Within(w, "time in Close", time.Since(start), 0, 0)
		}
		for range 20 {
			closeUnread(SecureURL)
		}
		Within(w, "conns", h.Conns.Load(), 1, 2)
		closeUnread(SecureURL + "endless")
		time.Sleep(2 * time.Second)
		Within(w, "drains given up", w.Origin().SalvagesFailed, 1, 1)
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
			InWorld(t, func(w *World) {
				h := w.Script(func(p *Peer) {
					p.Next()
					p.Say(OKReply)
					if c.afterWrite {
						p.Next()
					}
				})
				w.Get(PlainURL)
				synctest.Wait()
				var record evenkeel.Record
				_, _, err := Fetch(w, NewRequest(evenkeel.WithRecord(w.Context(), &record), c.method, PlainURL, strings.NewReader("x")))
				if got := record.Summary().Delivery; got != c.want || (err == nil) != (c.want == evenkeel.Answered) {
					w.Errorf("%q with error %v, want %q", got, err, c.want)
				}
				if c.method == "POST" {
					Within(w, "requests that arrived", h.Requests.Load(), 2, 2)
				}
			})
		})
	}
}

// aws/aws-sdk-go-v2#3423. The server's close takes 20 ms to reach the client.
func TestServerHangsUpWhenIdle(t *testing.T) {
	for name, hint := range map[string]string{"hinted": "Keep-Alive: timeout=1\r\n", "learned": ""} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				w.Script(func(p *Peer) {
					for p.Next() != nil {
						p.Say("HTTP/1.1 204 No Content\r\n" + hint + "\r\n")
						_ = p.SetReadDeadline(time.Now().Add(time.Second))
					}
					time.Sleep(20 * time.Millisecond)
				})
				for i := range 100 {
					if err := w.Try("POST", PlainURL, time.Minute); err != nil && (hint != "" || i > 5) {
						w.Errorf("request %d: %v", i, err)
					}
					time.Sleep(time.Duration(990+i*7%40) * time.Millisecond)
				}
				if Decision(w.Origin(), "keep-alive").Choice == "" {
					w.Error("Stats does not give the limit")
				}
			})
		})
	}
}

// cloudflare/pingora#979
func TestOneDeadlyPathDoesNotEmptyThePool(t *testing.T) {
	InWorld(t, func(w *World) {
		var deadly atomic.Int64
		h := w.Script(func(p *Peer) {
			for req := p.Next(); req != nil; req = p.Next() {
				if req.URL.Path == "/deadly" {
					deadly.Add(1)
					return
				}
				p.Say(OKReply)
			}
		})
		if err := w.Warm(w.Context(), PlainURL, 20); err != nil {
			w.Fatal(err)
		}
		if w.Try("GET", PlainURL+"deadly", time.Minute) == nil {
			w.Error("the request succeeded")
		}
		synctest.Wait()
		Within(w, "times sent", deadly.Load(), 2, 3)
		Within(w, "conns left", h.Open.Load(), 18, 20)
	})
}

// golang/go#67555
func TestExpectNeverPoolsAHalfSentRequest(t *testing.T) {
	const forbidden = "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n"
	for name, c := range map[string]struct {
		first, last string
		status      int
	}{
		"100":            {"HTTP/1.1 100 Continue\r\n\r\n", OKReply, 200},
		"silence":        {"", OKReply, 200},
		"403":            {forbidden + "\r\n", "", 403},
		"403, and close": {forbidden + "Connection: close\r\n\r\n", "", 403},
	} {
		t.Run(name, func(t *testing.T) {
			InWorld(t, func(w *World) {
				w.ExpectContinueTimeout = time.Second
				w.Script(func(p *Peer) {
					for req := p.Head(); req != nil; req = p.Head() {
						if req.Method == http.MethodGet {
							p.Say(OKReply)
							continue
						}
						p.Say(c.first)
						if body, err := io.ReadAll(req.Body); err == nil && string(body) != "payload" {
							w.Errorf("the server took %q for the body", body)
						}
						p.Say(c.last)
					}
				})
				req := NewRequest(w.Context(), "PUT", PlainURL, strings.NewReader("payload"))
				req.Header.Set("Expect", "100-continue")
				if resp, _, err := Fetch(w, req); err != nil || resp.StatusCode != c.status {
					w.Fatalf("%v, %v; want status %d", resp, err, c.status)
				}
				w.Get(PlainURL)
			})
		})
	}
}

// golang/go#65035, nodejs/node#43798, golang/go#21290, traefik/traefik#7741
func TestOddReplies(t *testing.T) {
	for reply, accepted := range map[string]bool{
		strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 50) + "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + OKReply: true,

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
		InWorld(t, func(w *World) {
			w.Script(func(p *Peer) { p.Next(); p.Say(reply) })
			_, body, err := Fetch(w, NewRequest(w.Context(), "GET", PlainURL, nil))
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
				InWorld(t, func(w *World) {
					w.Script(func(p *Peer) {
						if req := p.Next(); req != nil && req.Method == method {
							p.Say("HTTP/1.1 " + status + "\r\n\r\n" + c.atOnce)
							time.Sleep(time.Millisecond)
							p.Say(c.later)
							p.Next()
							p.Say(c.racing)
						}
						p.Say(OKReply)
					})
					if err := w.Try(method, PlainURL, time.Minute); err != nil {
						w.Fatal(err)
					}
					time.Sleep(2 * time.Millisecond)
					if _, body, err := Fetch(w, NewRequest(w.Context(), "GET", PlainURL, nil)); err != nil || body != "ok" {
						w.Errorf("the next GET gave %q, %v", body, err)
					}
				})
			})
		}
	}
}

// coreos/fedora-coreos-tracker#2149
func TestBodyIdleTimeout(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.BodyIdleTimeout = time.Second
		w.Serve("10.0.0.1", http2, func(rw http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				<-w.Over
				return
			}
			for range 10 {
				SayOK(rw, r)
				rw.(http.Flusher).Flush()
				time.Sleep(900 * time.Millisecond)
			}
			if r.URL.Path == "/half" {
				<-w.Over
			}
		})
		w.Get(SecureURL + "steady")
		for _, req := range []*http.Request{
			NewRequest(w.Context(), "GET", SecureURL+"half", nil),
			NewRequest(w.Context(), "PUT", SecureURL, Endless{}),
		} {
			start := time.Now()
			_, _, err := Fetch(w, req)
			if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "BodyIdleTimeout") {
				w.Errorf("%s: error %v, want a timeout that names the setting", req.Method, err)
			}
			Within(w, "time to fail", time.Since(start), time.Second, 10*time.Second)
		}
	})
}
