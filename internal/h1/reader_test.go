package h1

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

// cancelInBody cancels a request while a Read waits for the rest of its body.
func (r *rig) cancelInBody(said string) {
	req, cancel := r.cancellable()
	got, failed := r.ask(req, said), make(chan error)
	go func() { failed <- failure(got) }()
	r.settle()
	cancel()
	equal(r, <-failed, context.Canceled)
}

func TestSalvageKeepsTheDialersDeadline(t *testing.T) {
	const allowed = 10 * time.Second
	for name, leave := range map[string]func(*rig) (rest string){
		"cancel before the head": func(r *rig) string { r.cancelAfter(""); return okReply },
		"cancel within the head": func(r *rig) string { r.cancelAfter(okReply[:20]); return okReply[20:] },
		"cancel in the body":     func(r *rig) string { r.cancelInBody(okReply[:len(okReply)-1]); return "k" },
		"header timeout": func(r *rig) string {
			r.settings.ResponseHeaderTimeout = time.Second
			equal(r, r.ask(r.get(), "").err, error(errHeaderTimeout))
			r.settings.ResponseHeaderTimeout = 0
			return okReply
		},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, media[1:3], func(r *rig) {
				start := time.Now()
				equal(r, r.link.Raw.SetDeadline(start.Add(allowed)), nil)
				r.say(leave(r))
				r.kept()

				ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
				defer cancel()
				err := r.ask(r.get().WithContext(ctx), "").err
				equal(r, errors.Is(err, os.ErrDeadlineExceeded), true)
				equal(r, time.Since(start), allowed)
				r.lost(exchange.Broken)
			})
		})
	}
}

func TestSalvageEndsAtTheDialersDeadline(t *testing.T) {
	on(t, media[1:3], func(r *rig) {
		start := time.Now()
		equal(r, r.link.Raw.SetReadDeadline(start.Add(time.Second)), nil)
		r.cancelAfter("")
		r.lost(exchange.SalvageFailed)
		equal(r, time.Since(start), time.Second)
	})
}

// A pending read may take more than the salvage asks for at a time.
func TestSalvageTakesUpALargePendingRead(t *testing.T) {
	for excess, want := range map[string]exchange.Reason{"": 0, "stray": exchange.ProtocolError} {
		on(t, media[1:3], func(r *rig) {
			req, cancel := r.cancellable()
			resp := r.answered(r.ask(req, chunkedReply+"c000\r\n"))
			time.AfterFunc(time.Second, cancel)
			_, err := resp.Body.Read(make([]byte, 1<<20))
			equal(r, err, context.Canceled)
			r.say(strings.Repeat("x", 0xc000) + "\r\n0\r\n\r\n" + excess)
			if want == 0 {
				r.kept()
			} else {
				r.lost(want)
			}
		})
	}
}

// panicking is a conn whose Read panics in place of giving io.EOF.
type panicking struct{ net.Conn }

func (p panicking) Read(b []byte) (int, error) {
	n, err := p.Conn.Read(b)
	if err == io.EOF {
		panic("conn")
	}
	return n, err
}

func TestPanicInABodysReadReachesTheCaller(t *testing.T) {
	on(t, media[:1], func(r *rig) {
		link, peer := r.medium.connect(r.T)
		c := panicking{link.Conn}
		r = rigOn(r.T, r.medium, exchange.Link{Conn: c, Raw: c}, peer)
		resp := r.answered(r.ask(r.get(), okReply[:len(okReply)-2]))
		peer.Close()
		defer func() {
			equal(r, recover(), "conn")
			r.lost(exchange.Broken)
		}()
		_, _ = resp.Body.Read(make([]byte, 2))
	})
}
