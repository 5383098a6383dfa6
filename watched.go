package evenkeel

import (
	"context"
	"io"
	"net/http"
	"sync"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// watchedBody is a response body whose end concerns a Record, a guard or a hedge.
// Other requests get the engine's body as it is.
type watchedBody struct {
	io.ReadCloser
	ctx      context.Context
	engine   exchange.Conn
	recorder *recorder
	guard    *guard
	req      *http.Request
	client   *clientTimer
	release  func()
	request  *message.Body
	once     sync.Once
}

func watchBody(resp *http.Response, w *watchedBody) {
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		w.end(io.EOF)
		return
	}
	w.ReadCloser, resp.Body = resp.Body, w
}

func (w *watchedBody) Read(p []byte) (int, error) {
	w.guard.reading(true)
	n, err := w.ReadCloser.Read(p)
	w.guard.reading(false)
	if err != nil {
		w.end(err)
		if err != io.EOF && w.guard != nil {
			w.client.await(w.req)
		}
	}
	return n, err
}

func (w *watchedBody) Close() error {
	err := w.ReadCloser.Close()
	w.end(io.EOF)
	return err
}

// end takes the error that ended the body, which is io.EOF unless it failed.
func (w *watchedBody) end(err error) {
	w.once.Do(func() {
		var cause exchange.Cause
		if err != io.EOF && w.recorder != nil {
			cause = causeOf(w.ctx, w.request, w.engine, err)
		}
		w.recorder.end(cause)
		if w.guard != nil || w.release != nil {
			w.request.AfterClose(w.free) // An upload may outlast its reply.
		}
		w.ctx, w.engine, w.request = nil, nil, nil
	})
}

func (w *watchedBody) free() {
	w.guard.stop()
	if w.release != nil {
		w.release()
	}
}
