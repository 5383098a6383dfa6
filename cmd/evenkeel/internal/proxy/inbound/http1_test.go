package inbound

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const get = "GET / HTTP/1.1\nHost: a\n\n"

// rest returns all that the server sends until it closes, and how long that takes.
func rest(conn net.Conn) (string, time.Duration) {
	began := time.Now()
	text, _ := io.ReadAll(conn)
	return strings.ReplaceAll(string(text), "\r\n", "\n"), time.Since(began)
}

func TestReplyFraming(t *testing.T) {
	const kept10 = " / HTTP/1.0\nConnection: keep-alive\n\n"
	for _, c := range []struct {
		request string
		reply   Reply
		want    string
		closes  bool
	}{
		{get, Reply{Status: 200, Length: 2}, "HTTP/1.1 200 OK\nDate: now\nContent-Length: 2\n\nhi", false},
		{get, Reply{Status: 299, Length: -1}, "HTTP/1.1 299 \nDate: now\nTransfer-Encoding: chunked\n\n2\nhi\n0\nSum: 1\n\n", false},
		{get, Reply{Status: 200, Length: 2, Trailers: []string{"Sum"}}, "HTTP/1.1 200 OK\nDate: now\nTransfer-Encoding: chunked\nTrailer: Sum\n\n2\nhi\n0\nSum: 1\n\n", false},
		{get, Reply{Status: 422, Reason: "Name\rTaken: 1", Length: 2}, "HTTP/1.1 422 Unprocessable Entity\nDate: now\nContent-Length: 2\n\nhi", false},
		{get, Reply{Status: 204, Length: -1}, "HTTP/1.1 204 No Content\nDate: now\n\n", false},
		{get, Reply{Status: 304, Length: 2}, "HTTP/1.1 304 Not Modified\nDate: now\n\n", false},
		{"HEAD" + get[3:], Reply{Status: 200, Length: 2}, "HTTP/1.1 200 OK\nDate: now\nContent-Length: 2\n\n", false},
		{"GET" + kept10, Reply{Status: 200, Length: 2}, "HTTP/1.0 200 OK\nDate: now\nContent-Length: 2\nConnection: keep-alive\n\nhi", false},
		{"GET" + kept10, Reply{Status: 200, Length: -1}, "HTTP/1.0 200 OK\nDate: now\nConnection: close\n\nhi", true},
		{"GET / HTTP/1.0\n\n", Reply{Status: 200, Length: 2}, "HTTP/1.0 200 OK\nDate: now\nContent-Length: 2\nConnection: close\n\nhi", true},
		{post + "Content-Length: 999999\n\nsome", Reply{Status: 302, Length: 2}, "HTTP/1.1 302 Found\nDate: now\nContent-Length: 2\nConnection: close\n\nhi", true},
		{get, Reply{Status: 200, Length: 1}, "", true},
		{get, Reply{Status: 200, Length: 3}, "", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			got, took := rest(listen(t, func(s Stream) {
				c.reply.Header = http.Header{"Date": {"now"}, "Content-Length": {"2"}, "Content-Length ": {"7"}}
				s.Reply(c.reply)
				if s.Write([]byte("hi")) == nil {
					_ = s.End(http.Header{"Sum": {"1"}})
				}
			}).dial(c.request))
			if got != c.want || c.closes && took != 0 || !c.closes && took != idleTimeout {
				t.Errorf("%q, %+v: got %q, closed after %v", c.request, c.reply, got, took)
			}
		})
	}
}

func TestPipelinedRequestsAreAnsweredInOrderHoweverLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := listen(t, func(s Stream) {
			body, _ := io.ReadAll(s)
			select {
			case <-time.After(time.Duration(len(body)%3) * lateAfter):
				say(s, s.Request().Target+string(body))
			case <-s.Scope().Context().Done():
			}
		}).dial("")
		const count = 300
		go func() {
			for i := range count {
				_, _ = conn.Write(wire(fmt.Sprintf("PUT /%d HTTP/1.1\nHost: a\nContent-Length: %d\n\n%s", i, i, strings.Repeat("x", i))))
				time.Sleep(time.Duration(i%100/99) * time.Minute)
			}
		}()
		in := bufio.NewReader(conn)
		for i := range count {
			res, err := http.ReadResponse(in, nil)
			if err != nil {
				t.Fatal(i, err)
			}
			if body, _ := io.ReadAll(res.Body); string(body) != fmt.Sprintf("/%d%s", i, strings.Repeat("x", i)) {
				t.Fatalf("reply %d is %q", i, body)
			}
		}
		time.Sleep(time.Minute)
	})
}

