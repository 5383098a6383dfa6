package inbound

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
)

const (
	// http3Idle is shorter than idleTimeout because an open connection is pinged.
	http3Idle = 2 * time.Minute
	// closeGrace is how long a caller that was told to leave, and has no
	// request left, gets to close its connection. For us to close it destroys
	// whatever of the last replies it has yet to read.
	closeGrace = 3 * time.Second
)

// A session serves HTTP/3 on one connection. It has a server to itself, because
// quic-go sends GOAWAY only to all of a server's connections.
type session struct {
	conn    *Conn
	leave   context.CancelFunc
	active  atomic.Int64 // It counts the requests under way.
	lastEnd atomic.Int64 // It is when the last request ended, counted from began.
	began   time.Time
}

// serveHTTP3 returns when the connection and its requests have ended.
func (l *Listener) serveHTTP3(conn *quic.Conn) {
	hangUp := func() { _ = conn.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), "") } // It never fails.
	defer context.AfterFunc(l.alive, hangUp)()

	leaving, leave := context.WithCancel(l.accepting)
	s := &session{conn: l.newConn(conn.RemoteAddr(), termsOf(conn.Context()).Load()), leave: leave, began: time.Now()}
	s.conn.noteHandshake(conn.ConnectionState().TLS)
	defer s.conn.announceClose()
	serving := make(chan struct{}) // Until it is closed, Shutdown would send no GOAWAY.
	server := &http3.Server{
		Handler:           s,
		MaxHeaderBytes:    maxHead,
		ReadHeaderTimeout: headTimeout,
		IdleTimeout:       http3Idle,
		ConnContext: func(ctx context.Context, _ *quic.Conn) context.Context {
			close(serving)
			return ctx
		},
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		_ = server.ServeQUICConn(conn) // The caller may end its connection in any way.
		hangUp()
		leave()
	})

	<-serving
	<-leaving.Done()
	running.Go(func() { _ = server.Shutdown(context.Background()) }) // It sends GOAWAY, and ends with the connection.
	s.awaitClose(conn.Context())
	hangUp()
}

// awaitClose returns when closed ends, or no request has run for closeGrace.
func (s *session) awaitClose(closed context.Context) {
	for wait := closeGrace; wait > 0; {
		select {
		case <-closed.Done():
			return
		case <-time.After(wait):
		}
		wait = closeGrace
		if s.active.Load() == 0 {
			wait -= time.Since(s.began) - time.Duration(s.lastEnd.Load())
		}
	}
}

func (s *session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.active.Add(1)
	defer func() {
		s.lastEnd.Store(int64(time.Since(s.began)))
		s.active.Add(-1)
	}()
	if s.conn.retiring() || s.conn.listener.AltSvc() == nil {
		s.leave()
	}
	settleLength(w, r)
	adapt(w, r, s.conn)
}

// settleLength finds out whether a request that seldom has a body has one. In
// HTTP/3 the head does not say, and a request that is forwarded with a body of
// unknown length cannot be retried. The wait counts as part of the head.
func settleLength(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength >= 0 || r.Trailer != nil || r.Header["Expect"] != nil {
		return
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions, http.MethodTrace:
	default:
		return
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(headTimeout)) // It fails only if it is closed.
	first := make([]byte, 1)
	switch _, err := io.ReadFull(r.Body, first); err {
	case io.EOF:
		r.ContentLength = 0
	case nil:
		_ = control.SetReadDeadline(time.Time{})
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(first), r.Body), r.Body}
	default:
		panic(http.ErrAbortHandler)
	}
}
