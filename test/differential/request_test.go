package differential

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing/iotest"

	"pgregory.net/rapid"
)

type field struct{ Key, Value string }

// request describes an http.Request, which is built anew for each contender.
type request struct {
	Method, Target, Host string
	Fields, Trailers     []field
	Close, Traced        bool
	Encoding             []string

	Body       bodyKind
	Data       string
	Length     int64
	Rewindable bool
}

type bodyKind string

const (
	none     bodyKind = "nil"
	noBody   bodyKind = "NoBody"
	inMemory bodyKind = "in memory"
	streamed bodyKind = "streamed"
	failing  bodyKind = "failing"
)

var errSource = errors.New("the source failed")

var requestFields = []field{
	{"Accept", "*/*"}, {"Accept", "text/plain"}, {"x-lower", "kept"}, {"X-Padded", " \tpadded\t "}, {"X-Empty", ""}, {"X-Text", "naïve"},
	{"User-Agent", "agent/1"}, {"User-Agent", ""}, {"user-agent", "second"},
	{"Accept-Encoding", "gzip"}, {"Accept-Encoding", "identity"}, {"Accept-Encoding", ""}, {"Range", "bytes=0-1"}, {"Range", ""},
	{"Cookie", "a=1; b=2"}, {"Cookie", "c=3;d=4;  "}, {"Authorization", "Bearer x"}, {"Te", "trailers"},
	{"Connection", "close"}, {"Connection", "keep-alive"}, {"Keep-Alive", "timeout=5"}, {"Proxy-Connection", "keep-alive"},
	{"Expect", "100-continue"}, {"Expect", "100-Continue"}, {"Idempotency-Key", "k"},
	{"Host", "ignored.test"}, {"Content-Length", "99"}, {"Transfer-Encoding", "chunked"}, {"Trailer", "Ignored"},
}

var invalidFields = []field{{"Bad Key", "v"}, {"", "v"}, {"X-Split", "a\r\nB: c"}, {"X-Nul", "\x00"}}

func drawData(t *rapid.T, label string) string {
	size := oneOf(t, label, 5, 0, 1, 100, 4095, 4096, 4097, 20_000, 32_000)
	return strings.Repeat("0123456", size/7+1)[:size]
}

func drawRequest(t *rapid.T) request {
	r := request{
		Method: oneOf(t, "method", "GET", "POST", "PUT", "HEAD", "", "DELETE", "PATCH", "OPTIONS", "PROPFIND", "get"),
		Target: oneOf(t, "target", "/", "", "/a/b?c=d&e", "/a%2Fb", "/sp ace", "/é?é", "?", "//twice", "/a#fragment"),
		Fields: rapid.SliceOfN(rapid.SampledFrom(requestFields), 0, 5).Draw(t, "fields"),
		Close:  rarely(t, "close"), Traced: rapid.Bool().Draw(t, "traced"),
		Body: oneOf(t, "body", none, inMemory, streamed, noBody),
	}
	r.Fields = firstOnly(r.Fields, "Connection") // net/http looks at no other, and we do.
	if rarely(t, "has host") {
		r.Host = oneOf(t, "host", "other.test:81", "bücher.test", "[::1%lo]:80", "bad host")
	}
	if rarely(t, "invalid") && rarely(t, "truly") {
		r.Fields = append(r.Fields, oneOf(t, "invalid field", invalidFields...))
	}
	bodyless := r.Body == none || r.Body == noBody
	if !bodyless {
		r.Data = drawData(t, "data")
	}
	if r.Data == "" && header(r.Fields)["Expect"] != nil {
		r.Traced = false // net/http waits for a 100 even with nothing to send, and we do not.
	}
	if bodyless {
		return r
	}
	r.Rewindable = rapid.Bool().Draw(t, "rewindable")
	r.Length = oneOf(t, "length", int64(len(r.Data)), 0, -1)
	if rarely(t, "has encoding") {
		r.Encoding = []string{"chunked"}
	}
	if rarely(t, "has trailers") {
		r.Trailers = rapid.SliceOfN(rapid.SampledFrom([]field{{"Sum", "1"}, {"Sum", "2"}, {"a-lower", " x "}}), 1, 3).Draw(t, "trailers")
	}
	if rarely(t, "faulty") && len(r.Data) > 1 {
		if off := oneOf[int64](t, "length off by", 0, 1, -1); off == 0 {
			r.Body = failing
		} else {
			r.Length, r.Encoding = int64(len(r.Data))+off, nil
		}
	}
	return r
}

func firstOnly(fields []field, key string) []field {
	seen := 0
	return slices.DeleteFunc(fields, func(f field) bool {
		if f.Key == key {
			seen++
		}
		return f.Key == key && seen > 1
	})
}

// faulty reports whether the body will fail the request. How much of it is on
// the wire by then depends on buffers.
func (r request) faulty() bool {
	return r.Body == failing || r.Length > 0 && r.Length != int64(len(r.Data))
}

func header(fields []field) http.Header {
	h := make(http.Header)
	for _, f := range fields {
		h[f.Key] = append(h[f.Key], f.Value)
	}
	return h
}

// build also returns a way to ask whether every body has been closed.
func (r request) build() (*http.Request, func() bool) {
	target, err := url.Parse("http://127.0.0.1" + r.Target)
	if err != nil {
		panic(err)
	}
	req := &http.Request{
		Method: r.Method, URL: target, Host: r.Host, Header: header(r.Fields), Close: r.Close,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, ContentLength: r.Length, TransferEncoding: r.Encoding,
	}
	if r.Trailers != nil {
		req.Trailer = header(r.Trailers)
	}
	var open atomic.Int32
	req.Body = r.open(&open)
	if r.Rewindable {
		req.GetBody = func() (io.ReadCloser, error) { return r.open(&open), nil }
	}
	return req, func() bool { return open.Load() == 0 }
}

func (r request) open(open *atomic.Int32) io.ReadCloser {
	var data io.Reader = strings.NewReader(r.Data)
	switch r.Body {
	case none:
		return nil
	case noBody:
		return http.NoBody
	case inMemory:
		return io.NopCloser(data)
	case failing:
		data = io.MultiReader(strings.NewReader(r.Data[1:]), iotest.ErrReader(errSource))
	}
	open.Add(1)
	return &source{data: data, open: open}
}

// source is a body that no transport can see into.
type source struct {
	data   io.Reader
	open   *atomic.Int32
	closed atomic.Bool
}

func (s *source) Read(p []byte) (int, error) { return s.data.Read(p[:min(len(p), 3000)]) }

func (s *source) Close() error {
	if !s.closed.Swap(true) {
		s.open.Add(-1)
	}
	return nil
}
