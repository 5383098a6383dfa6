package proxy

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

// authorize asks the route's auth service. If that allows the request, its
// headers replace the caller's. If not, authorize replies and returns false.
func (x *exchange) authorize() bool {
	auth, service := x.route.Auth, x.route.authService
	ctx, cancel := context.WithTimeout(x.stream.Scope().Context(), auth.Timeout)
	defer cancel()
	began := time.Now()
	limited := &proxyctx.Context{Context: ctx}
	service.LimitPending(&limited.Request)
	req := x.subrequest().WithContext(limited)
	call := service.Client.Begin(x.conn, x.r, req, upstream.Ordinary)
	res, err := call.RoundTrip(req)
	call.End(res)
	if x.entry != nil {
		x.entry.AuthTime = telemetry.Millis(time.Since(began))
	}
	if err == nil {
		defer res.Body.Close()
		switch res.StatusCode / 100 {
		case 2:
			x.adoptAuthHeaders(res.Header)
			return true
		case 3, 4:
			x.relay(res)
			return false
		}
		err = fmt.Errorf("status %d", res.StatusCode)
	}
	if x.stream.Scope().Context().Err() != nil {
		x.reply.refuse(callerGone, 0)
		return false
	}
	x.up.addr = call.Addr(limited.Addr)
	x.warn(authFailed, err)
	x.reply.refuse(authFailed, 0)
	return false
}

// requestFields are the fields in which a subrequest tells of the caller's request.
// They are what was routed, whatever even a trusted peer says.
var requestFields = []string{"X-Forwarded-Method", "X-Forwarded-Host", "X-Forwarded-Uri"}

func (q *request) subrequest() *http.Request {
	h := make(http.Header, len(q.r.Header)+len(requestFields))
	maps.Copy(h, q.r.Header)
	if q.asClient {
		q.describeCaller(h) // The auth service's answer may depend on who calls.
	}
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return name == "Content-Length" || name == "Expect" || name == "Te" || containsField(requestFields, name)
	})
	values := []string{q.r.Method, q.r.Host, q.path + q.query}
	for i, name := range requestFields {
		if values[i] != "" {
			h[name] = values[i : i+1 : i+1]
		}
	}
	if h["User-Agent"] == nil {
		h["User-Agent"] = valueEmpty // Otherwise the transport would send its own.
	}
	return &http.Request{Method: http.MethodGet, URL: q.route.Auth.URL, Host: q.route.Auth.URL.Host, Header: h}
}

// adoptAuthHeaders puts the listed headers of an auth reply in place of the caller's.
func (q *request) adoptAuthHeaders(reply http.Header) {
	q.editRequest()
	for _, name := range q.route.Auth.Headers {
		if values := reply[name]; values != nil {
			q.r.Header[name] = values
		}
	}
}

func (q *request) dropProtected(h http.Header) {
	if protected := q.route.protected; protected != nil {
		maps.DeleteFunc(h, func(name string, _ []string) bool { return containsField(protected, name) })
	}
}

// listProtectedHeaders lists for each route the headers that callers may not send. An
// upstream cannot tell which route a request took, so a header that any auth
// service sets is removed on all of a listener's routes. Credentials are the
// exception: they are the caller's to send wherever no auth service replaces them.
// It returns those that all the routes remove.
func listProtectedHeaders(rules []*rule) (shared []string) {
	for _, r := range rules {
		if r.Auth != nil {
			shared = append(shared, r.Auth.Headers...)
		}
	}
	slices.Sort(shared)
	shared = slices.DeleteFunc(slices.Compact(shared), func(name string) bool { return name == "Authorization" || name == "Cookie" })
	for _, r := range rules {
		r.protected = shared
		if r.Auth != nil {
			r.protected = slices.Compact(slices.Sorted(slices.Values(slices.Concat(shared, r.Auth.Headers))))
		}
	}
	return shared
}
