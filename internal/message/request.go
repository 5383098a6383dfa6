package message

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ErrControlInURL is for a target that would break the line that carries it.
const ErrControlInURL = Invalid("net/http: can't write control character in Request.URL")

// DeadlineField tells a server for how many more milliseconds its caller will wait.
const DeadlineField = "X-Envoy-Expected-Rq-Timeout-Ms"

// Validate refuses a request that no protocol could carry. Its errors name a
// bad header's key, and never its value, which may be a secret.
func Validate(req *http.Request) error {
	switch {
	case req.URL == nil:
		return Invalid("http: nil Request.URL")
	case req.Header == nil:
		return Invalid("http: nil Request.Header")
	case req.URL.Scheme != "https" && req.URL.Scheme != "http":
		return Invalidf("unsupported protocol scheme %q", req.URL.Scheme)
	}
	if err := ValidateFields("header", req.Header); err != nil {
		return err
	}
	if err := ValidateFields("trailer", req.Trailer); err != nil {
		return err
	}
	switch u := req.URL; {
	case req.Method != "" && !httpguts.ValidHeaderFieldName(req.Method):
		return Invalidf("net/http: invalid method %q", req.Method)
	case u.Host == "":
		return Invalid("http: no Host in request URL")
	case hasControl(u.RawQuery) || hasControl(u.Opaque): // The path is escaped.
		return ErrControlInURL
	case req.ContentLength != 0 && req.Body == nil:
		return Invalidf("http: Request.ContentLength=%d with nil Body", req.ContentLength)
	}
	for key := range req.Trailer {
		key = http.CanonicalHeaderKey(key)
		if FramingField(key) {
			return Invalidf("invalid Trailer key %q", key)
		}
	}
	return nil
}

// ValidateFields checks every name and value of a "header" or a "trailer". An
// engine calls it for trailers, whose values are set only as the body ends.
func ValidateFields(kind string, fields http.Header) error {
	if len(fields) == 0 {
		return nil
	}
	for key, values := range fields {
		if !httpguts.ValidHeaderFieldName(key) {
			return Invalidf("net/http: invalid %s field name %q", kind, key)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return Invalidf("net/http: invalid %s field value for %q", kind, key)
			}
		}
	}
	return nil
}

func hasControl(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == 0x7f })
}

// FramingField reports whether a canonical key frames a message, and so may not
// be a trailer (RFC 9110, section 6.5.1).
func FramingField(key string) bool {
	return key == "Content-Length" || key == "Transfer-Encoding" || key == "Trailer"
}

// TrailerKeys is the value of the Trailer header that announces trailer.
func TrailerKeys(trailer http.Header) string {
	keys := make([]string, 0, len(trailer))
	for key := range trailer {
		keys = append(keys, http.CanonicalHeaderKey(key))
	}
	slices.Sort(keys)
	return strings.Join(keys, ",")
}

// Method is the request's method, of which the empty one is GET.
func Method(req *http.Request) string {
	if req.Method == "" {
		return http.MethodGet
	}
	return req.Method
}

// Host is the request's authority in ASCII. It may still be invalid.
func Host(req *http.Request) (string, error) {
	host := req.Host
	if host == "" {
		host = req.URL.Host
	}
	host, err := httpguts.PunycodeHostPort(host)
	if err != nil {
		return "", Invalid(err.Error())
	}
	return withoutZone(host), nil
}

// withoutZone drops the zone of an IPv6 literal, which means nothing to the
// server (RFC 6874, section 4).
func withoutZone(host string) string {
	if strings.HasPrefix(host, "[") {
		if end := strings.LastIndexByte(host, ']'); end > 0 {
			if zone := strings.IndexByte(host[:end], '%'); zone > 0 {
				return host[:zone] + host[end:]
			}
		}
	}
	return host
}

// ExpectsContent reports whether servers expect content with a method, so that
// a request without any declares a length of zero (RFC 9110, section 8.6).
func ExpectsContent(method string) bool {
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}

// ExpectsContinue reports whether the request asks for a 100 before its body.
func ExpectsContinue(req *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(req.Header["Expect"], "100-continue")
}

// WantsClose reports whether the caller asked that the conn not be reused.
func WantsClose(req *http.Request) bool {
	return req.Close || httpguts.HeaderValuesContainsToken(req.Header["Connection"], "close")
}

// Upgrades reports whether a request's or a response's header switches protocols.
func Upgrades(h http.Header) bool {
	return First(h, "Upgrade") != "" && httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade")
}

// IsGRPC reports whether a request's header is that of a gRPC call, which needs
// HTTP/2. A gRPC-Web call does not, and so is none.
func IsGRPC(h http.Header) bool {
	rest, ok := strings.CutPrefix(First(h, "Content-Type"), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// First is Header.Get for a key that is already canonical.
func First(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// TrimSpace removes the spaces and tabs at the ends of a field's value.
func TrimSpace(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}
