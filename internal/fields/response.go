package fields

import (
	"errors"
	"fmt"
	"math"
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

// Limit is the most that a section may count for, given the user's
// MaxResponseHeaderBytes. As in net/http, a limit that is set gets room for the
// overhead of ten fields, which HTTP/1.1 does not count. Twice the result fits
// an int32.
func Limit(configured int64) int64 {
	if configured <= 0 {
		return message.HeadLimit(configured)
	}
	return min(configured, math.MaxInt32/4) + 10*Overhead
}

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

// Trailers are the fields of a section that follows the content.
func (s *Section) Trailers() (http.Header, error) {
	if s.HasStatus {
		return nil, Malformed("pseudo header in trailers")
	}
	return s.Header, nil
}

// A Collector checks the fields of one section after another.
type Collector struct {
	Limit int64

	section   Section
	list      []hpack.HeaderField // These are the section's fields so far, with canonical names.
	canonical Names
}

// Add takes the next field. After an error, only Take may follow.
func (c *Collector) Add(name, value string) error {
	s := &c.section
	s.Size += int64(len(name)+len(value)) + Overhead
	if name == "trailer" { // Each name in it becomes an entry of a map.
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
	const keptFields = 256 // No ordinary head has so many.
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
	c.section, c.list = (Section{}), c.list[:0]
	if cap(c.list) > keptFields {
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

// Response makes the response of which s is the final head, with that status
// and in that major version. The engine adds Body, Request and TLS.
func (s *Section) Response(res *http.Response, code, major int) {
	*res = http.Response{
		Status:        "200 OK",
		StatusCode:    code,
		Proto:         "HTTP/2.0",
		ProtoMajor:    major,
		Header:        s.Header,
		Trailer:       declaredTrailers(s.Header),
		ContentLength: declaredLength(s.Header),
	}
	if code != http.StatusOK {
		res.Status = strconv.Itoa(code) + " " + http.StatusText(code)
	}
	if major == 3 {
		res.Proto = "HTTP/3.0"
	}
}

// BodyLength is how many bytes of content a response may bring, or -1 if it has
// not said. isHead is true if the request was a HEAD.
func BodyLength(res *http.Response, isHead bool) int64 {
	if isHead || message.Bodyless(res.StatusCode) {
		return 0
	}
	return res.ContentLength
}

// StopsUpload reports whether a final status ends the sending of the request's
// body, as it does in net/http. After a success the server may still be reading.
func StopsUpload(code int) bool { return code >= http.StatusMultipleChoices }

// declaredLength is -1 unless the values of Content-Length agree on a length. It
// leaves header with that one value, or with none. Neither protocol frames by
// it, so the body is sound either way.
func declaredLength(header http.Header) int64 {
	values := header["Content-Length"]
	if len(values) == 0 {
		return -1
	}
	n, ok := message.ParseDecimal(values[0])
	if !ok || slices.ContainsFunc(values[1:], func(v string) bool { return v != values[0] }) {
		delete(header, "Content-Length")
		return -1
	}
	if len(values) > 1 {
		header["Content-Length"] = values[:1]
	}
	return n
}

// declaredTrailers moves the Trailer field out of header, as keys with no values.
// It leaves out the keys that Take would.
func declaredTrailers(header http.Header) http.Header {
	lines, ok := header["Trailer"]
	if !ok {
		return nil
	}
	delete(header, "Trailer")
	trailer := make(http.Header)
	for key := range message.AnnouncedTrailers(lines) {
		if !message.FramingField(key) && !connectionField(key) {
			trailer[key] = nil
		}
	}
	return trailer
}
