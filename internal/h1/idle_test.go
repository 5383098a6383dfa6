package h1

import (
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
)

const farewell = "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

var unasked = []struct {
	name, wire string
	reason     exchange.Reason
}{
	{"hang-up", "", exchange.PeerClosed},
	{"408", farewell, exchange.PeerClosed},
	{"stray bytes", "hello", exchange.ProtocolError},
}

func TestPollFindsWhatCameWhileIdle(t *testing.T) {
	for _, c := range unasked {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(r *rig) {
				r.warm()
				equal(r, r.conn.Alive(), true)
				if r.say(c.wire); c.wire == "" {
					r.peer.Close()
				}
				for r.settle(); r.conn.Alive(); {
					runtime.Gosched()
				}
				<-r.closed
				equal(r, r.closedFor(), c.reason)
			})
		})
	}
}

func TestStaleConnIsLeftUntouched(t *testing.T) {
	for _, traced := range []bool{false, true} {
		inMemory(t, func(r *rig) {
			r.warm()
			r.say(okReply)
			r.settle()
			body := strings.NewReader("payload")
			a := attempt(request(r.Context(), http.MethodPost, body))
			if traced {
				a.Trace = &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { r.Error("GotConn fired") }}
			}
			equal(r, <-r.startAttempt(a), result{nil, exchange.Stale, errServerClosedIdle})
			equal(r, body.Len(), len("payload"))
			equal(r, r.readAll(r.heard), "")
			r.lost(exchange.ProtocolError)
		})
	}
}

func TestWhatCrossesARequestIsNotItsReply(t *testing.T) {
	for _, c := range unasked {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(r *rig) {
				r.warm()
				done := r.start(r.get())
				r.hear()
				r.say(c.wire)
				r.peer.Close()
				equal(r, (<-done).outcome, exchange.Unanswered)
				if c.wire == "" {
					r.lost(exchange.Broken)
				} else {
					r.lost(c.reason)
				}
			})
		})
	}
}

func TestA408ThatAnswersTheRequestIsDelivered(t *testing.T) {
	t.Run("fresh conn", func(t *testing.T) {
		inMemory(t, func(r *rig) { equal(r, r.answered(r.ask(r.get(), farewell)).StatusCode, 408) })
	})
	t.Run("not closing", func(t *testing.T) {
		inMemory(t, func(r *rig) {
			r.warm()
			equal(r, r.answered(r.ask(r.get(), "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")).StatusCode, 408)
			r.kept()
		})
	})
	t.Run("late", func(t *testing.T) {
		inMemory(t, func(r *rig) {
			r.warm()
			done := r.start(r.get())
			time.Sleep(idleCloseRace)
			r.say(farewell)
			equal(r, r.answered(<-done).StatusCode, 408)
		})
	})
}

func TestFreshConnHearsAServerThatSpeaksFirst(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.say("HTTP/1.1 503 Busy\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
		r.settle()
		equal(r, r.answered(<-r.start(r.get())).StatusCode, 503)
	})
}

func TestSessionTicketIsNotStrayBytes(t *testing.T) {
	// The peer's handshake has returned, so its ticket is in our socket.
	r := newRig(t, media[5])
	equal(r, r.conn.Alive(), true)
	r.reused = true
	r.warm()
}

func TestReplyHiddenInsideTLSIsFound(t *testing.T) {
	r := newRig(t, media[5])
	if r.conn.(*conn).wire.socket == nil {
		t.Skip("sockets cannot be polled on this OS")
	}
	// The reply fills the buffer exactly, and the rest of its record stays in TLS.
	head := "HTTP/1.1 204 No Content\r\nPad: "
	reply := head + strings.Repeat("a", h1wire.SmallestBuffer-len(head)-4) + "\r\n\r\n"
	for range 8 { // records start small, and grow
		r.warm()
	}
	r.answered(r.ask(r.get(), reply+okReply))
	<-r.released
	equal(r, (<-r.start(r.get())).outcome, exchange.Stale)
}

func TestRecordThatCameWithTheReplyIsFound(t *testing.T) {
	r := newRig(t, media[5])
	if r.conn.(*conn).wire.socket == nil {
		t.Skip("sockets cannot be polled on this OS")
	}
	r.warm()
	a := attempt(r.get())
	// Both records are in the socket before the first is read, so TLS takes both.
	a.Trace = &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		r.say("HTTP/1.1 204 No Content\r\n\r\n")
		r.say(okReply)
	}}
	equal(r, r.answered(<-r.startAttempt(a)).StatusCode, http.StatusNoContent)
	<-r.released
	for began := time.Now(); r.conn.Alive(); runtime.Gosched() { // A write to loopback may still be on its way.
		if time.Since(began) > 30*time.Second {
			t.Fatal("the second reply was not found")
		}
	}
}

func TestIdleConnHasNoGoroutineAndNoBuffer(t *testing.T) {
	on(t, media[:1], func(r *rig) {
		resp := r.answered(r.ask(request(r.Context(), http.MethodPost, strings.NewReader("a")), okReply))
		r.readAll(resp.Body)
		r.settle()
		stacks := make([]byte, 1<<20)
		dump := string(stacks[:runtime.Stack(stacks, true)])
		// An earlier test may still be ending. This goroutine comes first, and names our bubble.
		bubble := regexp.MustCompile(`synctest bubble \d+\]`).FindString(dump)
		for stack := range strings.SplitSeq(dump, "\n\n") {
			if strings.Contains(stack, bubble) && regexp.MustCompile(`h1\.\(\*(conn|call|upload)\)`).MatchString(stack) {
				r.Errorf("still running:\n%s", stack)
			}
		}
		c, x := r.conn.(*conn), resp.Body.(*body)
		if x.work != nil || c.inline.out != nil || c.inline.call != nil {
			r.Errorf("still held: %+v, %+v", x, c.inline)
		}
	})
}

func TestClosedConnIsStale(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.warm()
		r.conn.Close(exchange.IdleTimeout)
		_, err := r.heard.ReadByte()
		equal(r, err, io.EOF)
		equal(r, r.closedFor(), exchange.IdleTimeout)
		equal(r, (<-r.start(r.get())).outcome, exchange.Stale)
		<-r.released
	})
}

func TestA408IsDeliveredIfTheRequestCannotBeSentAgain(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.warm()
		equal(r, r.answered(r.ask(request(r.Context(), http.MethodPost, strings.NewReader("once")), farewell)).StatusCode, 408)
		r.lost(exchange.NotReusable)
	})
}

func TestConnEndsWithARefusedCONNECT(t *testing.T) {
	for _, status := range []string{"302 Found", "403 Forbidden", "407 Who", "502 Bad Gateway"} {
		inMemory(t, func(r *rig) {
			resp := r.answered(r.ask(request(r.Context(), http.MethodConnect, nil), "HTTP/1.1 "+status+"\r\nContent-Length: 2\r\n\r\nno"))
			equal(r, r.readAll(resp.Body), "no")
			r.lost(exchange.NotReusable)
		})
	}
}
