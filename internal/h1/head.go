package h1

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// decoder reads one reply: its interim heads, its final head and its body. Any
// method that fails for an interruption can be called again, and one that fails
// for anything else fails again.
type decoder struct {
	h1wire.Decoder

	verbatim *exchange.Verbatim // It is nil unless the proxy is to pass the reply on.

	bodyless   bool // The request was a HEAD.
	maybeStray bool // The conn is not fresh, and nothing of the reply is known yet.
	status     bool // The status line of the head under way has been checked.
	ambiguous  bool // The framing is one that two parsers could read differently.

	headLimit int64
	headBytes int64 // They are counted against headLimit.
}

// errStray is for bytes on a used conn that do not begin as a reply does. They
// are most likely the end of an earlier reply that was longer than it said.
type errStray struct{ error }

// begin waits for the first bytes of the reply.
func (d *decoder) begin() error {
	const prefix = "HTTP/"
	for {
		b := d.In.Unread()
		n := min(len(b), len(prefix))
		switch {
		case d.maybeStray && string(b[:n]) != prefix[:n]:
			line, _ := h1wire.CutLine(string(b))
			return errStray{h1wire.Malformed("malformed HTTP response", line)}
		case n == len(prefix) || n > 0 && !d.maybeStray:
			d.maybeStray = false
			return nil
		}
		if err := d.In.Fill(); err != nil {
			return err
		}
	}
}

// head reads the next head into resp. If it is final, the body comes next.
func (d *decoder) head(resp *http.Response) (h1wire.FieldSet, error) {
	n, err := d.bufferHead(resp)
	if err != nil {
		return 0, err
	}
	line, fields := h1wire.CutLine(string(d.In.Unread()[:n]))
	*resp = http.Response{}
	if err := parseStatus(line, resp); err != nil {
		return 0, err
	}
	var seen h1wire.FieldSet
	var spare http.Header
	var spelling *h1wire.Spelling
	if d.verbatim != nil {
		d.verbatim.Reply = h1wire.Spelling{}
		spare, spelling = d.verbatim.Spare, &d.verbatim.Reply
	}
	resp.Header, seen, err = h1wire.ParseFields(fields, h1wire.Lenient, spare, spelling)
	if err != nil {
		return 0, err
	}
	if err := d.frame(resp, seen); err != nil {
		return 0, err
	}
	d.In.Skip(n)
	if d.verbatim != nil {
		d.verbatim.BodyBegun = d.In.Buffered() > 0
	}
	d.headBytes += int64(n)
	d.Scanned, d.status = 0, false
	return seen, nil
}

// bufferHead returns the length of the next head, once all of it is buffered.
func (d *decoder) bufferHead(scratch *http.Response) (int, error) {
	for {
		b, from := d.In.Unread(), d.Scanned
		n := d.FindEmptyLine()
		room := d.headLimit - d.headBytes
		switch {
		case n > 0 && int64(n) <= room:
			return n, nil
		case int64(len(b)) >= room:
			return 0, h1wire.Violation(fmt.Sprintf("net/http: server response headers exceeded %d bytes; aborted", d.headLimit))
		case !d.status && (bytes.IndexByte(b[from:], '\n') >= 0 || d.In.Err == io.EOF && len(b) > 0):
			// A server of another protocol may greet us and then wait.
			line, _ := h1wire.CutLine(string(b))
			if err := parseStatus(line, scratch); err != nil {
				d.Scanned = from
				return 0, err
			}
			d.status = true
		}
		ended := d.In.Err != nil
		if err := d.In.Fill(); err != nil && (ended || err != io.EOF) {
			return 0, message.Truncated(err)
		}
	}
}

func parseStatus(line string, resp *http.Response) error {
	proto, status, ok := strings.Cut(line, " ")
	if !ok {
		return h1wire.Malformed("malformed HTTP response", line)
	}
	status = strings.TrimLeft(status, " ")
	code, _, _ := strings.Cut(status, " ")
	number, ok := message.ParseDecimal(code)
	if !ok || len(code) != 3 {
		return h1wire.Malformed("malformed HTTP status code", code)
	}
	resp.ProtoMajor, resp.ProtoMinor, ok = http.ParseHTTPVersion(proto)
	if !ok {
		return h1wire.Malformed("malformed HTTP version", proto)
	}
	resp.Proto, resp.Status, resp.StatusCode = proto, status, int(number)
	return nil
}

// interim reports whether another head follows one with this status.
func interim(status int) bool {
	return status/100 == 1 && status != http.StatusSwitchingProtocols
}
