package h2

import (
	"io"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	defaultUserAgent = "Go-http-client/2.0"
	// inlineLimit is the largest body that is copied and sent with its head:
	// about what a server takes before it grants any credit.
	inlineLimit = 64 << 10
)

// A draft is a request in the form that the writer needs. It shares no mutable
// memory with the caller's, who may therefore leave at any time.
type draft struct {
	head     fields.Head
	body     []byte
	trailers []hpack.HeaderField
}

var drafts = sync.Pool{New: func() any { return &draft{head: fields.Head{Prefix: "http2", Agent: defaultUserAgent}} }}

func newDraft() *draft { return drafts.Get().(*draft) }

func (d *draft) recycle() {
	d.head.Reset()
	d.body, d.trailers = d.body[:0], nil
	drafts.Put(d)
}

func fitsInline(body *message.Reader) bool {
	return body.InMemory() && body.Length() > 0 && body.Length() <= inlineLimit
}

// readBody copies a body that is nil or fitsInline.
func (d *draft) readBody(body *message.Reader) error {
	if body == nil {
		return nil
	}
	defer body.Done()
	length := int(body.Length())
	buf := slices.Grow(d.body, length+1)[:length+1]
	n, err := io.ReadFull(body, buf)
	switch {
	case err == nil:
		return errRequestTooLong
	case err != io.EOF && err != io.ErrUnexpectedEOF:
		return err
	case n < length:
		return message.LengthError(int64(length), int64(n))
	}
	d.body = buf[:n]
	return nil
}

// trailerFields copies a request's trailers, once its body has ended.
func trailerFields(trailer http.Header, limit int64) ([]hpack.HeaderField, error) {
	list, err := fields.Trailers(trailer)
	if fields.Size(list) > limit {
		return nil, errRequestHeaders
	}
	return list, err
}
