package h2

import (
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// Frames that carry next to nothing could prolong a field block for ever
// without its passing the limit on size.
const (
	runtSize = 1 << 10
	maxRunts = 1000
)

// malformed is the cause of a stream error for a bad response (RFC 9113,
// section 8.1.1).
type malformed string

func (m malformed) Error() string { return "malformed response from server: " + string(m) }

// A fieldBlock is a decoded head, or trailers.
type fieldBlock struct {
	status    string
	hasStatus bool
	header    http.Header
	size      int64
	endStream bool
	flaw      error // why the stream cannot accept it
}

// A fieldReader decodes field blocks straight into an http.Header. It belongs to
// the reader's goroutine.
type fieldReader struct {
	framer    *http2.Framer
	decoder   *hpack.Decoder
	limit     int64
	canonical nameCache

	block  fieldBlock
	fields []hpack.HeaderField // of block, with canonical names
}

func newFieldReader(framer *http2.Framer, config *config) *fieldReader {
	r := &fieldReader{framer: framer, limit: config.headerLimit, canonical: nameCache{}}
	r.decoder = hpack.NewDecoder(config.decoderTable, r.add)
	r.decoder.SetMaxStringLength(int(2 * r.limit))
	return r
}

// read decodes the block that frame begins. One that is flawed or somewhat too
// large is decoded to its end, which keeps the conn usable. An error ends the conn.
func (r *fieldReader) read(frame *http2.HeadersFrame) (fieldBlock, error) {
	r.block = fieldBlock{endStream: frame.StreamEnded()}
	r.decoder.SetEmitEnabled(true)
	fragment, last := frame.HeaderBlockFragment(), frame.HeadersEnded()
	for size, runts := int64(0), 0; ; {
		if size += int64(len(fragment)); size > 2*r.limit {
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
		if len(fragment) < runtSize {
			if runts++; runts > maxRunts {
				return fieldBlock{}, violated(http2.ErrCodeEnhanceYourCalm, "flood of CONTINUATION frames")
			}
		}
		next, err := r.framer.ReadFrame()
		if err != nil {
			return fieldBlock{}, err
		}
		more := next.(*http2.ContinuationFrame) // the framer allows nothing else here
		fragment, last = more.HeaderBlockFragment(), more.HeadersEnded()
	}
	if err := r.decoder.Close(); err != nil {
		return fieldBlock{}, violated(http2.ErrCodeCompression, "%v", err)
	}
	block := r.block
	block.header = r.takeHeader()
	return block, nil
}

func (r *fieldReader) add(f hpack.HeaderField) {
	if r.block.flaw = r.accept(f); r.block.flaw != nil {
		r.decoder.SetEmitEnabled(false)
	}
}

func (r *fieldReader) accept(f hpack.HeaderField) error {
	b := &r.block
	b.size += int64(f.Size())
	if f.Name == "trailer" { // each name in it becomes an entry of a map
		b.size += fieldOverhead * int64(strings.Count(f.Value, ","))
	}
	switch {
	case b.size > r.limit:
		return errResponseHeaders
	case !httpguts.ValidHeaderFieldValue(f.Value):
		return malformed(fmt.Sprintf("invalid header field value for %.64q", f.Name))
	case !f.IsPseudo():
	case f.Name != ":status" || b.hasStatus || len(r.fields) > 0:
		return malformed(fmt.Sprintf("unexpected pseudo header %.64q", f.Name))
	default:
		b.status, b.hasStatus = f.Value, true
		return nil
	}
	key, known := r.canonical[f.Name]
	if !known {
		if !httpguts.ValidHeaderFieldName(f.Name) || strings.ToLower(f.Name) != f.Name {
			return malformed(fmt.Sprintf("invalid header field name %.64q", f.Name))
		}
		key = http.CanonicalHeaderKey(f.Name)
		r.canonical.remember(f.Name, key)
	}
	r.fields = append(r.fields, hpack.HeaderField{Name: key, Value: f.Value})
	return nil
}

// takeHeader gives all the single values one backing array.
func (r *fieldReader) takeHeader() http.Header {
	const keptFields = 256 // more than any ordinary head has
	header := make(http.Header, len(r.fields))
	values := make([]string, len(r.fields))
	for i, f := range r.fields {
		if earlier, repeated := header[f.Name]; repeated {
			header[f.Name] = append(earlier, f.Value)
		} else {
			values[i] = f.Value
			header[f.Name] = values[i : i+1 : i+1]
		}
	}
	clear(r.fields)
	if r.fields = r.fields[:0]; cap(r.fields) > keptFields {
		r.fields = nil
	}
	return header
}
