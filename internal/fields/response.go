package fields

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/message"
)

// ErrTooLarge is for a section that passes Collector.Limit.
var ErrTooLarge = errors.New("response header list larger than advertised limit")

// Malformed says how a response breaks the rules for messages.
type Malformed string

func (m Malformed) Error() string { return "malformed response from server: " + string(m) }

// A Section is a response's decoded head, or its trailers.
type Section struct {
	Status    string
	HasStatus bool
	Header    http.Header
	Size      int64
}

// Code is the status of a head.
func (s *Section) Code() (int, error) {
	code, err := strconv.Atoi(s.Status)
	switch {
	case !s.HasStatus:
		return 0, Malformed("missing status pseudo header")
	case err != nil || len(s.Status) != 3 || code < 100:
		return 0, Malformed("status pseudo header is not a three-digit code")
	case code == http.StatusSwitchingProtocols:
		return 0, Malformed("status 101, which only HTTP/1.1 has")
	}
	return code, nil
}

// A Collector checks the fields of one section after another.
type Collector struct {
	Limit int64

	section   Section
	list      []hpack.HeaderField // of section, with canonical names
	canonical Names
}

// Add takes the next field. After an error, only Take may follow.
func (c *Collector) Add(name, value string) error {
	s := &c.section
	s.Size += int64(len(name)+len(value)) + Overhead
	if name == "trailer" { // each name in it becomes an entry of a map
		s.Size += Overhead * int64(strings.Count(value, ","))
	}
	switch {
	case s.Size > c.Limit:
		return ErrTooLarge
	case !httpguts.ValidHeaderFieldValue(value):
		return Malformed(fmt.Sprintf("invalid header field value for %.64q", name))
	case !strings.HasPrefix(name, ":"):
	case name != ":status" || s.HasStatus || len(c.list) > 0:
		return Malformed(fmt.Sprintf("unexpected pseudo header %.64q", name))
	default:
		s.Status, s.HasStatus = value, true
		return nil
	}
	key, known := c.canonical[name]
	if !known {
		if !httpguts.ValidHeaderFieldName(name) || strings.ToLower(name) != name {
			return Malformed(fmt.Sprintf("invalid header field name %.64q", name))
		}
		key = http.CanonicalHeaderKey(name)
		c.canonical.Remember(name, key)
	}
	c.list = append(c.list, hpack.HeaderField{Name: key, Value: value})
	return nil
}

// Take ends the section. All its single values share one backing array.
//
// It leaves out the fields that have no place in the section, since a caller may
// copy them to HTTP/1.1, where they would be obeyed: those of a connection, and
// anywhere but in the final head those that frame a message.
func (c *Collector) Take() Section {
	const keptFields = 256 // more than any ordinary head has
	s := c.section
	s.Header = make(http.Header, len(c.list))
	values := make([]string, len(c.list))
	final := s.HasStatus && !strings.HasPrefix(s.Status, "1")
	for i, f := range c.list {
		if connectionField(f.Name) || !final && message.FramingField(f.Name) {
			continue
		}
		if earlier, repeated := s.Header[f.Name]; repeated {
			s.Header[f.Name] = append(earlier, f.Value)
		} else {
			values[i] = f.Value
			s.Header[f.Name] = values[i : i+1 : i+1]
		}
	}
	clear(c.list)
	if c.section, c.list = (Section{}), c.list[:0]; cap(c.list) > keptFields {
		c.list = nil
	}
	return s
}

// connectionField reports whether a canonical key is one that only HTTP/1.1 has
// (RFC 9113, section 8.2.2, and RFC 9114, section 4.2).
func connectionField(key string) bool {
	switch key {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

// StatusLine is for Response.Status.
func StatusLine(code int) string {
	if code == http.StatusOK {
		return "200 OK"
	}
	return strconv.Itoa(code) + " " + http.StatusText(code)
}

// DeclaredLength is -1 unless the values of Content-Length agree on a length. It
// leaves header with that one value, or with none. Neither protocol frames by
// it, so the body is sound either way.
func DeclaredLength(header http.Header) int64 {
	values := header["Content-Length"]
	if len(values) == 0 {
		return -1
	}
	n, err := strconv.ParseUint(values[0], 10, 63)
	if err != nil || slices.ContainsFunc(values[1:], func(v string) bool { return v != values[0] }) {
		delete(header, "Content-Length")
		return -1
	}
	if len(values) > 1 {
		header["Content-Length"] = values[:1]
	}
	return int64(n)
}

// DeclaredTrailers moves the Trailer field out of header, as keys with no values.
// It leaves out the keys that Take would.
func DeclaredTrailers(header http.Header) http.Header {
	lines, ok := header["Trailer"]
	if !ok {
		return nil
	}
	delete(header, "Trailer")
	trailer := make(http.Header)
	for _, line := range lines {
		for key := range strings.SplitSeq(line, ",") {
			if key = http.CanonicalHeaderKey(trimSpace(key)); key != "" && !message.FramingField(key) && !connectionField(key) {
				trailer[key] = nil
			}
		}
	}
	return trailer
}