func TestHangUpCancelsOnceTheReplyIsLate(t *testing.T) {
	for _, request := range []string{get, get + get, post + "Content-Length: 2\n\nab", postChunked + "0\n\n"} {
		for _, after := range []time.Duration{0, time.Hour} {
			synctest.Test(t, func(t *testing.T) {
				cancelled := make(chan time.Duration, 1)
				conn := listen(t, func(s Stream) {
					_, _ = io.ReadAll(s)
					<-s.Scope().Context().Done()
					cancelled <- time.Since(s.Request().Began)
				}).dial(request)
				time.Sleep(after)
				conn.Close()
				if took := <-cancelled; took != max(after, lateAfter) {
					t.Errorf("%q: cancelled after %v", request, took)
				}
			})
		}
	}
}

func TestCallerThatEndsItsSideWithItsRequestIsAnswered(t *testing.T) {
	for _, request := range []string{get, get + get, "GET / HTTP/1.0\n\n", post + "Content-Length: 2\n\nab", postChunked + "0\n\n"} {
		for _, pauses := range [][3]time.Duration{{}, {time.Hour, 0, time.Hour}, {0, doubtTime / 2, time.Hour}} {
			synctest.Test(t, func(t *testing.T) {
				conn := listen(t, func(s Stream) {
					_, _ = io.ReadAll(s)
					time.Sleep(pauses[0])
					s.Reply(Reply{Status: 200, Header: http.Header{"Date": {"now"}}, Length: 2})
					for _, pause := range pauses[1:] {
						_ = s.Flush()
						time.Sleep(pause)
						_ = s.Write([]byte("x"))
					}
					if s.Scope().Context().Err() == nil {
						_ = s.End(nil)
					}
				}).dial(request)
				_ = closeWrite(conn)
				got, _ := rest(conn)
				got = strings.NewReplacer("HTTP/1.0", "HTTP/1.1", "Connection: close\n", "").Replace(got)
				if got != strings.Repeat("HTTP/1.1 200 OK\nDate: now\nContent-Length: 2\n\nxx", strings.Count(request, "HTTP/")) {
					t.Errorf("%q, %v: got %q", request, pauses, got)
				}
			})
		}
	}
}

func TestCallerThatEndsItsSideIsAnsweredAfterAnInterimReply(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			conn := listen(t, func(s Stream) {
				time.Sleep(pause)
				s.Interim(http.StatusEarlyHints, nil)
				time.Sleep(time.Hour)
				if s.Scope().Context().Err() == nil {
					say(s, "hi")
				}
			}).dial(get)
			_ = closeWrite(conn)
			if got, _ := rest(conn); got != "HTTP/1.1 103 Early Hints\n\nHTTP/1.1 200 OK\nDate: now\nContent-Length: 2\n\nhi" {
				t.Errorf("%v: got %q", pause, got)
			}
		})
	}
}

func TestHangUpCancelsAQuietStream(t *testing.T) {
	for after, limit := range map[time.Duration]time.Duration{0: 2 * doubtTime, time.Hour: 0} {
		synctest.Test(t, func(t *testing.T) {
			cancelled := make(chan time.Time, 1)
			conn := listen(t, func(s Stream) {
				s.Reply(Reply{Status: 200, Header: http.Header{}, Length: -1})
				_ = s.Flush()
				<-s.Scope().Context().Done()
				cancelled <- time.Now()
			}).dial(get)
			_, _ = conn.Read(make([]byte, 1<<10))
			time.Sleep(after)
			conn.Close()
			closed := time.Now()
			if took := (<-cancelled).Sub(closed); took > limit {
				t.Errorf("closed after %v, and cancelled %v later", after, took)
			}
		})
	}
}

func TestAlarmEndsOnlyItsOwnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, _ := rest(listen(t, func(s Stream) {
			limit, _ := time.ParseDuration(s.Request().Target[1:])
			if limit > 0 {
				s.Scope().SetAlarm(time.Now().Add(limit), io.EOF)
			}
			select {
			case <-time.After(time.Second):
				say(s, "[in time]")
			case <-s.Scope().Context().Done():
				say(s, fmt.Sprint("[", time.Since(s.Request().Began), "]"))
			}
		}).dial("GET /1.5s HTTP/1.1\nHost: a\n\n" + get + "GET /1h HTTP/1.1\nHost: a\n\nGET /5ms HTTP/1.1\nHost: a\n\n" + get))
		if strings.Count(got, "[in time]") != 4 || !strings.Contains(got, "[5ms]") {
			t.Errorf("got %q", got)
		}
	})
}

func TestIdleConnectionHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c *http1Conn
		conn := listen(t, func(s Stream) {
			c = s.(*http1Stream).c
			say(s, "")
		}).dial(get)
		time.Sleep(parkAfter)
		synctest.Wait()
		if c.decoder.In.Unread() != nil || c.stream.buf != nil || c.scope != nil || c.stream.head.Header != nil {
			t.Errorf("got %+v", c)
		}
		_, _ = conn.Write(wire(get))
		if got, took := rest(conn); strings.Count(got, "200 OK") != 2 || took != idleTimeout {
			t.Errorf("got %q, closed after %v", got, took)
		}
	})
}

func TestHeadLimits(t *testing.T) {
	sized := func(n int) string { return post + "A: " + strings.Repeat("a", n-len(wire(post+"A: \n\n"))) + "\n\n" }
	for _, c := range []struct {
		text, want string
		closed     time.Duration
	}{
		{"", "", headTimeout},
		{"GET", fmt.Sprint(SlowHead), headTimeout},
		{get + "GET", fmt.Sprint(0, SlowHead), headTimeout},
		{get + "\n", "0", idleTimeout},
		{sized(maxHead), "0", idleTimeout},
		{sized(maxHead + 1), fmt.Sprint(LargeHead), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var faults []string
			_, took := rest(listen(t, func(s Stream) {
				faults = append(faults, fmt.Sprint(s.Request().Fault))
				say(s, "")
			}).dial(c.text))
			if strings.Join(faults, " ") != c.want || took != c.closed {
				t.Errorf("%.40q: got faults %v, closed after %v", c.text, faults, took)
			}
		})
	}
}

func TestCallerMaySendAllItsBodyBeforeItReadsAnEarlyReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := listen(t, func(s Stream) { say(s, "no") }).dial(postChunked)
		began := time.Now()
		for err := error(nil); err == nil; time.Sleep(time.Second) {
			_, err = conn.Write(wire("1\na\n"))
		}
		if took := time.Since(began); took < lingerTime || took > lingerTime+5*time.Second {
			t.Errorf("writes failed after %v", took)
		}
	})
}

func TestEarlyReplyKeepsTheConnectionUnlessTheBodyMayNeverCome(t *testing.T) {
	size := len(wire(get)) // The body looks like a request, and must not be served.
	for _, c := range []struct {
		fields, later string
		replies       int
		closes        bool
		takes         time.Duration
	}{
		{fmt.Sprint("Content-Length: ", size), get + get, 2, false, idleTimeout},
		{fmt.Sprint("Content-Length: ", size+1), get, 1, false, lingerTime - time.Second},
		{fmt.Sprint("Content-Length: ", maxSkipped+1), get, 1, false, lingerTime - time.Second},
		{fmt.Sprint("Expect: 100-continue\nContent-Length: ", size), get + get, 1, true, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := listen(t, func(s Stream) {
				say(s, "no")
				if s.Request().Length > 0 {
					s.InterruptRead()
				}
			}).dial(post + c.fields + "\n\n")
			time.Sleep(time.Second)
			_, _ = conn.Write(wire(c.later))
			got, took := rest(conn)
			if strings.Count(got, "200 OK") != c.replies || strings.Contains(got, "close") != c.closes || took != c.takes {
				t.Errorf("%q: got %q, closed after %v", c.fields, got, took)
			}
		})
	}
}

