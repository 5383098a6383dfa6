package h1

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/sock"
)

// A cancel ends the call on a goroutine of its own, which Close must not rely on.
func TestCloseAfterACancelGivesTheRequestBack(t *testing.T) {
	on(t, media[:1], func(r *rig) {
		a := attempt(request(r.Context(), http.MethodPut, bytes.NewReader(make([]byte, 1<<20))))
		done := r.startAttempt(a)
		r.hearHead()
		r.say(chunkedReply)
		resp := r.answered(<-done)

		x := (*call)(resp.Body.(*body))
		x.mu.Lock()
		x.err = context.Canceled // as far as abort has come when it lets go of the lock
		x.mu.Unlock()
		resp.Body.Close()
		_, err := a.Body.Read(make([]byte, 1))
		equal(r, err, message.ErrAbandoned)
		x.abandon()
		r.lost(exchange.Cancelled)
	})
}

func TestConnThatSentAFileIsDrainedLikeAnyOther(t *testing.T) {
	on(t, media[3:5], func(r *rig) {
		path := filepath.Join(r.TempDir(), "body")
		equal(r, os.WriteFile(path, []byte("data"), 0o600), nil)
		req := request(r.Context(), http.MethodPut, must(os.Open(path)))
		req.ContentLength = 4
		resp := r.answered(r.ask(req, okReply))
		<-resp.Body.(*body).upload.done
		resp.Body.Close()
		r.kept()
	})
}

// answering must write before its Read returns, as TLS does for a KeyUpdate or
// an alert. No read deadline gets it out from behind a Write that is stuck.
type answering struct {
	sock.Poller
	writing chan struct{}
}

func (a answering) Write(p []byte) (int, error) {
	a.writing <- struct{}{}
	defer func() { <-a.writing }()
	return a.Poller.Write(p)
}

func (a answering) Read(p []byte) (int, error) {
	n, err := a.Poller.Read(p)
	a.writing <- struct{}{}
	<-a.writing
	return n, err
}

func TestCancelFreesAReaderThatWaitsForTheWriter(t *testing.T) {
	on(t, media[:1], func(r *rig) {
		link, peer := r.medium.connect(r.T)
		link.Conn = answering{link.Raw.(sock.Poller), make(chan struct{}, 1)}
		r = rigOn(r.T, r.medium, link, peer)
		ctx, cancel := context.WithCancel(r.Context())
		done := r.start(request(ctx, http.MethodPut, bytes.NewReader(make([]byte, 1<<20))))
		r.settle()
		r.say("H")
		r.settle()
		cancel()
		equal(r, <-done, result{nil, exchange.Failed, context.Canceled})
		r.lost(exchange.Cancelled)
	})
}

// deaf fails its writes once it is told to.
type deaf struct {
	net.Conn
	from chan struct{}
}

func (d deaf) Write([]byte) (int, error) {
	<-d.from
	return 1, io.ErrClosedPipe
}

func TestWriteErrorIsReportedWhenHalfAHeadFollows(t *testing.T) {
	on(t, media[:1], func(r *rig) {
		link, peer := r.medium.connect(r.T)
		c := deaf{link.Conn, make(chan struct{})}
		r = rigOn(r.T, r.medium, exchange.Link{Conn: c, Raw: c}, peer)
		done := r.start(r.get())
		r.say(statusOK)
		r.settle()
		close(c.from)
		got := <-done
		equal(r, got.outcome, exchange.Failed)
		r.mentions(got.err, io.ErrClosedPipe.Error())
		<-r.released
	})
}

func TestGivingUpOnASilentPeerIsATimeout(t *testing.T) {
	for _, said := range []string{"", statusOK, statusOK + "\r\nunframed", okReply[:len(okReply)-1]} {
		inMemory(t, func(r *rig) {
			done, failed := r.start(r.get()), make(chan error)
			go func() { failed <- failure(<-done) }()
			r.hear()
			r.say(said)
			r.settle()
			r.conn.Close(exchange.Dead)
			err := <-failed
			equal(r, errors.Is(err, syscall.ETIMEDOUT) && !errors.Is(err, net.ErrClosed), true)
			r.lost(exchange.Dead)
		})
	}
}

// sluggish returns from a Write long after the bytes have gone.
type sluggish struct{ net.Conn }

func (s sluggish) Write(p []byte) (int, error) {
	defer time.Sleep(10 * writeGrace)
	return s.Conn.Write(p)
}

func TestWriterThatReportsLateCostsNoConn(t *testing.T) {
	for _, verbatim := range []*exchange.Verbatim{nil, {}} {
		on(t, media[:1], func(r *rig) {
			link, peer := r.medium.connect(r.T)
			c := sluggish{link.Conn}
			r = rigOn(r.T, r.medium, exchange.Link{Conn: c, Raw: c}, peer)
			a, start := attempt(r.get()), time.Now()
			a.Verbatim = verbatim
			done := r.startAttempt(a)
			r.hear()
			r.say(okReply)
			resp := r.answered(<-done)
			equal(r, r.readAll(resp.Body), "ok")
			resp.Body.Close()
			equal(r, time.Since(start), writeGrace)
			<-r.released
			equal(r, r.closedFor(), 0)
			equal(r, r.conn.Alive(), true)
		})
	}
}
