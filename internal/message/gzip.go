package message

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// WantsGzip reports whether the transport may ask for gzip on its own account.
// A range would be one of the compressed bytes, and servers mishandle HEAD.
// As in net/http, a field with an empty value counts as unset on HTTP/1.1 alone.
func WantsGzip(req *http.Request, http1 bool) bool {
	unset := func(key string) bool {
		values := req.Header[key]
		return len(values) == 0 || http1 && values[0] == ""
	}
	return req.Method != http.MethodHead && unset("Accept-Encoding") && unset("Range")
}

// A GzipObserver is told when a Read of a decoded body that is still open first fails.
type GzipObserver interface{ GzipFailed() }

// Gunzip makes a response that came in gzip look as if it had not.
// observer may be nil.
func Gunzip(resp *http.Response, observer GzipObserver) {
	if resp.Body == http.NoBody || resp.ContentLength == 0 || resp.StatusCode == http.StatusSwitchingProtocols ||
		!strings.EqualFold(First(resp.Header, "Content-Encoding"), "gzip") {
		return
	}
	delete(resp.Header, "Content-Encoding")
	delete(resp.Header, "Content-Length")
	resp.ContentLength, resp.Uncompressed = -1, true
	resp.Body = &gzipBody{wire: resp.Body, observer: observer}
}

// gzipBody decodes from its first Read on. Close goes straight to the wire body,
// which interrupts a Read and drains in compressed bytes.
type gzipBody struct {
	wire     io.ReadCloser
	observer GzipObserver
	closed   atomic.Bool

	mu      sync.Mutex // It is held by Read, and guards the rest.
	decoder *decoder
	err     error
}

func (b *gzipBody) Read(p []byte) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return 0, ErrBodyClosed
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.decoder == nil {
		b.decoder = decoders.Get().(*decoder)
		b.decoder.reset(b.wire)
	}
	n, b.err = b.decoder.Read(p)
	if b.err != nil {
		b.recycle()
		if b.err != io.EOF && b.observer != nil && !b.closed.Load() {
			b.observer.GzipFailed()
		}
	}
	return n, b.err
}

func (b *gzipBody) Close() error {
	b.closed.Store(true)
	if b.mu.TryLock() {
		b.recycle()
		b.mu.Unlock()
	}
	return b.wire.Close()
}

func (b *gzipBody) recycle() {
	if b.decoder != nil {
		b.decoder.reset(nil)
		decoders.Put(b.decoder)
		b.decoder = nil
	}
}
