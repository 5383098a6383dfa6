package h1

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/message"
)

// fieldSet is the set of fields, among those that the engine acts on, that a
// header has. It saves looking each of them up.
type fieldSet uint8

const (
	hasLength fieldSet = 1 << iota
	hasEncoding
	hasConnection
	hasKeepAlive
	hasTrailer
	hasPragma
	// hasLookalike is a framing field with a space before its colon. It means
	// nothing to net/http or to us, but its sender may think otherwise.
	hasLookalike
)

func fieldBit(key string) fieldSet {
	switch key {
	case "Content-Length":
		return hasLength
	case "Transfer-Encoding":
		return hasEncoding
	case "Connection":
		return hasConnection
	case "Keep-Alive":
		return hasKeepAlive
	case "Trailer":
		return hasTrailer
	case "Pragma":
		return hasPragma
	}
	if key[len(key)-1] == ' ' {
		key = message.TrimSpace(key)
		if strings.EqualFold(key, "Content-Length") || strings.EqualFold(key, "Transfer-Encoding") {
			return hasLookalike
		}
	}
	return 0
}

// maxPresize bounds the room made for fields before they have been checked.
const maxPresize = 1000

// parseFields parses lines that end with an empty one. The keys and values are
// pieces of text, and the lists of values pieces of one slice.
func parseFields(text string) (http.Header, fieldSet, error) {
	count := min(strings.Count(text, "\n")-1, maxPresize)
	header, spare := make(http.Header, count), make([]string, count)
	var seen fieldSet
	for {
		var line string
		line, text = cutLine(text)
		if line == "" {
			return header, seen, nil
		}
		if isSpace(line[0]) {
			return nil, 0, malformed("malformed MIME header initial line:", line)
		}
		colon := strings.IndexByte(line, ':')
		if colon < 0 {
			return nil, 0, malformed("malformed MIME header: missing colon:", line)
		}
		key, value := canonicalKey(line[:colon]), message.TrimSpace(line[colon+1:])
		if isSpace(text[0]) {
			value, text = unfold(value, text)
		}
		if key == "" || !httpguts.ValidHeaderFieldValue(value) {
			return nil, 0, malformed("malformed MIME header line:", line)
		}
		seen |= fieldBit(key)
		if values := header[key]; values != nil || len(spare) == 0 {
			header[key] = append(values, value)
		} else {
			spare[0] = value
			header[key], spare = spare[:1:1], spare[1:]
		}
	}
}

// unfold joins the continuation lines at the start of text to value (RFC 9112,
// section 5.2).
func unfold(value, text string) (joined, rest string) {
	b := []byte(value)
	for isSpace(text[0]) {
		var line string
		line, text = cutLine(text)
		b = append(append(b, ' '), message.TrimSpace(line)...)
	}
	return strings.TrimLeft(string(b), " "), text
}

// canonicalKey gives "" for a key that is invalid. Like net/http, it lets one
// with spaces through untouched.
func canonicalKey(key string) string {
	canonical, upper := true, true
	for i := range len(key) {
		switch c := key[i]; {
		case 'a' <= c && c <= 'z':
			canonical, upper = canonical && !upper, false
		case 'A' <= c && c <= 'Z':
			canonical, upper = canonical && upper, false
		case c == ' ' || httpguts.IsTokenRune(rune(c)):
			upper = c == '-'
		default:
			return ""
		}
	}
	if canonical {
		return key
	}
	return http.CanonicalHeaderKey(key) // It allocates nothing for the common keys.
}

// cutLine takes a line that ends with LF or CRLF.
func cutLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(text, "\n")
	return strings.TrimSuffix(line, "\r"), rest
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }
