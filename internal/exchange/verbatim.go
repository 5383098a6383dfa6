package exchange

import (
	"net/http"

	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// Verbatim marks a request that the proxy passes on for someone else. Such a
// request and its reply are spared what net/http would do to them:
//
//   - URL.Opaque is the target, even if it begins with two slashes.
//   - User-Agent is a field like any other, and has no default.
//   - A Content-Length in the header of a request without a body is sent.
//   - The reply keeps its Connection field, and Pragma adds no Cache-Control.
//   - After a whole 2xx reply, an upload goes on until the reply's body is closed.
//
// The engine sets the reply's fields on the caller's goroutine.
type Verbatim struct {
	// Request and Reply are how the fields' names are spelt on HTTP/1.1.
	Request, Reply h1wire.Spelling
	// Eager says that the caller does not wait for a 100, whatever its Expect says.
	Eager bool
	// Spare, unless nil, is a map that the reply's header may be put in.
	Spare http.Header
	// BodyBegun says that some of the reply's body came with its head.
	BodyBegun bool
}

// Target is the request's target in origin form, or its URL.Opaque.
func (a *Attempt) Target() string {
	u := a.Request.URL
	switch {
	case a.Verbatim == nil || u.Opaque == "":
		return u.RequestURI()
	case u.ForceQuery || u.RawQuery != "":
		return u.Opaque + "?" + u.RawQuery
	}
	return u.Opaque
}

// KeepsZeroLength reports whether an empty body is declared because it was so received.
func (a *Attempt) KeepsZeroLength() bool {
	return a.Verbatim != nil && a.Request.Header["Content-Length"] != nil
}

// ExpectsContinue reports whether the body is to wait for a 100.
func (a *Attempt) ExpectsContinue() bool {
	return (a.Verbatim == nil || !a.Verbatim.Eager) && message.ExpectsContinue(a.Request)
}
