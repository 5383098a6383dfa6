package evenkeel

import (
	"io"
	"net/http"
	"sync"

	"evenkeel.example/evenkeel/internal/message"
)

// watchedBody is a response body whose end concerns a Record, a guard or a hedge.
// Other requests get the engine's body as it is.
type watchedBody struct {
	io.ReadCloser
	recorder *recorder
	guard    *guard
	release  func()
	request  *message.Body
	once     sync.Once
}

func watchBody(resp *http.Response, w *watchedBody) {
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		w.end(true)
		return
	}
	w.ReadCloser, resp.Body = resp.Body, w
}

func (w *watchedBody) Read(p []byte) (int, error) {
	w.guard.reading(true)
	n, err := w.ReadCloser.Read(p)
	w.guard.reading(false)
	if err != nil {
		w.end(err == io.EOF)
	}
	return n, err
}

func (w *watchedBody) Close() error {
	err := w.ReadCloser.Close()
	w.end(true)
	return err
}

func (w *watchedBody) end(well bool) {
	w.once.Do(func() {
		w.recorder.end(well)
		if w.guard != nil || w.release != nil {
			w.request.AfterClose(w.free) // an upload may outlast its reply
		}
		w.request = nil
	})
}

func (w *watchedBody) free() {
	w.guard.stop()
	if w.release != nil {
		w.release()
	}
}
