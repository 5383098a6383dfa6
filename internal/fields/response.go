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
func (c *Collector) Take() Section {
	const keptFields = 256 // more than any ordinary head has
	s := c.section
	s.Header = make(http.Header, len(c.list))
	values := make([]string, len(c.list))
	for i, f := range c.list {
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

// StatusLine is for Response.Status.
func StatusLine(code int) string {
	if code == http.StatusOK {
		return "200 OK"
	}
	return strconv.Itoa(code) + " " + http.StatusText(code)
}

// DeclaredLength is -1 unless the values of Content-Length agree on a length.
// Neither protocol frames by it, so a bad one can do no harm.
func DeclaredLength(header http.Header) int64 {
	values := header["Content-Length"]
	if len(values) == 0 || slices.ContainsFunc(values[1:], func(v string) bool { return v != values[0] }) {
		return -1
	}
	n, err := strconv.ParseUint(values[0], 10, 63)
	if err != nil {
		return -1
	}
	return int64(n)
}

// DeclaredTrailers moves the Trailer field out of header, as keys with no values.
func DeclaredTrailers(header http.Header) http.Header {
	lines, ok := header["Trailer"]
	if !ok {
		return nil
	}
	delete(header, "Trailer")
	trailer := make(http.Header)
	for _, line := range lines {
		for key := range strings.SplitSeq(line, ",") {
			if key = trimSpace(key); key != "" {
				trailer[http.CanonicalHeaderKey(key)] = nil
			}
		}
	}
	return trailer
}
