package h1

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// frame works out where the body of a parsed head ends (RFC 9112, section 6.3),
// and moves the fields that say so to where net/http puts them.
func (d *decoder) frame(resp *http.Response, seen h1wire.FieldSet) (err error) {
	h := resp.Header
	if seen&h1wire.HasPragma != 0 && d.verbatim == nil && h["Pragma"][0] == "no-cache" && h["Cache-Control"] == nil {
		h["Cache-Control"] = []string{"no-cache"}
	}
	resp.Close = d.closes(resp, seen)

	chunked, length := false, int64(-1)
	if seen&h1wire.HasEncoding != 0 {
		chunked, err = takeEncoding(resp)
		if err != nil {
			return err
		}
	}
	if seen&h1wire.HasLength != 0 {
		length, err = declaredLength(h)
		if err != nil {
			return err
		}
	}
	if chunked && seen&h1wire.HasTrailer != 0 {
		resp.Trailer, err = h1wire.TakeTrailerKeys(h)
		if err != nil {
			return err
		}
	}
	d.ambiguous = seen&h1wire.HasLookalike != 0 || seen&h1wire.HasEncoding != 0 && (!chunked || length >= 0)

	code := resp.StatusCode
	switch {
	case d.bodyless:
		resp.ContentLength, d.Stage = length, h1wire.AtEnd
	case message.Bodyless(code):
		d.Stage = h1wire.AtEnd
	case chunked:
		delete(h, "Content-Length")
		resp.ContentLength, d.Stage = -1, h1wire.AtChunkSize
	case length < 0:
		resp.ContentLength, resp.Close, d.Stage = -1, true, h1wire.InUnframed
	case length == 0:
		d.Stage = h1wire.AtEnd
	default:
		resp.ContentLength, d.Left, d.Stage = length, length, h1wire.InSized
	}
	if interim(code) {
		d.Stage = h1wire.AtHead
	}
	return nil
}

// closes reports whether the server will close the connection after this reply.
func (d *decoder) closes(resp *http.Response, seen h1wire.FieldSet) bool {
	var options []string
	if seen&h1wire.HasConnection != 0 {
		options = resp.Header["Connection"]
	}
	said := httpguts.HeaderValuesContainsToken(options, "close")
	switch {
	case resp.ProtoMajor < 1:
		return true
	case !resp.ProtoAtLeast(1, 1):
		return said || !httpguts.HeaderValuesContainsToken(options, "keep-alive")
	case said && d.verbatim == nil:
		delete(resp.Header, "Connection")
	}
	return said
}

func takeEncoding(resp *http.Response) (chunked bool, err error) {
	values := resp.Header["Transfer-Encoding"]
	delete(resp.Header, "Transfer-Encoding")
	switch {
	case !resp.ProtoAtLeast(1, 1):
		return false, nil
	case len(values) > 1:
		return false, h1wire.Violation(fmt.Sprintf("too many transfer encodings: %.64q", values[:2]))
	case !h1wire.IsChunked(values[0]):
		return false, h1wire.Malformed("unsupported transfer encoding:", values[0])
	}
	resp.TransferEncoding = []string{"chunked"}
	return true, nil
}

func declaredLength(h http.Header) (int64, error) {
	values := h["Content-Length"]
	first := message.TrimSpace(values[0])
	if len(values) > 1 {
		for _, other := range values[1:] {
			if message.TrimSpace(other) != first {
				return 0, h1wire.Violation(fmt.Sprintf("http: message cannot contain multiple Content-Length headers; got %.64q", []string{first, other}))
			}
		}
		h["Content-Length"] = []string{first}
	}
	length, ok := message.ParseDecimal(first)
	switch {
	case first == "":
		return 0, h1wire.Malformed("invalid empty Content-Length", first)
	case !ok:
		return 0, h1wire.Malformed("bad Content-Length", first)
	}
	return length, nil
}

// longestHint keeps a server's figure from overflowing a time.Duration.
const longestHint = 365 * 24 * time.Hour

// keepAliveHint is the least timeout in the values of a Keep-Alive field, such
// as "timeout=5, max=100", or exchange.NoHint.
func keepAliveHint(values []string) time.Duration {
	hint := exchange.NoHint
	for _, list := range values {
		for list != "" {
			var param string
			param, list, _ = strings.Cut(list, ",")
			name, value, _ := strings.Cut(param, "=")
			seconds, ok := message.ParseDecimal(strings.Trim(value, " \t\""))
			if !ok || !strings.EqualFold(message.TrimSpace(name), "timeout") {
				continue
			}
			timeout := time.Duration(min(seconds, int64(longestHint/time.Second))) * time.Second
			if hint == exchange.NoHint || timeout < hint {
				hint = timeout
			}
		}
	}
	return hint
}
