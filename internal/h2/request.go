package h2

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

const (
	defaultUserAgent = "Go-http-client/2.0"
	// inlineLimit is the largest body that is copied and sent with its head:
	// about what a server takes before it grants any credit.
	inlineLimit = 64 << 10
)

// A draft is a request in the form that the writer needs. It shares no mutable
// memory with the caller's, who may therefore leave at any time.
type draft struct {
	fields   []hpack.HeaderField
	body     []byte
	trailers []hpack.HeaderField
	lower    nameCache
}

var drafts = sync.Pool{New: func() any { return &draft{lower: nameCache{}} }}

func newDraft() *draft { return drafts.Get().(*draft) }

func (d *draft) recycle() {
	clear(d.fields)
	d.fields, d.body, d.trailers = d.fields[:0], d.body[:0], nil
	drafts.Put(d)
}

func (d *draft) add(name, value string) {
	d.fields = append(d.fields, hpack.HeaderField{Name: name, Value: value})
}

// writeHead lists the fields of the request's head (RFC 9113, section 8.3.1).
func (d *draft) writeHead(a *exchange.Attempt) error {
	req := a.Request
	if err := checkConnectionFields(req.Header); err != nil {
		return err
	}
	if err := d.writeTarget(req); err != nil {
		return err
	}
	if len(req.Trailer) > 0 {
		d.add("trailer", message.TrailerKeys(req.Trailer))
	}
	agentChosen := false
	for key, values := range req.Header {
		switch name := d.lowered(key); name {
		case "host", "content-length", "connection", "proxy-connection", "transfer-encoding", "upgrade", "keep-alive":
		case "te": // section 8.2.2 allows one value
			if httpguts.HeaderValuesContainsToken(values, "trailers") {
				d.add(name, "trailers")
			}
		case "user-agent":
			agentChosen = true
			if len(values) > 0 && values[0] != "" {
				d.add(name, trimSpace(values[0]))
			}
		case "cookie":
			d.writeCookies(values)
		default:
			for _, value := range values {
				d.add(name, trimSpace(value))
			}
		}
	}
	switch method := req.Method; {
	case a.Body != nil && a.Body.Length() > 0:
		d.add("content-length", strconv.FormatInt(a.Body.Length(), 10))
	case a.Body == nil && (method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch):
		d.add("content-length", "0")
	}
	if a.Gzip {
		d.add("accept-encoding", "gzip")
	}
	if a.ProxyAuthorization != "" {
		d.add("proxy-authorization", a.ProxyAuthorization)
	}
	if !agentChosen {
		d.add("user-agent", defaultUserAgent)
	}
	return nil
}

func (d *draft) writeTarget(req *http.Request) error {
	host := req.Host
	if host == "" {
		host = req.URL.Host
	}
	host, err := httpguts.PunycodeHostPort(host)
	if err != nil {
		return err
	}
	if !httpguts.ValidHostHeader(host) {
		return errors.New("http2: invalid Host header")
	}
	d.add(":authority", host)
	d.add(":method", message.Method(req))
	if req.Method == http.MethodConnect {
		return nil
	}
	target := req.URL.RequestURI()
	path := target
	if !validPath(path) { // URL.Opaque may hold the absolute form
		path = strings.TrimPrefix(path, req.URL.Scheme+"://"+host)
	}
	if !validPath(path) {
		return fmt.Errorf("http2: invalid request :path %q", target)
	}
	d.add(":path", path)
	d.add(":scheme", req.URL.Scheme)
	return nil
}

func validPath(path string) bool { return strings.HasPrefix(path, "/") || path == "*" }

// writeCookies gives each cookie a field, which compresses better (section 8.2.3).
func (d *draft) writeCookies(lines []string) {
	for _, line := range lines {
		for cookie := range strings.SplitSeq(line, ";") {
			if cookie = trimSpace(cookie); cookie != "" {
				d.add("cookie", cookie)
			}
		}
	}
}

func (d *draft) lowered(key string) string {
	name, ok := d.lower[key]
	if !ok {
		name = strings.ToLower(key)
		d.lower.remember(key, name)
	}
	return name
}

// trimSpace removes what section 8.2.1 forbids at the ends of a value.
func trimSpace(value string) string {
	if value == "" || value[0] > ' ' && value[len(value)-1] > ' ' {
		return value
	}
	return strings.Trim(value, " \t")
}

// checkConnectionFields refuses the fields of HTTP/1.1 that could not be
// dropped without changing what the request means.
func checkConnectionFields(h http.Header) error {
	check := func(key string, harmless ...string) error {
		values := h[key]
		if len(values) == 0 || len(values) == 1 && (values[0] == "" || slices.Contains(harmless, strings.ToLower(values[0]))) {
			return nil
		}
		return fmt.Errorf("http2: invalid %s request header: %q", key, values)
	}
	if err := check("Upgrade"); err != nil {
		return err
	}
	if err := check("Transfer-Encoding", "chunked"); err != nil {
		return err
	}
	return check("Connection", "close", "keep-alive")
}

func fitsInline(body *message.Reader) bool {
	return body.InMemory() && body.Length() > 0 && body.Length() <= inlineLimit
}

// readBody copies a body that is nil or fitsInline.
func (d *draft) readBody(body *message.Reader) error {
	if body == nil {
		return nil
	}
	defer body.Done()
	length := int(body.Length())
	buf := slices.Grow(d.body, length+1)[:length+1]
	n, err := io.ReadFull(body, buf)
	switch {
	case err == nil:
		return errRequestTooLong
	case err != io.EOF && err != io.ErrUnexpectedEOF:
		return err
	case n < length:
		return message.LengthError(int64(length), int64(n))
	}
	d.body = buf[:n]
	return nil
}

// trailerFields copies a request's trailers, once its body has ended.
func trailerFields(trailer http.Header, limit int64) ([]hpack.HeaderField, error) {
	if len(trailer) == 0 {
		return nil, nil
	}
	if err := message.ValidateFields("trailer", trailer); err != nil {
		return nil, err
	}
	var fields []hpack.HeaderField
	for key, values := range trailer {
		for _, value := range values {
			fields = append(fields, hpack.HeaderField{Name: strings.ToLower(key), Value: trimSpace(value)})
		}
	}
	if listSize(fields) > limit {
		return nil, errRequestHeaders
	}
	return fields, nil
}

func listSize(fields []hpack.HeaderField) (size int64) {
	for _, f := range fields {
		size += int64(len(f.Name)+len(f.Value)) + fieldOverhead
	}
	return size
}

func traceFields(trace *httptrace.ClientTrace, fields []hpack.HeaderField) {
	if trace != nil && trace.WroteHeaderField != nil {
		for _, f := range fields {
			trace.WroteHeaderField(f.Name, []string{f.Value})
		}
	}
}

// A nameCache maps field names to another letter case, which saves allocating
// that. It is bounded, because others may choose the names.
type nameCache map[string]string

func (c nameCache) remember(name, converted string) {
	const maxNames, maxLength = 128, 64
	if len(name) > maxLength {
		return
	}
	if len(c) == maxNames {
		clear(c)
	}
	c[strings.Clone(name)] = strings.Clone(converted)
}
