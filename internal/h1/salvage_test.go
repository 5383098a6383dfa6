package h1

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

func (r *rig) cancellable() (*http.Request, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	return request(ctx, http.MethodGet, nil), cancel
}

// cancelAfter starts a request, and cancels it once the peer has said this much.
func (r *rig) cancelAfter(said string) {
	req, cancel := r.cancellable()
	done := r.start(req)
	r.hear()
	r.say(said)
	r.settle()
	cancel()
	equal(r, <-done, result{nil, exchange.Failed, context.Canceled})
}

func TestCancelledExchangeIsSalvaged(t *testing.T) {
	on(t, media[:7], func(r *rig) {
		if r.medium.real && r.conn.(*conn).wire.socket == nil {
			r.Skip("the writer's goroutine would race with the cancel")
		}
		for range 20 {
			r.cancelAfter("")
			r.say(okReply)
			r.kept()
		}
	})
}

func TestSalvageResumesAtAnyByte(t *testing.T) {
	const reply = "HTTP/1.1 103 Hints\r\n\r\n" + chunkedReply + "2;a\r\nok\r\n0\r\nA: b\r\n\r\n"
	inMemory(t, func(r *rig) {
		for n := range len(reply) {
			req, cancel := r.cancellable()
			done, failed := r.start(req), make(chan error)
			go func() { failed <- failure(<-done) }()
			r.hear()
			r.say(reply[:n])
			r.settle()
			cancel()
			equal(r, <-failed, context.Canceled)
			r.say(reply[n:])
			r.kept()
		}
	})
}

func TestSalvageGivesUp(t *testing.T) {
	for _, c := range []struct {
		name, reply string
		after       time.Duration
		reason      exchange.Reason
	}{
		{"late", "", time.Minute, exchange.SalvageFailed},
		{"stalled", okReply[:len(okReply)-1], time.Minute, exchange.SalvageFailed},
		{"long", statusOK + "Content-Length: 1000000\r\n\r\n", 0, exchange.SalvageFailed},
		{"unframed", statusOK + "\r\n", 0, exchange.SalvageFailed},
		{"event stream", statusOK + "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n", 0, exchange.SalvageFailed},
		{"upgrade", "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n", 0, exchange.SalvageFailed},
		{"garbage", "garbage\r\n", 0, exchange.SalvageFailed},
		{"two replies", okReply + okReply, 0, exchange.ProtocolError},
	} {
		t.Run(c.name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				start := time.Now()
				r.cancelAfter("")
				equal(r, time.Since(start), 0)
				r.say(c.reply)
				r.lost(c.reason)
				equal(r, time.Since(start), c.after)
				r.wasAsked(exchange.BeforeHead)
			})
		})
	}
}

func TestSalvageCanBeRefused(t *testing.T) {
	t.Run("by the pool", func(t *testing.T) {
		inMemory(t, func(r *rig) {
			r.grace = 0
			r.cancelAfter("")
			r.lost(exchange.Cancelled)
		})
	})
	t.Run("by the caller", func(t *testing.T) {
		inMemory(t, func(r *rig) {
			for _, reply := range []string{okReply, okReply[:len(okReply)-1]} {
				equal(r, r.closedFor(), 0)
				a := attempt(r.get())
				a.NoSalvage = true
				done := r.startAttempt(a)
				r.hear()
				r.say(reply)
				resp := r.answered(<-done)
				r.settle() // The reply can overtake a writer's report.
				resp.Body.Close()
				<-r.released
			}
			equal(r, r.closedFor(), exchange.Cancelled)
			r.wasAsked()
		})
	})
	t.Run("by closing the conn", func(t *testing.T) {
		inMemory(t, func(r *rig) {
			r.cancelAfter("")
			r.conn.Close(exchange.Shutdown)
			r.lost(exchange.Shutdown)
		})
	})
}

