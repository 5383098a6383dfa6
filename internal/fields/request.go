// Package fields holds what HTTP/2 and HTTP/3 have in common: a message's head
// and trailers as lists of lower-case fields (RFC 9113, section 8, and RFC 9114,
// section 4).
package fields

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	// Overhead is what each field counts for, beyond its name and value.
	Overhead = 32
	// InlineLimit is the largest body that is copied and sent with its head. It
	// is about what a server takes before it grants any credit.
	InlineLimit = 64 << 10
)

var deadlineField = strings.ToLower(message.DeadlineField)

// A Head is the fields of a request's head. It may be used again after Reset.
type Head struct {
	// Prefix begins the text of its errors, and Agent is the default User-Agent.
	Prefix, Agent string
	List          []hpack.HeaderField
	lower         Names
}

// Reset lets go of the request's strings.
func (h *Head) Reset() {
	clear(h.List)
	h.List = h.List[:0]
}

func (h *Head) add(name, value string) {
	h.List = append(h.List, hpack.HeaderField{Name: name, Value: value})
}

// Write lists the fields of an attempt.
func (h *Head) Write(a *exchange.Attempt) error {
	req := a.Request
	if err := h.checkConnectionFields(req.Header); err != nil {
		return err
	}
	if err := h.writeTarget(a); err != nil {
		return err
	}
	if len(req.Trailer) > 0 {
		h.add("trailer", message.TrailerKeys(req.Trailer))
	}
	agentChosen := a.Verbatim != nil
	for key, values := range req.Header {
		switch name := h.lowered(key); name {
		case "host", "content-length", "connection", "proxy-connection", "transfer-encoding", "upgrade", "keep-alive":
		case "te": // Only one value is allowed.
			if httpguts.HeaderValuesContainsToken(values, "trailers") {
				h.add(name, "trailers")
			}
		case "user-agent":
			agentChosen = true
			if len(values) > 0 && values[0] != "" {
				h.add(name, message.TrimSpace(values[0]))
			}
		case "cookie":
			h.writeCookies(values)
		default:
			if a.MillisLeft > 0 && name == deadlineField {
				continue
			}
			for _, value := range values {
				h.add(name, message.TrimSpace(value))
			}
		}
	}
	switch {
	case a.Body != nil && a.Body.Length() > 0:
		h.add("content-length", strconv.FormatInt(a.Body.Length(), 10))
	case a.Body == nil && (message.ExpectsContent(req.Method) || a.KeepsZeroLength()):
		h.add("content-length", "0")
	}
	if a.Gzip {
		h.add("accept-encoding", "gzip")
	}
	if a.MillisLeft > 0 {
		h.add(deadlineField, strconv.FormatInt(a.MillisLeft, 10))
	}
	if a.ProxyAuthorization != "" {
		h.add("proxy-authorization", a.ProxyAuthorization)
	}
	if !agentChosen {
		h.add("user-agent", h.Agent)
	}
	return nil
}

func (h *Head) writeTarget(a *exchange.Attempt) error {
	req := a.Request
	host, err := message.Host(req)
	if err != nil {
		return err
	}
	if !httpguts.ValidHostHeader(host) {
		return message.Invalidf("%s: invalid Host header", h.Prefix)
	}
	h.add(":authority", host)
	h.add(":method", message.Method(req))
	if req.Method == http.MethodConnect {
		return nil
	}
	target := a.Target()
	path := target
	if !validPath(path) { // URL.Opaque may hold the absolute form.
		path = strings.TrimPrefix(path, req.URL.Scheme+"://"+host)
	}
	if !validPath(path) {
		return message.Invalidf("%s: invalid request :path %q", h.Prefix, target)
	}
	h.add(":path", path)
	h.add(":scheme", req.URL.Scheme)
	return nil
}

func validPath(path string) bool { return strings.HasPrefix(path, "/") || path == "*" }

// writeCookies gives each cookie a field, which compresses better.
func (h *Head) writeCookies(lines []string) {
	for _, line := range lines {
		for cookie := range strings.SplitSeq(line, ";") {
			cookie = message.TrimSpace(cookie)
			if cookie != "" {
				h.add("cookie", cookie)
			}
		}
	}
}

func (h *Head) lowered(key string) string {
	name, ok := h.lower[key]
	if !ok {
		name = strings.ToLower(key)
		h.lower.Remember(key, name)
	}
	return name
}

// checkConnectionFields refuses the fields of HTTP/1.1 that could not be
// dropped without changing what the request means.
func (h *Head) checkConnectionFields(header http.Header) error {
	check := func(key string, harmless ...string) error {
		values := header[key]
		if len(values) == 0 || len(values) == 1 && (values[0] == "" || slices.Contains(harmless, strings.ToLower(values[0]))) {
			return nil
		}
		return message.Invalidf("%s: invalid %s request header: %q", h.Prefix, key, values)
	}
	if err := check("Upgrade"); err != nil {
		return err
	}
	if err := check("Transfer-Encoding", "chunked"); err != nil {
		return err
	}
	return check("Connection", "close", "keep-alive")
}

// Trailers copies a request's trailers, once its body has ended.
func Trailers(trailer http.Header) ([]hpack.HeaderField, error) {
	if len(trailer) == 0 {
		return nil, nil
	}
	if err := message.ValidateFields("trailer", trailer); err != nil {
		return nil, err
	}
	var list []hpack.HeaderField
	for key, values := range trailer {
		for _, value := range values {
			list = append(list, hpack.HeaderField{Name: strings.ToLower(key), Value: message.TrimSpace(value)})
		}
	}
	return list, nil
}

// Size is what a list counts for against a peer's limit.
func Size(list []hpack.HeaderField) (size int64) {
	for _, f := range list {
		size += int64(len(f.Name)+len(f.Value)) + Overhead
	}
	return size
}

// Trace fires WroteHeaderField for a list.
func Trace(trace message.Tracer, list []hpack.HeaderField) {
	if trace.WantsFields() {
		for _, f := range list {
			trace.Hooks.WroteHeaderField(f.Name, []string{f.Value})
		}
	}
}

// Names maps field names to another letter case, which saves allocating that.
// It is bounded, because others may choose the names. The zero value is empty.
type Names map[string]string

// Remember adds a name, unless it is long.
func (n *Names) Remember(name, converted string) {
	const maxNames, maxLength = 128, 64
	if len(name) > maxLength {
		return
	}
	if *n == nil || len(*n) == maxNames {
		*n = Names{}
	}
	(*n)[strings.Clone(name)] = strings.Clone(converted)
}
