package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
)

// A body starts with a small buffer, so that ten thousand quiet streams cost
// little, and gets a large one when it fills that.
const (
	smallBuffer = 4 << 10
	largeBuffer = 64 << 10
)

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}
)

// readerTimeout is how long a caller may leave one write of its reply waiting.
const readerTimeout = time.Minute

// interim forwards a 1xx reply. Any goroutine may call it.
func (x *exchange) interim(status int, fields textproto.MIMEHeader) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.replying || !x.r.ProtoAtLeast(1, 1) || status == http.StatusContinue && x.continued {
		return nil
	}
	x.continued = x.continued || status == http.StatusContinue
	h := x.w.Header()
	copyEndToEnd(h, http.Header(fields))
	delete(h, "Content-Length") // No 1xx reply may have one.
	x.w.WriteHeader(status)
	clear(h)
	return nil
}

// beginReply ends interim replies and returns the header of the final one.
func (x *exchange) beginReply() http.Header {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.replying = true
	return x.w.Header()
}

// writeHead decides whether the connection can be used again, and sends the head.
func (x *exchange) writeHead(status int) {
	closing := x.conn.Retiring()
	if r := x.r; r.ProtoMajor == 1 && r.ContentLength != 0 {
		switch {
		case x.body != nil:
			// This also keeps the server from taking the rest of the body
			// for itself, so that both directions can flow at once.
			closing = closing || !x.body.finished()
		case x.buffered == nil:
			// The server reads past the body if that is quick, and else closes.
			x.linger()
			closing = closing || x.expects || r.ContentLength > maxBuffered
		}
	}
	if closing {
		x.w.Header()["Connection"] = valueClose // On HTTP/2 this becomes a GOAWAY.
	}
	if offer := x.conn.AltSvc(); offer != nil {
		x.w.Header()["Alt-Svc"] = offer
	}
	x.status = status
	x.w.WriteHeader(status)
}

// relay sends a reply on to the caller.
func (x *exchange) relay(res *http.Response) {
	if res.StatusCode < 200 {
		x.refuse(badReply, 0)
		return
	}
	if !normalizeReplyLength(res) {
		x.warn(badReply, errors.New("the reply's Content-Length is invalid or has several values"))
		x.refuse(badReply, 0)
		return
	}
	h := x.beginReply()
	copyEndToEnd(h, res.Header)
	if x.route.upstream.Config.HTTP3 != config.HTTP3Off {
		delete(h, "Alt-Svc") // The offer was made to the proxy, not to its caller.
	}
	// A key without a value keeps the server from making one up.
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil
	}
	if x.r.ProtoMajor > 1 && h["Content-Length"] == nil {
		h["Content-Length"] = nil
	}
	if x.r.Method == http.MethodHead && res.Request.Method != http.MethodHead {
		res.Body, res.ContentLength = http.NoBody, 0 // This is an auth service's refusal, which answered a GET.
	}
	declared := slices.DeleteFunc(slices.Sorted(maps.Keys(res.Trailer)), forbiddenTrailer)
	if x.r.ProtoMajor == 3 { // quic-go drops a header whose name is declared.
		declared = slices.DeleteFunc(declared, func(name string) bool { return h[name] != nil })
	}
	if len(declared) > 0 {
		h["Trailer"] = []string{strings.Join(declared, ", ")}
		if x.r.ProtoMajor == 1 {
			delete(h, "Content-Length") // Only chunks can be followed by trailers.
		}
	}
	x.writeHead(res.StatusCode)
	for _, name := range declared {
		delete(h, name) // Otherwise a header of that name would be repeated as a trailer.
	}

	if res.Body != http.NoBody {
		x.copyBody(res)
	}
	if len(res.Trailer) > 0 {
		x.flush() // This keeps the server from giving a short body a length.
		for name, values := range res.Trailer {
			if values != nil && !forbiddenTrailer(name) {
				h[http.TrailerPrefix+name] = values
			}
		}
	}
}

