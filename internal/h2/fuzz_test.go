package h2

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/fields"
)

// The streams that are open when a fuzzed server begins.
const (
	fuzzGet = 1 + 2*iota
	fuzzHead
	fuzzInline // its body just outgrows the first window
	fuzzPumped // waits for 100 Continue, and has trailers
	fuzzTraced
	fuzzStreams = iota
)

// A fuzz input is a sequence of steps: a type, flags, a stream, a length, and so
// many bytes. Most are frames, so that a mutation seldom spoils all that follows.
// These types, which HTTP/2 does not use, are other events.
const (
	stepRaw    http2.FrameType = 0xf0 + iota // the bytes, with no frame header
	stepSleep                                // for flags tenths of a second
	stepCancel                               // the stream's request
	stepGet                                  // a new request
	stepDeaf                                 // the server stops reading
	stepBulk                                 // DATA of 256 times flags bytes
)

// Bits of a fuzz input's options.
const (
	fuzzSmallLimits = 1 << iota
	fuzzTimeouts
	fuzzNoGreeting
	fuzzHangUp // at the end; otherwise the server falls silent
)

func step(kind http2.FrameType, flags http2.Flags, id byte, payload ...byte) []byte {
	return append([]byte{byte(kind), byte(flags), id, byte(len(payload))}, payload...)
}

func word(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func fuzzSeeds() (seeds [][]byte) {
	const end, whole = http2.FlagDataEndStream, http2.FlagHeadersEndHeaders
	block := func(pairs ...string) []byte {
		var b bytes.Buffer
		for e := hpack.NewEncoder(&b); len(pairs) > 0; pairs = pairs[2:] {
			_ = e.WriteField(hpack.HeaderField{Name: pairs[0], Value: pairs[1]})
		}
		return b.Bytes()
	}
	head := func(id byte, flags http2.Flags, status string, pairs ...string) []byte {
		return step(http2.FrameHeaders, whole|flags, id, block(append([]string{":status", status}, pairs...)...)...)
	}
	data := func(id byte, flags http2.Flags, s string) []byte {
		return step(http2.FrameData, flags, id, []byte(s)...)
	}
	credit := func(id byte, n uint32) []byte { return step(http2.FrameWindowUpdate, 0, id, word(n)...) }
	reset := func(id byte, code http2.ErrCode) []byte {
		return step(http2.FrameRSTStream, 0, id, word(uint32(code))...)
	}
	set := func(id http2.SettingID, n uint32) []byte {
		return step(http2.FrameSettings, 0, 0, append([]byte{0, byte(id)}, word(n)...)...)
	}
	goAway := func(last uint32, code http2.ErrCode) []byte {
		return step(http2.FrameGoAway, 0, 0, append(word(last), word(uint32(code))...)...)
	}
	split := block(":status", "200", "server", "fuzz")
	for _, steps := range [][][]byte{
		{head(fuzzGet, 0, "200", "content-length", "2"), data(fuzzGet, end, "ok"), head(fuzzHead, end, "200", "content-length", "9")},
		{head(fuzzGet, 0, "200", "trailer", "sum"), data(fuzzGet, http2.FlagDataPadded, "\x01ok\x00"), step(http2.FrameHeaders, whole|end, fuzzGet, block("sum", "2")...)},
		{head(fuzzGet, 0, "200", "content-length", "1"), data(fuzzGet, 0, "long"), head(fuzzTraced, end, "200", "content-length", "1")},
		{head(fuzzTraced, 0, "103", "link", "</a>"), head(fuzzTraced, end, "204"), head(fuzzHead, 0, "304"), head(fuzzGet, 0, "101")},
		{step(http2.FrameHeaders, end, fuzzGet, split[:3]...), step(http2.FrameContinuation, whole, fuzzGet, split[3:]...)},
		{head(fuzzPumped, 0, "100"), credit(0, 1<<20), credit(fuzzPumped, 1<<20), credit(fuzzInline, 1), head(fuzzPumped, end, "201")},
		{head(fuzzInline, end, "200"), reset(fuzzInline, http2.ErrCodeNo), head(fuzzPumped, 0, "413"), data(fuzzPumped, end, "")},
		{set(http2.SettingInitialWindowSize, 0), credit(0, 9), set(http2.SettingInitialWindowSize, maxWindow), credit(fuzzGet, 1), credit(fuzzHead, 0)},
		{set(http2.SettingMaxConcurrentStreams, 0), step(stepGet, 0, 0), set(http2.SettingHeaderTableSize, 0), set(http2.SettingMaxHeaderListSize, 1)},
		{reset(fuzzGet, http2.ErrCodeRefusedStream), goAway(maxStreamID, http2.ErrCodeNo), goAway(fuzzInline, http2.ErrCodeEnhanceYourCalm), step(stepGet, 0, 0)},
		{step(stepSleep, 20, 0), step(http2.FramePing, http2.FlagPingAck, 0, 0, 0, 0, 0, 0, 0, 0, 1), step(http2.FramePing, 0, 0, make([]byte, 8)...)},
		{head(fuzzGet, 0, "200"), step(stepBulk, 3, fuzzGet), step(stepCancel, 0, fuzzGet), step(stepBulk, 200, fuzzGet), step(stepGet, 0, 0), head(11, end, "200")},
		{step(stepDeaf, 0, 0), credit(0, 1<<30), credit(fuzzPumped, 1<<30), head(fuzzPumped, 0, "100"), step(stepGet, 0, 0), step(stepSleep, 30, 0)},
		{step(http2.FramePriority, 0, fuzzGet, 0, 0, 0, 0, 1), step(0x42, 0, 0), step(http2.FramePushPromise, whole, fuzzGet, word(2)...)},
		{step(http2.FrameSettings, 0, 0), step(stepRaw, 0, 0, []byte("HTTP/1.1 400 Bad Request\r\n\r\n")...)},
	} {
		seeds = append(seeds, bytes.Join(steps, nil))
	}
	return seeds
}

// FuzzFrames holds the conn to its promises whatever the server sends. Every
// request and goroutine ends, or the bubble deadlocks; the keeper's books
// balance; what the client writes is valid; and so is every response.
func FuzzFrames(f *testing.F) {
	for _, seed := range fuzzSeeds() {
		for _, options := range []byte{0, fuzzHangUp, fuzzSmallLimits | fuzzTimeouts, fuzzNoGreeting} {
			f.Add(options, seed)
		}
	}
	f.Fuzz(func(t *testing.T, options byte, steps []byte) {
		settings := exchange.Settings{ExpectContinueTimeout: time.Second}
		if options&fuzzSmallLimits != 0 {
			settings.MaxResponseHeaderBytes = 1
			settings.HTTP2 = http.HTTP2Config{MaxReceiveBufferPerStream: 1000, MaxReceiveBufferPerConnection: initialWindow, MaxDecoderHeaderTableSize: 64}
		}
		if options&fuzzTimeouts != 0 {
			settings.ResponseHeaderTimeout, settings.HTTP2.WriteByteTimeout, settings.HTTP2.SendPingTimeout = 2*time.Second, time.Second, time.Second
		}
		playCold(t, settings, func(s *script) {
			run := &fuzzRun{script: s}
			run.begin(options&fuzzNoGreeting == 0)
			const mostSteps = 64
			for i := 0; i < mostSteps && len(steps) >= 4; i++ {
				size := min(4+int(steps[3]), len(steps))
				run.take(http2.FrameType(steps[0]), steps[1], uint32(steps[2]), steps[4:size])
				steps = steps[size:]
			}
			if options&fuzzHangUp != 0 {
				s.peer.Conn.Close()
			}
			began := time.Now()
			run.callers.Wait()
			if waited := time.Since(began); waited > 2*time.Minute {
				s.Errorf("requests outlived a silent server by %v", waited)
			}
		})
	})
}

type fuzzRun struct {
	*script
	callers sync.WaitGroup
	cancels []context.CancelFunc
	deaf    bool
}

var fuzzBody = make([]byte, 300<<10)

func (r *fuzzRun) begin(greet bool) {
	if greet {
		r.announce()
		r.check(r.peer.WriteSettingsAck())
	}
	pumped := r.attempt("PUT", bytes.NewReader(fuzzBody))
	pumped.Request.Header.Set("Expect", "100-continue")
	if greet {
		pumped.Request.Trailer = http.Header{"Sum": {"0"}}
	}
	traced := r.attempt("GET", nil)
	traced.Trace = &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error { return nil }}
	traced.Nudge = exchange.Nudge{After: time.Second / 10, Every: time.Second / 10, Times: 3}
	for _, a := range [fuzzStreams]exchange.Attempt{
		r.attempt("GET", nil), r.attempt("HEAD", nil), r.attempt("POST", bytes.NewReader(fuzzBody[:fields.InlineLimit])), pumped, traced,
	} {
		r.request(a)
	}
	r.sent()
}

func (r *fuzzRun) take(kind http2.FrameType, flags byte, id uint32, payload []byte) {
	switch kind {
	case stepRaw:
		_, _ = r.peer.Conn.Write(payload)
	case stepSleep:
		time.Sleep(time.Duration(flags) * time.Second / 10)
	case stepCancel:
		r.cancels[int(id/2)%len(r.cancels)]()
	case stepGet:
		r.request(r.attempt("GET", nil))
	case stepDeaf:
		r.deaf = true
	case stepBulk:
		_ = r.peer.WriteData(id, false, fuzzBody[:256*int(flags)])
	default:
		_ = r.peer.WriteRawFrame(kind, http2.Flags(flags), id, payload)
	}
	if synctest.Wait(); !r.deaf {
		r.drain()
	}
}

// drain fails the test at a bad frame. One that the client's hang-up cuts short is not bad.
func (r *fuzzRun) drain() {
	for len(r.told().closed) == 0 {
		if _, ok := r.next(time.Nanosecond); !ok {
			return
		}
	}
}

func (r *fuzzRun) request(a exchange.Attempt) {
	ctx, cancel := context.WithCancel(r.Context())
	a.Context, r.cancels = ctx, append(r.cancels, cancel)
	r.callers.Go(func() {
		if res, _, err := r.send(a); err == nil {
			defer res.Body.Close()
			r.checkResponse(res)
		}
	})
	synctest.Wait()
}

func (r *fuzzRun) checkResponse(res *http.Response) {
	n, err := io.Copy(io.Discard, res.Body)
	want := res.ContentLength
	if res.Request.Method == http.MethodHead || res.StatusCode == http.StatusNoContent || res.StatusCode == http.StatusNotModified {
		want = 0
	}
	if res.StatusCode < 200 || res.StatusCode > 999 || want >= 0 && (n > want || n < want && err == nil) {
		r.Errorf("status %d with %d of %d bytes, and error %v", res.StatusCode, n, want, err)
	}
	for _, fields := range []http.Header{res.Header, res.Trailer} {
		for key, values := range fields {
			for _, value := range values {
				if !httpguts.ValidHeaderFieldName(key) || key != http.CanonicalHeaderKey(key) || !httpguts.ValidHeaderFieldValue(value) {
					r.Errorf("the field %q: %q got through", key, value)
				}
			}
		}
	}
}
