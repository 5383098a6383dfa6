package proxy

import (
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
)

// normalizeReplyLength leaves a reply with one valid Content-Length or none. It
// fails if the reply's lengths are invalid or differ (RFC 9110, 8.6). HTTP/2
// and HTTP/3 are not framed by them, but the caller's HTTP/1.1 may be.
func normalizeReplyLength(res *http.Response) bool {
	values := res.Header["Content-Length"]
	if values == nil {
		return true
	}
	var length string
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			item = textproto.TrimString(item)
			if _, err := strconv.ParseUint(item, 10, 63); err != nil || length != "" && item != length {
				return false
			}
			length = item
		}
	}
	if res.StatusCode == http.StatusNoContent {
		delete(res.Header, "Content-Length")
	} else if len(values) != 1 || values[0] != length {
		res.Header["Content-Length"] = []string{length}
	}
	return true
}