func (x *exchange) flush() {
	x.w.(http.Flusher).Flush() // A failure shows in the next write, or as a cancel.
}

// copyBody passes each piece of a body on as it comes, and takes the next only
// when the caller has taken the last. A small reply goes in one write.
func (x *exchange) copyBody(res *http.Response) {
	small := smallBuffers.Get().(*[smallBuffer]byte)
	defer smallBuffers.Put(small)
	buffer := small[:]
	var watchdog *writeWatchdog
	if length := res.ContentLength; length < 0 || length > smallBuffer {
		if x.kind != upstream.GRPC { // gRPC streams pause by design.
			watchdog = &writeWatchdog{w: x.w}
			defer watchdog.end()
		}
		if length < 0 || length > largeBuffer {
			x.flush()
		}
	} else if length > 0 && x.body != nil && !x.body.finished() {
		x.flush() // The caller may want the head before it sends more.
	}

	// A body of declared length is no stream, so a long pause in it is a hang.
	if res.ContentLength > 0 && !x.route.upstream.Config.BodyIdleGiven && (x.body == nil || x.body.finished()) {
		x.upstreamTimer.reuse(defaultTimeout)
	}

	for grow := res.ContentLength > smallBuffer; ; {
		if grow {
			large := largeBuffers.Get().(*[largeBuffer]byte)
			defer largeBuffers.Put(large) // The buffer grows once, so this is deferred once.
			buffer = large[:]
		}
		x.upstreamTimer.restart()
		n, err := res.Body.Read(buffer)
		x.upstreamTimer.pause()
		grow = n == smallBuffer && len(buffer) == smallBuffer && err == nil
		if err != nil && err != io.EOF && x.sent+int64(n) == res.ContentLength {
			n = 0 // With these bytes, a body that ran over its length would pass for whole.
		}
		if n > 0 {
			watchdog.arm()
			_, writeErr := x.w.Write(buffer[:n])
			x.sent += int64(n)
			if writeErr == nil && (watchdog != nil || err == nil && x.sent != res.ContentLength) {
				x.flush()
			}
			if watchdog.disarm() {
				x.abort(slowReader)
			} else if writeErr == http.ErrBodyNotAllowed {
				return
			} else if writeErr != nil {
				x.abort(callerGone)
			}
		}
		switch {
		case err == io.EOF:
			return
		case err != nil && x.r.Context().Err() != nil:
			x.abort(callerGone)
		case err != nil:
			x.warn(replyCut, err)
			if x.sent != res.ContentLength {
				x.flush()
			}
			x.abort(replyCut)
		}
	}
}

// abort breaks off a reply so that the caller cannot take it for whole.
func (x *exchange) abort(f *failure) {
	x.failure = f
	if !x.r.ProtoAtLeast(1, 1) {
		x.conn.Reset() // In HTTP/1.0 a close is how a body ends.
	}
	panic(http.ErrAbortHandler)
}

// A writeWatchdog fails a write that has waited for readerTimeout. It costs less than
// a deadline on each write, which in HTTP/2 is a message to another goroutine.
// A nil writeWatchdog does nothing.
type writeWatchdog struct {
	timer *time.Timer

	mu sync.Mutex          // It guards w.
	w  http.ResponseWriter // It is nil once the handler may have returned.
}

func (s *writeWatchdog) arm() {
	if s != nil && s.timer == nil {
		s.timer = time.AfterFunc(readerTimeout, s.fire)
	} else if s != nil {
		s.timer.Reset(readerTimeout)
	}
}

// disarm reports whether the time ran out.
func (s *writeWatchdog) disarm() bool { return s != nil && !s.timer.Stop() }

func (s *writeWatchdog) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w != nil {
		_ = http.NewResponseController(s.w).SetWriteDeadline(time.Unix(1, 0)) // It fails only if it is closed.
	}
}

func (s *writeWatchdog) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
}