func TestSlowReaderIsKeptWhileItTakesAnything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failed := make(chan error)
		conn := listen(t, func(s Stream) {
			s.Reply(Reply{Status: 200, Header: http.Header{}, Length: 1 << 20})
			failed <- s.Write(make([]byte, 1<<20))
		}).dial(get)
		for range 10 {
			time.Sleep(writeTimeout - 2*writeSlice)
			_, _ = conn.Read(make([]byte, 1))
		}
		began := time.Now()
		if err := <-failed; err != ErrSlowReader || time.Since(began) < writeTimeout || time.Since(began) > writeTimeout+writeSlice {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestDrain(t *testing.T) {
	const last = "Connection: close\n\nok"
	for name, c := range map[string]struct {
		before string
		pause  time.Duration
		after  string
		want   string
		takes  time.Duration
	}{
		"idle":             {get, 0, "", "\n\nok", quietTime},
		"silent":           {"", 0, "", "", firstRequestGrace},
		"crossing":         {get, quietTime / 2, get, last, quietTime / 2},
		"head begun":       {get + "POST / HT", 3 * time.Second, "TP/1.1\nHost: a\nContent-Length: 1\n\nx", last, 3 * time.Second},
		"body begun":       {post + "Content-Length: 2\n\na", 20 * time.Second, "b", last, 20 * time.Second},
		"body never ended": {post + "Content-Length: 2\n\na", 0, "", "", time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := listen(t, func(s Stream) {
				if _, err := io.ReadAll(s); err == nil {
					say(s, "ok")
				}
			})
			conn := r.dial(c.before)
			time.Sleep(3 * time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			finished := make(chan bool)
			go func() { finished <- r.Drain(ctx) }()
			time.Sleep(c.pause)
			_, _ = conn.Write(wire(c.after))
			got, took := rest(conn)
			conn.Close()
			if !strings.HasSuffix(got, c.want) || c.pause+took != c.takes || <-finished != (c.takes < time.Minute) {
				t.Errorf("%s: got %q, closed after %v", name, got, c.pause+took)
			}
		})
	}
}

func TestPanicEndsOnlyItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := listen(t, func(s Stream) {
			if s.Request().Method == http.MethodPost {
				panic("a fault")
			}
			say(s, "ok")
		})
		if got, took := rest(r.dial(post + "\n" + get)); got != "" || took != 0 {
			t.Errorf("got %q, closed after %v", got, took)
		}
		if got, _ := rest(r.dial(get)); !strings.HasSuffix(got, "ok") {
			t.Errorf("got %q", got)
		}
	})
}

func TestInterruptEndsWithItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := listen(t, func(s Stream) {
			body, _ := io.ReadAll(s)
			say(s, string(body))
			s.InterruptRead() // It was meant for a Read that has just ended.
		}).dial(post + "Content-Length: 3\n\none")
		synctest.Wait()
		_, _ = conn.Write(wire(post + "Content-Length: 3\n\ntwo"))
		if got, _ := rest(conn); !strings.HasSuffix(got, "two") {
			t.Errorf("got %q", got)
		}
	})
}

func TestLargeChunkIsNotCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		piece := strings.Repeat("x", copyLimit+1)
		conn := listen(t, func(s Stream) {
			s.Reply(Reply{Status: 200, Header: http.Header{}, Length: -1})
			for _, text := range []string{piece, piece, "y"} {
				_ = s.Write([]byte(text))
				if held := cap(s.(*http1Stream).out); held > copyLimit {
					t.Errorf("the writer holds %d bytes", held)
				}
			}
			_ = s.End(nil)
		}).dial(get)
		res, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		if body, err := io.ReadAll(res.Body); string(body) != piece+piece+"y" || err != nil {
			t.Errorf("got %d bytes and %v", len(body), err)
		}
	})
}

func TestEmptyLineMayWakeAnIdleConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := listen(t, func(s Stream) { say(s, fmt.Sprint("fault ", s.Request().Fault)) }).dial("")
		for range 2 {
			time.Sleep(2 * parkAfter)
			_, _ = conn.Write(wire("\n" + get))
		}
		if got, _ := rest(conn); strings.Count(got, "fault 0") != 2 {
			t.Errorf("got %q", got)
		}
	})
}
