package message

import (
	"errors"
	"io"
	"iter"
	"maps"
	"math"
	"net/http"
	"strings"
)

// Callers match on these phrases, which are net/http's.
var (
	ErrBodyClosed      = errors.New("http: read on closed response body")
	ErrResponseTooLong = errors.New("net/http: server replied with more than declared Content-Length; truncated")
)

// HeadLimit is the most bytes that a response's head may have, given the user's
// MaxResponseHeaderBytes. The default is net/http's.
func HeadLimit(configured int64) int64 {
	if configured > 0 {
		return configured
	}
	return 10 << 20
}

// Bodyless reports whether a response with this status has no content, whatever
// length it declares (RFC 9110, section 6.4.1).
func Bodyless(status int) bool {
	return status/100 == 1 || status == http.StatusNoContent || status == http.StatusNotModified
}

// ParseDecimal parses a length or a code, which may have digits alone.
func ParseDecimal(s string) (n int64, ok bool) {
	for i := range len(s) {
		digit := int64(s[i] - '0')
		if digit > 9 || n > (math.MaxInt64-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, s != ""
}

// AnnouncedTrailers yields the canonical keys in the values of a Trailer field.
func AnnouncedTrailers(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, list := range values {
			for name := range strings.SplitSeq(list, ",") {
				key := http.CanonicalHeaderKey(TrimSpace(name))
				if key != "" && !yield(key) {
					return
				}
			}
		}
	}
}

// AddTrailer gives resp the trailers that ended its body, and may keep the map.
// A map that the caller has already seen stays in place.
func AddTrailer(resp *http.Response, trailer http.Header) {
	switch {
	case len(trailer) == 0:
	case resp.Trailer == nil:
		resp.Trailer = trailer
	default:
		maps.Copy(resp.Trailer, trailer)
	}
}

// Truncated is the error for a read that failed with more to come.
func Truncated(err error) error {
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}
