package h3

import (
	"bytes"
	"net/http"
	"sync"

	"github.com/quic-go/qpack"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// A draft is a request on its way to becoming frames.
type draft struct {
	head    fields.Head
	encoder *qpack.Encoder // It writes to section.
	section bytes.Buffer
	frames  []byte
}

var drafts = sync.Pool{New: func() any {
	d := &draft{head: fields.Head{Prefix: "http3", Agent: "Go-http-client/3.0"}}
	d.encoder = qpack.NewEncoder(&d.section)
	return d
}}

func newDraft() *draft { return drafts.Get().(*draft) }

func (d *draft) recycle() {
	d.head.Reset()
	d.frames = d.frames[:0]
	if cap(d.frames) <= 4*fields.InlineLimit {
		drafts.Put(d)
	}
}

// addFields appends a HEADERS frame.
func (d *draft) addFields(list []hpack.HeaderField, limit int64, trace message.Tracer) error {
	if fields.Size(list) > limit {
		return errRequestHeaders
	}
	d.section.Reset()
	for _, f := range list {
		_ = d.encoder.WriteField(qpack.HeaderField{Name: f.Name, Value: f.Value}) // A bytes.Buffer does not fail.
	}
	d.encoder.Close()
	d.frames = append(appendFrameHeader(d.frames, frameHeaders, d.section.Len()), d.section.Bytes()...)
	fields.Trace(trace, list)
	return nil
}

func (d *draft) addTrailers(trailer http.Header, limit int64, trace message.Tracer) error {
	list, err := fields.Trailers(trailer)
	if len(list) == 0 {
		return err
	}
	return d.addFields(list, limit, trace)
}

// addBody appends a body that is nil or fits in fields.InlineLimit.
func (d *draft) addBody(body *message.Reader) (err error) {
	if body == nil {
		return nil
	}
	defer body.Done()
	d.frames, err = body.AppendTo(appendFrameHeader(d.frames, frameData, int(body.Length())), errRequestTooLong)
	return err
}
