package h2

import (
	"net/http"
	"sync"

	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

const defaultUserAgent = "Go-http-client/2.0"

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

// readBody copies a body that is nil or fits in fields.InlineLimit.
func (d *draft) readBody(body *message.Reader) (err error) {
	if body == nil {
		return nil
	}
	defer body.Done()
	d.body, err = body.AppendTo(d.body, errRequestTooLong)
	return err
}

// trailerFields copies a request's trailers, once its body has ended.
func trailerFields(trailer http.Header, limit int64) ([]hpack.HeaderField, error) {
	list, err := fields.Trailers(trailer)
	if fields.Size(list) > limit {
		return nil, errRequestHeaders
	}
	return list, err
}