func TestUnreadBodyIsDrained(t *testing.T) {
	t.Run("at once if it has come", func(t *testing.T) {
		everywhere(t, func(r *rig) {
			for _, reply := range []string{okReply, chunkedReply + "2\r\nok\r\n0\r\n\r\n"} {
				resp := r.answered(r.ask(r.get(), reply))
				resp.Body.(*body).upload.await(time.Minute) // the reply can overtake a writer's report
				resp.Body.Close()
				equal(r, len(r.released), 1)
				r.kept()
			}
			r.wasAsked()
		})
	})
	t.Run("in the background up to 256 KiB", func(t *testing.T) {
		everywhere(t, func(r *rig) {
			r.answered(r.ask(r.get(), chunkedReply)).Body.Close()
			r.say(strings.Repeat(fmt.Sprintf("400\r\n%1024s\r\n", ""), 256) + "0\r\n\r\n")
			r.kept()
			r.wasAsked(exchange.InBody)
		})
	})
	t.Run("but not for ever", func(t *testing.T) {
		everywhere(t, func(r *rig) {
			r.answered(r.ask(r.get(), chunkedReply)).Body.Close()
			go r.babble("", "5\r\nhello\r\n")
			r.lost(exchange.SalvageFailed)
		})
	})
}

func TestCancelReleasesABodyThatNobodyReads(t *testing.T) {
	everywhere(t, func(r *rig) {
		req, cancel := r.cancellable()
		got := r.ask(req, statusOK+"Content-Length: 4\r\n\r\nha")
		cancel()
		r.say("lf")
		r.kept()
		data, err := io.ReadAll(got.resp.Body)
		equal(r, string(data), "ha")
		equal(r, err, context.Canceled)
	})
}

func TestBufferedBodyOutlivesItsContext(t *testing.T) {
	everywhere(t, func(r *rig) {
		req, cancel := r.cancellable()
		resp := r.answered(r.ask(req, chunkedReply+"2\r\nok\r\n0\r\nA: b\r\n\r\n"))
		cancel()
		r.kept()
		equal(r, r.readAll(resp.Body), "ok")
		equal(r, resp.Trailer.Get("A"), "b")
	})
}

func TestCloseUnblocksRead(t *testing.T) {
	inMemory(t, func(r *rig) {
		got, failed := r.ask(r.get(), okReply[:len(okReply)-2]), make(chan error)
		go func() { failed <- failure(got) }()
		r.settle()
		got.resp.Body.Close()
		equal(r, <-failed, message.ErrBodyClosed)
		r.say("ok")
		r.kept()
	})
}

func TestEndedContextCostsNothing(t *testing.T) {
	everywhere(t, func(r *rig) {
		cause := errors.New("why")
		ctx, cancel := context.WithCancelCause(r.Context())
		cancel(cause)
		body := stream(strings.NewReader("unsent"))
		got := <-r.start(request(ctx, http.MethodPost, body))
		equal(r, got.outcome, exchange.Withdrawn)
		equal(r, errors.Is(got.err, cause) && errors.Is(got.err, context.Canceled), true)
		<-body.closed
		r.kept()
	})
}

func TestHeaderTimeoutRunsFromTheEndOfTheRequestToTheHead(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.settings.ResponseHeaderTimeout = time.Second
		resp := r.answered(r.ask(r.get(), okReply[:len(okReply)-2]))
		time.Sleep(time.Hour)
		r.say("ok")
		equal(r, r.readAll(resp.Body), "ok")
		<-r.released

		from, to := io.Pipe()
		time.AfterFunc(time.Hour, func() { to.Close() })
		for _, req := range []*http.Request{request(r.Context(), http.MethodPost, from), r.get()} {
			done := r.start(req)
			r.hear()
			written := time.Now()
			equal(r, <-done, result{nil, exchange.Failed, errHeaderTimeout})
			equal(r, time.Since(written), time.Second)
			r.say(okReply)
			r.kept()
		}
	})
}
