package inbound

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// A replyWriter writes one HTTP/1 reply at a time. It has a buffer only while
// something waits for Flush.
type replyWriter struct {
	conn io.Writer
	buf  *h1wire.Buffer
	out  []byte // It waits to be sent, and is in buf unless it has outgrown that.

	framing framing
	left    int64 // So much of a sized body is still to come.
}

// framing is how the end of a reply's body is shown.
type framing uint8

const (
	bodyless framing = iota
	sized
	chunked
	untilClose
)

// copyLimit is the most that is copied so as to share a write with the head or a chunk's size.
const copyLimit = 64 << 10

var errWrongLength = errors.New("the reply's body is not of its declared length")

// chooseFraming must come before head.
func (w *replyWriter) chooseFraming(to *Request, r *Reply) {
	switch {
	case to.Method == http.MethodHead || message.Bodyless(r.Status):
		w.framing = bodyless
	case r.Length >= 0 && (r.Trailers == nil || to.Old()):
		w.framing, w.left = sized, r.Length
	case to.Old():
		w.framing = untilClose
	default:
		w.framing = chunked
	}
}

// head writes a final head. connection is that field's value, or empty.
func (w *replyWriter) head(to *Request, r *Reply, connection string) {
	w.reserve(0)
	b := appendStatusLine(w.out, r.Status, r.Reason, to.Old())
	b = appendHeader(b, r.Header, r.Spelling)
	if r.Header["Date"] == nil {
		b = append(time.Now().UTC().AppendFormat(append(b, "Date: "...), http.TimeFormat), "\r\n"...)
	}
	switch w.framing {
	case sized:
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), w.left, 10), "\r\n"...)
	case chunked:
		b = append(b, "Transfer-Encoding: chunked\r\n"...)
		if r.Trailers != nil {
			b = h1wire.AppendField(b, "Trailer", strings.Join(r.Trailers, ", "))
		}
	case bodyless:
		// Only the answer to a HEAD tells of the body that it leaves out.
		if length := message.First(r.Header, "Content-Length"); length != "" && !message.Bodyless(r.Status) {
			b = h1wire.AppendField(b, "Content-Length", length)
		}
	}
	if connection != "" {
		b = h1wire.AppendField(b, "Connection", connection)
	}
	w.out = append(b, "\r\n"...)
}

// informational sends a head that has no body: a 1xx, or the start of a tunnel.
func (w *replyWriter) informational(status int, header http.Header, spelling *h1wire.Spelling) error {
	w.reserve(0)
	w.out = append(appendHeader(appendStatusLine(w.out, status, "", false), header, spelling), "\r\n"...)
	return w.Flush()
}

func appendStatusLine(b []byte, status int, reason string, old bool) []byte {
	if reason == "" || !httpguts.ValidHeaderFieldValue(reason) {
		reason = http.StatusText(status)
	}
	version := "HTTP/1.1 "
	if old {
		version = "HTTP/1.0 "
	}
	b = append(strconv.AppendInt(append(b, version...), int64(status), 10), ' ')
	return append(append(b, reason...), "\r\n"...)
}

// appendHeader leaves out the framing, which is the writer's own, and the names
// with spaces that the transport lets through.
func appendHeader(b []byte, header http.Header, spelling *h1wire.Spelling) []byte {
	if spelling == nil {
		spelling = new(h1wire.Spelling)
	}
	return h1wire.AppendFields(b, header, unwritten, spelling)
}

func unwritten(key string) bool { return message.FramingField(key) || strings.IndexByte(key, ' ') >= 0 }

// reserve makes room for n more bytes.
func (w *replyWriter) reserve(n int) {
	if old := w.buf; old == nil || len(w.out)+n > cap(w.out) {
		w.buf = h1wire.NewBuffer(len(w.out) + n)
		w.out = append(w.buf.Bytes[:0], w.out...)
		if old != nil {
			old.Free()
		}
	}
}

// Write implements Answer.
func (w *replyWriter) Write(p []byte) error {
	switch {
	case w.framing == bodyless || len(p) == 0:
		return nil
	case w.framing == chunked:
		return w.writeChunk(p)
	case w.framing == sized && int64(len(p)) > w.left:
		return errWrongLength
	}
	w.left -= int64(len(p))
	return w.writeData(p)
}

func (w *replyWriter) writeChunk(p []byte) error {
	w.reserve(h1wire.ChunkPrefix)
	w.out = append(strconv.AppendInt(w.out, int64(len(p)), 16), "\r\n"...)
	if err := w.writeData(p); err != nil {
		return err
	}
	w.reserve(h1wire.ChunkSuffix)
	w.out = append(w.out, "\r\n"...)
	return nil
}

// writeData adds p to what waits, or sends both.
func (w *replyWriter) writeData(p []byte) error {
	if len(w.out) > 0 && len(p) <= copyLimit {
		w.reserve(len(p))
		w.out = append(w.out, p...)
		return nil
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := w.conn.Write(p)
	return err
}

// Flush implements Answer.
func (w *replyWriter) Flush() (err error) {
	if len(w.out) > 0 {
		_, err = w.conn.Write(w.out)
	}
	w.discard()
	return err
}

func (w *replyWriter) discard() {
	if w.buf != nil {
		w.buf.Free()
	}
	w.buf, w.out = nil, nil
}

// end ends the body, and sends all that waits.
func (w *replyWriter) end(trailer http.Header) error {
	switch {
	case w.framing == sized && w.left > 0:
		return errWrongLength
	case w.framing == chunked:
		w.reserve(0)
		w.out = append(appendHeader(append(w.out, "0\r\n"...), trailer, nil), "\r\n"...)
	}
	return w.Flush()
}
