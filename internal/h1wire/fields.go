package h1wire

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/message"
)

// FieldSet is the set of fields, among those that frame a message or govern its conn, that a
// header has. It saves looking each of them up.
type FieldSet uint8

// The members of a FieldSet.
const (
	HasLength FieldSet = 1 << iota
	HasEncoding
	HasConnection
	HasKeepAlive
	HasTrailer
	HasPragma
	// HasLookalike is a framing field with a space before its colon. It means
	// nothing to net/http or to us, but its sender may think otherwise.
	HasLookalike
)

func fieldBit(key string) FieldSet {
	switch key {
	case "Content-Length":
		return HasLength
	case "Transfer-Encoding":
		return HasEncoding
	case "Connection":
		return HasConnection
	case "Keep-Alive":
		return HasKeepAlive
	case "Trailer":
		return HasTrailer
	case "Pragma":
		return HasPragma
	}
	if key[len(key)-1] == ' ' {
		key = message.TrimSpace(key)
		if strings.EqualFold(key, "Content-Length") || strings.EqualFold(key, "Transfer-Encoding") {
			return HasLookalike
		}
	}
	return 0
}

// maxPresize bounds the room made for fields before they have been checked.
const maxPresize = 1000

// maxReused keeps one large head from making every later one slow to empty.
const maxReused = 64

// Rules say how much is forgiven in a message.
type Rules uint8

const (
	// Lenient takes from a server all that net/http's client does.
	Lenient Rules = iota
	// Strict refuses whatever two parsers could read differently: a line that
	// ends with a bare LF, a folded line, and a space in a field's name.
	Strict
)

const (
	errBareLFInHead Violation = "a line ends with LF and no CR"
	errFolded       Violation = "a field is folded over two lines"
	errSpaceInName  Violation = "a field's name has a space"
)

// ParseFields parses lines that end with an empty one. The keys and values are
// pieces of text, and the lists of values pieces of one slice. A header that is
// not nil is emptied and used again. spelling may be nil.
func ParseFields(text string, rules Rules, header http.Header, spelling *Spelling) (http.Header, FieldSet, error) {
	count := min(strings.Count(text, "\n")-1, maxPresize)
	if header == nil || len(header) > maxReused {
		header = make(http.Header, count)
	} else {
		clear(header)
	}
	spare := make([]string, count)
	var seen FieldSet
	var keys keyFilter
	for {
		line, rest := CutLine(text)
		if rules == Strict && len(line)+len("\r\n")+len(rest) != len(text) {
			return nil, 0, errBareLFInHead
		}
		text = rest
		if line == "" {
			return header, seen, nil
		}
		if isSpace(line[0]) {
			return nil, 0, Malformed("malformed MIME header initial line:", line)
		}
		colon := strings.IndexByte(line, ':')
		if colon < 0 {
			return nil, 0, Malformed("malformed MIME header: missing colon:", line)
		}
		name, value := line[:colon], message.TrimSpace(line[colon+1:])
		key, spaced := canonicalKey(name)
		switch folded := isSpace(text[0]); {
		case rules == Strict && folded:
			return nil, 0, errFolded
		case rules == Strict && spaced:
			return nil, 0, errSpaceInName
		case folded:
			value, text = unfold(value, text)
			if spelling != nil { // It is to be passed on, and HTTP/2 allows no space at its end.
				value = message.TrimSpace(value)
			}
		}
		if key == "" || !httpguts.ValidHeaderFieldValue(value) {
			return nil, 0, Malformed("malformed MIME header line:", line)
		}
		seen |= fieldBit(key)
		var before, values []string
		if keys.add(key) {
			before = header[key]
		}
		if before != nil || len(spare) == 0 {
			values = append(before, value)
		} else {
			spare[0] = value
			values, spare = spare[:1:1], spare[1:]
		}
		header[key] = values
		switch {
		case spelling == nil:
		case before != nil:
			spelling.moved(&before[0], &values[0])
		case key != name:
			spelling.add(name, &values[0], count)
		}
	}
}

// A keyFilter spares most fields a look for an earlier one of their name.
type keyFilter uint64

// add reports whether the key may have been added before.
func (f *keyFilter) add(key string) (again bool) {
	bit := keyFilter(1) << ((uint(len(key))*7 + uint(key[len(key)-1])) % 64)
	again = *f&bit != 0
	*f |= bit
	return again
}

// unfold joins the continuation lines at the start of text to value (RFC 9112,
// section 5.2).
func unfold(value, text string) (joined, rest string) {
	b := []byte(value)
	for isSpace(text[0]) {
		var line string
		line, text = CutLine(text)
		b = append(append(b, ' '), message.TrimSpace(line)...)
	}
	return strings.TrimLeft(string(b), " "), text
}

// canonicalKey gives "" for a key that is invalid. Like net/http, it lets one
// with spaces through untouched.
func canonicalKey(name string) (key string, spaced bool) {
	canonical, upper := true, true
	for i := range len(name) {
		switch c := name[i]; {
		case 'a' <= c && c <= 'z':
			canonical, upper = canonical && !upper, false
		case 'A' <= c && c <= 'Z':
			canonical, upper = canonical && upper, false
		case c == ' ':
			spaced = true
		case httpguts.IsTokenRune(rune(c)):
			upper = c == '-'
		default:
			return "", false
		}
	}
	if canonical || spaced {
		return name, spaced
	}
	return http.CanonicalHeaderKey(name), false // It allocates nothing for the common keys.
}

// CutLine takes a line that ends with LF or CRLF.
func CutLine(text string) (line, rest string) {
	line = text
	if i := strings.IndexByte(text, '\n'); i >= 0 {
		line, rest = text[:i], text[i+1:]
	}
	return strings.TrimSuffix(line, "\r"), rest
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }
