package inbound

import (
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// parsedHead is the head of an HTTP/1 request.
type parsedHead struct {
	Request
	trailer http.Header // It has the announced names.
	last    bool        // The caller will send no other request.
}

// parse reads a head that ends with its empty line (RFC 9112). All its strings
// are pieces of text. spare, unless nil, is used again for the header.
func (h *parsedHead) parse(text string, spare http.Header) Fault {
	end := strings.IndexByte(text, '\n') + 1
	if fault := h.parseRequestLine(text[:end]); fault != 0 {
		return fault
	}
	header, seen, err := h1wire.ParseFields(text[end:], h1wire.Strict, spare, &h.Spelling)
	if err != nil {
		return BadHead
	}
	h.Header = header
	if fault := h.takeHost(); fault != 0 {
		return fault
	}
	if !h.takeFraming(seen) {
		return BadFraming
	}
	var options []string
	if seen&h1wire.HasConnection != 0 {
		options = header["Connection"]
	}
	h.last = httpguts.HeaderValuesContainsToken(options, "close") || h.Old() && !httpguts.HeaderValuesContainsToken(options, "keep-alive")
	if expect := header["Expect"]; expect != nil && expect[0] != "" {
		if !httpguts.HeaderValuesContainsToken(expect, "100-continue") {
			return BadExpect
		}
		h.Expects = h.Length != 0 && !h.Old()
	}
	return 0
}

// parseRequestLine takes the line with its ending.
func (h *parsedHead) parseRequestLine(line string) Fault {
	line, ended := strings.CutSuffix(line, "\r\n")
	first, last := strings.IndexByte(line, ' '), strings.LastIndexByte(line, ' ')
	if !ended || first == last {
		return BadHead
	}
	method, target, proto := line[:first], line[first+1:last], line[last+1:]
	major, minor, ok := http.ParseHTTPVersion(proto)
	if !ok || !httpguts.ValidHeaderFieldName(method) {
		return BadHead
	}
	h.Method, h.Target = method, target
	if major != 1 {
		return BadVersion
	}
	h.Proto, h.Major, h.Minor = proto, major, minor
	if strings.HasPrefix(target, "/") {
		if !validOriginForm(target) {
			return BadTarget
		}
		return 0
	}
	if method == http.MethodConnect {
		target = "http://" + target
	}
	u, err := url.ParseRequestURI(target)
	if err != nil || strings.Contains(target, " ") {
		return BadTarget
	}
	h.Host = u.Host
	return 0
}

// validOriginForm refuses spaces, control characters, and broken escapes in the path.
func validOriginForm(target string) bool {
	inPath := true
	for i := range len(target) {
		switch c := target[i]; {
		case c <= ' ' || c == 0x7f:
			return false
		case c == '?':
			inPath = false
		case c == '%' && inPath:
			if i+2 >= len(target) || !isHex(target[i+1]) || !isHex(target[i+2]) {
				return false
			}
		}
	}
	return true
}

func isHex(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }

// takeHost moves the Host field out of the header. A target in absolute form
// overrules it (RFC 9112, section 3.2.2).
func (h *parsedHead) takeHost() Fault {
	values := h.Header["Host"]
	if len(values) > 1 || values == nil && !h.Old() && h.Method != http.MethodConnect {
		return BadTarget
	}
	if values != nil {
		if !httpguts.ValidHostHeader(values[0]) {
			return BadTarget
		}
		delete(h.Header, "Host")
		if h.Host == "" {
			h.Host = values[0]
			return 0
		}
	}
	if !httpguts.ValidHostHeader(h.Host) {
		return BadTarget
	}
	return 0
}

// takeFraming finds the body's length, and reports whether there is only one way
// to (RFC 9112, section 6.3).
func (h *parsedHead) takeFraming(seen h1wire.FieldSet) (ok bool) {
	switch seen & (h1wire.HasLength | h1wire.HasEncoding) {
	case 0:
		return true
	case h1wire.HasLength:
		values := h.Header["Content-Length"]
		for _, other := range values[1:] {
			if other != values[0] {
				return false
			}
		}
		h.Header["Content-Length"] = values[:1]
		h.Length, ok = message.ParseDecimal(values[0])
		return ok
	case h1wire.HasEncoding:
		codings := h.Header["Transfer-Encoding"]
		if h.Old() || len(codings) > 1 || !h1wire.IsChunked(codings[0]) {
			return false
		}
		delete(h.Header, "Transfer-Encoding")
		h.Length = -1
		var err error
		h.trailer, err = h1wire.TakeTrailerKeys(h.Header)
		return err == nil
	}
	return false
}
