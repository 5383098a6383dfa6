package h3

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"

	"github.com/quic-go/qpack"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/fields"
	"evenkeel.example/evenkeel/internal/message"
)

// inlineLimit is the largest body that is copied and sent with its head.
const inlineLimit = 64 << 10

// A draft is a request on its way to becoming frames.
type draft struct {
	head    fields.Head
	encoder *qpack.Encoder // writes to section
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
	if d.frames = d.frames[:0]; cap(d.frames) <= 4*inlineLimit {
		drafts.Put(d)
	}
}

// addFields appends a HEADERS frame.
func (d *draft) addFields(list []hpack.HeaderField, limit int64, trace *httptrace.ClientTrace) error {
	if fields.Size(list) > limit {
		return errRequestHeaders
	}
	d.section.Reset()
	for _, f := range list {
		_ = d.encoder.WriteField(qpack.HeaderField{Name: f.Name, Value: f.Value}) // a bytes.Buffer does not fail
	}
	d.encoder.Close()
	d.frames = append(appendFrameHeader(d.frames, frameHeaders, d.section.Len()), d.section.Bytes()...)
	fields.Trace(trace, list)
	return nil
}

func (d *draft) addTrailers(trailer http.Header, limit int64, trace *httptrace.ClientTrace) error {
	list, err := fields.Trailers(trailer)
	if len(list) == 0 {
		return err
	}
	return d.addFields(list, limit, trace)
}

func fitsInline(body *message.Reader) bool {
	return body.InMemory() && body.Length() > 0 && body.Length() <= inlineLimit
}

// addBody appends a body that is nil or fitsInline.
func (d *draft) addBody(body *message.Reader) error {
	if body == nil {
		return nil
	}
	defer body.Done()
	length := int(body.Length())
	d.frames = slices.Grow(appendFrameHeader(d.frames, frameData, length), length)
	start := len(d.frames)
	source := sizedBody{body: body}
	for end := start + length; ; {
		n, err := source.read(d.frames[len(d.frames):end])
		if d.frames = d.frames[:len(d.frames)+n]; err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// A sizedBody holds a body to its declared length. The last bytes come only with
// io.EOF, so that the server never takes an overlong body for a whole one.
type sizedBody struct {
	body  *message.Reader
	total int64
}

func (b *sizedBody) read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.total += int64(n)
	declared := b.body.Length()
	if declared < 0 {
		return n, err
	}
	for b.total == declared && err == nil {
		var beyond int
		beyond, err = b.body.Read(make([]byte, 1))
		b.total += int64(beyond)
	}
	if b.total > declared {
		return 0, errRequestTooLong
	}
	if b.total < declared && err == io.EOF {
		return 0, message.LengthError(declared, b.total)
	}
	return n, err
}
