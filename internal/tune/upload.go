package tune

import (
	"net/http"
	"strings"
	"time"
)

const (
	// SmallBody fits the smallest window that servers open with.
	SmallBody = 64 << 10
	// From LargeBody on, a body would hold up the requests behind it on a
	// shared conn, whatever the window.
	LargeBody = 1 << 20
	// A window that allows fastEnough bytes a second is not what limits a body.
	fastEnough = 250e6
	// PromptBody is how long a body of unknown length gets to show its size.
	PromptBody = 20 * time.Millisecond
	// A source that gives LargeBody within BulkBody outruns a small window, as
	// a compressor does. A slower one would gain little by leaving HTTP/2.
	BulkBody = 250 * time.Millisecond
)

// Upload describes a request body that is not small. The zero value is none.
type Upload struct {
	Size     int64 // It is -1 if unknown.
	MayLeave bool  // It is not a full-duplex stream, so HTTP/1.1 would do.
	Forced   bool  // The caller asked for a conn of its own.
}

// Path is where a body travels.
type Path uint8

// The paths.
const (
	Shared   Path = iota // It shares a multiplexed conn with other requests.
	OwnHTTP2             // It has a multiplexed conn that carries nothing else.
	OwnHTTP1             // It has an HTTP/1.1 conn, which has no window.
)

// Route chooses the path to a server that grants the given window.
func (u Upload) Route(window int64, rtt time.Duration, http1 bool) Path {
	fills := u.Size < 0 || u.Size > window
	throttled := fills && float64(window) < fastEnough*rtt.Seconds()
	switch {
	case u == Upload{}:
		return Shared
	case http1 && u.MayLeave && (throttled || u.Forced):
		return OwnHTTP1
	case fills || u.Size >= LargeBody || u.Forced:
		return OwnHTTP2
	}
	return Shared
}

// BodyClass is what a body seems to be.
type BodyClass uint8

// The classes, from least to most like a file.
const (
	Stream  BodyClass = iota // It is messages, perhaps in both directions at once.
	Unclear                  // It may be either.
	File                     // The server takes all of it before it replies.
)

// Kind is what bodies are told apart by.
type Kind struct {
	Method, MediaType string
	Sized             bool // The request declares its length.
}

// KindOf reduces a Content-Type to its media type.
func KindOf(method, contentType string, sized bool) Kind {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return Kind{method, strings.ToLower(strings.TrimSpace(mediaType)), sized}
}

var (
	streamTypes = []string{"application/grpc", "application/connect+", "text/event-stream", "application/vnd.amazon.eventstream"}
	fileTypes   = []string{
		"application/octet-stream", "application/offset+octet-stream", "application/x-tar", "application/tar", "application/zip",
		"application/gzip", "application/x-gzip", "application/zstd", "application/pdf", "application/vnd.oci.",
		"application/vnd.docker.", "multipart/", "image/", "video/",
	}
)

// Streams reports whether such a body is messages by definition.
func (k Kind) Streams() bool { return k.Method == http.MethodConnect || k.among(streamTypes) }

func (k Kind) among(prefixes []string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(k.MediaType, prefix) {
			return true
		}
	}
	return false
}

const (
	// mostKinds bounds the memory of an origin's Bodies.
	mostKinds = 16
	// classLife ends what was learned of a kind that has not been seen again.
	classLife = 10 * time.Minute
)

// Bodies remembers what an origin's bodies turned out to be.
type Bodies struct{ seen map[Kind]sample }

type sample struct {
	class BodyClass
	at    time.Time
}

func (b *Bodies) recall(now time.Time, k Kind) (class BodyClass, ok bool) {
	s, ok := b.seen[k]
	return s.class, ok && now.Sub(s.at) < classLife
}

// Classify judges a body before any of it is read. stored says that all of it exists
// already, so that none of it can depend on the reply.
func (b *Bodies) Classify(now time.Time, k Kind, stored bool) BodyClass {
	if k.Streams() {
		return Stream
	}
	if class, ok := b.recall(now, k); ok {
		return class
	}
	if k.Sized && (stored || k.Method == http.MethodPut) {
		return File
	}
	// Otherwise the method or the type alone is too little: many HTTP/1.1
	// servers drop the rest of a body once its reply has begun.
	stores := k.Method == http.MethodPut || k.Method == http.MethodPatch
	if stores && k.among(fileTypes) || k.MediaType == "multipart/form-data" {
		return File
	}
	return Unclear
}

// Ended records how much of a body had been read when a successful reply came,
// and whether that was all of it. What fits the server's window and our own
// read-ahead can be gone before even an immediate reply, and so proves nothing.
func (b *Bodies) Ended(now time.Time, k Kind, sent int64, whole bool, window int64) {
	was, seen := b.recall(now, k)
	if b.seen == nil || !seen && len(b.seen) >= mostKinds {
		b.seen = make(map[Kind]sample)
	}
	switch large := sent > window+2*SmallBody; {
	case !whole:
		b.seen[k] = sample{Stream, now}
	case large && seen && was != File: // Some of this kind are answered early.
		b.seen[k] = sample{Unclear, now}
	case large:
		b.seen[k] = sample{File, now}
	case sent <= SmallBody && was == File:
		delete(b.seen, k)
	}
}

// Paused reports whether a source that gave so much within PromptBody may be
// waiting for the reply, whatever it looked like.
func Paused(have int) bool { return have > 0 && have <= SmallBody }

// JudgeSized completes the class of a body of known size with what reading ahead found.
func (c BodyClass) JudgeSized(size int64, have int) Upload {
	return Upload{Size: size, MayLeave: c == File && !Paused(have)}
}

// Judge completes the class of a body of unknown size with what reading ahead
// found. HTTP/1.1 would send it in chunks, which some servers refuse, so it may
// leave only if it has shown itself to be bulk.
func (c BodyClass) Judge(have int, whole bool) Upload {
	switch large := have > SmallBody; {
	case c == Stream || whole && !large:
		return Upload{}
	case large || c == File:
		return Upload{Size: -1, MayLeave: c == File && have >= LargeBody}
	}
	return Upload{}
}

// Refusal is what a server has against a body that was moved to HTTP/1.1.
type Refusal uint8

// The refusals.
const (
	NoRefusal Refusal = iota
	NoChunks          // It wants a length.
	NoHTTP1           // It wants another protocol.
)

// Refusal reads the status of the reply to the body on HTTP/1.1. Each of these
// says that nothing was done (RFC 9110, section 15, and RFC 9112, section 6.1).
func (u Upload) Refusal(status int) Refusal {
	switch status {
	case http.StatusLengthRequired, http.StatusNotImplemented:
		if u.Size < 0 {
			return NoChunks
		}
	case http.StatusMisdirectedRequest, http.StatusUpgradeRequired, http.StatusHTTPVersionNotSupported:
		return NoHTTP1
	}
	return NoRefusal
}
