package h1

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

const defaultUserAgent = "Go-http-client/1.1"

// plan is how a request's body is framed.
type plan struct {
	length  int64 // It is -1 if the body is chunked, or ends only with the connection.
	chunked bool

	// probe is set if the body may prove to be empty, on a method for which
	// many servers would refuse even an empty chunked one. The head's bytes
	// from framingAt to framingEnd are then to be left out.
	probe                 bool
	framingAt, framingEnd int
}

func planBody(a *exchange.Attempt) plan {
	req := a.Request
	var p plan
	if a.Body != nil {
		p.length = a.Body.Length()
	}
	switch method := message.Method(req); {
	case len(req.TransferEncoding) > 0:
		p.chunked = req.TransferEncoding[0] == "chunked" && (a.Body != nil || req.Body != nil)
	case p.length < 0 && method != http.MethodConnect:
		p.chunked, p.probe = true, usuallyBodyless(method)
	}
	if p.chunked {
		p.length = -1
	}
	return p
}

func usuallyBodyless(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions, "PROPFIND", "SEARCH":
		return true
	}
	return false
}

// announcesEmpty reports whether an empty body gets a Content-Length.
func announcesEmpty(req *http.Request) bool {
	switch method := message.Method(req); {
	case message.ExpectsContent(method):
		return true
	case method == http.MethodGet || method == http.MethodHead:
		return false
	}
	return req.Body != nil && slices.Equal(req.TransferEncoding, []string{"identity"})
}

// appendHead writes the head of a valid request, byte for byte as net/http does.
func appendHead(b []byte, a *exchange.Attempt, p *plan) ([]byte, error) {
	req := a.Request
	host, err := hostField(req, a.Forward)
	if err != nil {
		return nil, err
	}
	b = append(append(b, message.Method(req)...), ' ')
	target := len(b)
	b = appendTarget(b, a, host)
	if slices.ContainsFunc(b[target:], func(c byte) bool { return c < ' ' || c == 0x7f }) {
		return nil, message.ErrControlInURL
	}
	b = h1wire.AppendField(append(b, " HTTP/1.1\r\n"...), "Host", host)

	omit, spelling := writtenElsewhere, (*h1wire.Spelling)(nil)
	if a.Verbatim != nil {
		omit, spelling = framesRequest, &a.Verbatim.Request
	} else if agents, set := req.Header["User-Agent"]; !set {
		b = append(b, "User-Agent: "+defaultUserAgent+"\r\n"...)
	} else if len(agents) > 0 && agents[0] != "" {
		b = h1wire.AppendField(b, "User-Agent", agents[0])
	}
	saysClose := httpguts.HeaderValuesContainsToken(req.Header["Connection"], "close")
	if req.Close && !saysClose {
		b = h1wire.AppendField(b, "Connection", "close")
	}
	p.framingAt = len(b)
	b = appendFraming(b, a, p)
	p.framingEnd = len(b)
	if a.MillisLeft > 0 {
		b = h1wire.AppendFields(b, req.Header, func(key string) bool { return omit(key) || strings.EqualFold(key, message.DeadlineField) }, spelling)
		b = append(strconv.AppendInt(append(b, message.DeadlineField+": "...), a.MillisLeft, 10), "\r\n"...)
	} else {
		b = h1wire.AppendFields(b, req.Header, omit, spelling)
	}

	if a.Gzip {
		b = append(b, "Accept-Encoding: gzip\r\n"...)
	}
	if a.Close && !req.Close && !saysClose && !message.Upgrades(req.Header) {
		b = h1wire.AppendField(b, "Connection", "close")
	}
	if a.ProxyAuthorization != "" {
		b = h1wire.AppendField(b, "Proxy-Authorization", a.ProxyAuthorization)
	}
	return append(b, "\r\n"...), nil
}

func writtenElsewhere(key string) bool {
	return key == "User-Agent" || framesRequest(key)
}

func framesRequest(key string) bool { return key == "Host" || message.FramingField(key) }

// hostField is blank for an invalid host, which a server can only refuse, where
// a corrected one might name another site. A proxy has nothing else to go by.
func hostField(req *http.Request, forward bool) (string, error) {
	host, err := message.Host(req)
	switch {
	case err != nil:
		return "", err
	case httpguts.ValidHostHeader(host):
		return host, nil
	case forward:
		return "", errInvalidHost
	}
	return "", nil
}

func appendTarget(b []byte, a *exchange.Attempt, host string) []byte {
	req, u := a.Request, a.Request.URL
	switch {
	case a.Forward && u.Opaque == "":
		return appendOrigin(append(append(append(b, u.Scheme...), "://"...), host...), u)
	case req.Method == http.MethodConnect && u.Path == "":
		if u.Opaque != "" {
			host = u.Opaque
		}
		return append(b, host...)
	case u.Opaque != "":
		return append(b, a.Target()...)
	}
	return appendOrigin(b, u)
}

// appendOrigin writes a path and a query.
func appendOrigin(b []byte, u *url.URL) []byte {
	path := u.EscapedPath()
	if path == "" {
		path = "/"
	}
	b = append(b, path...)
	if u.ForceQuery || u.RawQuery != "" {
		b = append(append(b, '?'), u.RawQuery...)
	}
	return b
}

func appendFraming(b []byte, a *exchange.Attempt, p *plan) []byte {
	req := a.Request
	switch {
	case p.chunked:
		b = h1wire.AppendField(b, "Transfer-Encoding", "chunked")
		if len(req.Trailer) > 0 {
			b = h1wire.AppendField(b, "Trailer", message.TrailerKeys(req.Trailer))
		}
	case p.length > 0 || p.length == 0 && (announcesEmpty(req) || a.KeepsZeroLength()):
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), p.length, 10), "\r\n"...)
	}
	return b
}
