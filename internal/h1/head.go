package h1

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"evenkeel.example/evenkeel/internal/message"
)

// decoder reads one reply: its interim heads, its final head and its body. Any
// method that fails for an interruption can be called again, and one that fails
// for anything else fails again.
type decoder struct {
	in input

	bodyless   bool // The request was a HEAD.
	maybeStray bool // The conn is not fresh, and nothing of the reply is known yet.
	status     bool // The status line of the head under way has been checked.
	stage      stage
	ambiguous  bool // The framing is one that two parsers could read differently.

	headLimit int64
	headBytes int64 // They are counted against headLimit.
	scanned   int   // So many unread bytes are known to hold no empty line.

	left     int64       // So much remains of the body, or of its current chunk.
	overhead int64       // It counts chunk framing beyond what the data justifies.
	trailer  http.Header // It is set once the body has ended.
}

// stage is what the decoder expects next.
type stage uint8

const (
	atHead stage = iota
	inSized
	inUnframed
	atChunkSize
	inChunk
	atChunkEnd
	atTrailer
	atEnd
)

// errStray is for bytes on a used conn that do not begin as a reply does. They
// are most likely the end of an earlier reply that was longer than it said.
type errStray struct{ error }

// begin waits for the first bytes of the reply.
func (d *decoder) begin() error {
	const prefix = "HTTP/"
	for {
		b := d.in.unread()
		n := min(len(b), len(prefix))
		switch {
		case d.maybeStray && string(b[:n]) != prefix[:n]:
			line, _ := cutLine(string(b))
			return errStray{malformed("malformed HTTP response", line)}
		case n == len(prefix) || n > 0 && !d.maybeStray:
			d.maybeStray = false
			return nil
		}
		if err := d.in.fill(); err != nil {
			return err
		}
	}
}

// head reads the next head into resp. If it is final, the body comes next.
func (d *decoder) head(resp *http.Response) (fieldSet, error) {
	n, err := d.bufferHead(resp)
	if err != nil {
		return 0, err
	}
	line, fields := cutLine(string(d.in.unread()[:n]))
	*resp = http.Response{}
	if err := parseStatus(line, resp); err != nil {
		return 0, err
	}
	var seen fieldSet
	resp.Header, seen, err = parseFields(fields)
	if err != nil {
		return 0, err
	}
	if err := d.frame(resp, seen); err != nil {
		return 0, err
	}
	d.in.skip(n)
	d.headBytes += int64(n)
	d.scanned, d.status = 0, false
	return seen, nil
}

// bufferHead returns the length of the next head, once all of it is buffered.
func (d *decoder) bufferHead(scratch *http.Response) (int, error) {
	for {
		b, from := d.in.unread(), d.scanned
		n := d.findEmptyLine()
		room := d.headLimit - d.headBytes
		switch {
		case n > 0 && int64(n) <= room:
			return n, nil
		case int64(len(b)) >= room:
			return 0, violation(fmt.Sprintf("net/http: server response headers exceeded %d bytes; aborted", d.headLimit))
		case !d.status && (bytes.IndexByte(b[from:], '\n') >= 0 || d.in.err == io.EOF && len(b) > 0):
			// A server of another protocol may greet us and then wait.
			line, _ := cutLine(string(b))
			if err := parseStatus(line, scratch); err != nil {
				d.scanned = from
				return 0, err
			}
			d.status = true
		}
		ended := d.in.err != nil
		if err := d.in.fill(); err != nil && (ended || err != io.EOF) {
			return 0, message.Truncated(err)
		}
	}
}

// findEmptyLine returns the length of the unread bytes up to the end of the
// first empty line that follows another line, or 0.
func (d *decoder) findEmptyLine() int {
	b := d.in.unread()
	for {
		i := bytes.IndexByte(b[d.scanned:], '\n')
		if i < 0 {
			d.scanned = len(b)
			return 0
		}
		i += d.scanned
		if i >= 1 && b[i-1] == '\n' || i >= 2 && b[i-1] == '\r' && b[i-2] == '\n' {
			return i + 1
		}
		d.scanned = i + 1
	}
}

func parseStatus(line string, resp *http.Response) error {
	proto, status, ok := strings.Cut(line, " ")
	if !ok {
		return malformed("malformed HTTP response", line)
	}
	status = strings.TrimLeft(status, " ")
	code, _, _ := strings.Cut(status, " ")
	number, ok := message.ParseDecimal(code)
	if !ok || len(code) != 3 {
		return malformed("malformed HTTP status code", code)
	}
	resp.ProtoMajor, resp.ProtoMinor, ok = http.ParseHTTPVersion(proto)
	if !ok {
		return malformed("malformed HTTP version", proto)
	}
	resp.Proto, resp.Status, resp.StatusCode = proto, status, int(number)
	return nil
}

// interim reports whether another head follows one with this status.
func interim(status int) bool {
	return status/100 == 1 && status != http.StatusSwitchingProtocols
}
