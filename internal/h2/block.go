package h2

import (
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/fields"
)

// Frames that carry next to nothing could prolong a field block for ever
// without its passing the limit on size.
const (
	smallFrameSize = 1 << 10
	maxSmallFrames = 1000
)

// A fieldBlock is a decoded head, or trailers.
type fieldBlock struct {
	fields.Section
	endStream bool
	streamErr error // Unless nil, it is why the stream cannot accept the block.
}

// A fieldReader decodes field blocks straight into an http.Header. It belongs to
// the reader's goroutine.
type fieldReader struct {
	framer    *http2.Framer
	decoder   *hpack.Decoder
	collector fields.Collector
	streamErr error // It belongs to the current block.
}

func newFieldReader(framer *http2.Framer, config *config) *fieldReader {
	r := &fieldReader{framer: framer, collector: fields.Collector{Limit: config.headerLimit}}
	r.decoder = hpack.NewDecoder(config.decoderTable, r.add)
	r.decoder.SetMaxStringLength(int(2 * config.headerLimit))
	return r
}

// read decodes the block that frame begins. One that is malformed or somewhat too
// large is decoded to its end, which keeps the conn usable. An error ends the conn.
func (r *fieldReader) read(frame *http2.HeadersFrame) (fieldBlock, error) {
	endStream := frame.StreamEnded()
	r.streamErr = nil
	r.decoder.SetEmitEnabled(true)
	fragment, last := frame.HeaderBlockFragment(), frame.HeadersEnded()
	for size, smallFrames := int64(0), 0; ; {
		size += int64(len(fragment))
		if size > 2*r.collector.Limit {
			return fieldBlock{}, violated(http2.ErrCodeEnhanceYourCalm, "%v", errResponseHeaders)
		}
		if _, err := r.decoder.Write(fragment); err == hpack.ErrStringLength {
			return fieldBlock{}, violated(http2.ErrCodeEnhanceYourCalm, "%v", errResponseHeaders)
		} else if err != nil {
			return fieldBlock{}, violated(http2.ErrCodeCompression, "%v", err)
		}
		if last {
			break
		}
		if len(fragment) < smallFrameSize {
			smallFrames++
			if smallFrames > maxSmallFrames {
				return fieldBlock{}, violated(http2.ErrCodeEnhanceYourCalm, "flood of CONTINUATION frames")
			}
		}
		next, err := r.framer.ReadFrame()
		if err != nil {
			return fieldBlock{}, err
		}
		more := next.(*http2.ContinuationFrame) // The framer allows nothing else here.
		fragment, last = more.HeaderBlockFragment(), more.HeadersEnded()
	}
	if err := r.decoder.Close(); err != nil {
		return fieldBlock{}, violated(http2.ErrCodeCompression, "%v", err)
	}
	return fieldBlock{r.collector.Take(), endStream, r.streamErr}, nil
}

func (r *fieldReader) add(f hpack.HeaderField) {
	r.streamErr = r.collector.Add(f.Name, f.Value)
	if r.streamErr == nil {
		return
	}
	if r.streamErr == fields.ErrTooLarge {
		r.streamErr = errResponseHeaders
	}
	r.decoder.SetEmitEnabled(false)
}
