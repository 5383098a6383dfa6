package proxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
)

// deriveHeaders sets the headers that tell of the caller by a placeholder. It comes
// before rate limits and auth, which must not be shown the caller's own word for them.
func (q *request) deriveHeaders() {
	for i, e := range q.route.Edits.Request {
		if e.Derived() {
			q.fact() // An edit may replace X-Forwarded-For.
			maps.DeleteFunc(q.r.Header, func(name string, _ []string) bool { return sameField(name, e.Name) })
			q.applyEdits(q.r.Header, q.route.Edits.Request[i:i+1])
		}
	}
}

// editRequest removes what the caller may not send upstream, and applies
// request_headers. It follows the auth call, which needs the caller's own
// credentials and must not be given the upstream's.
func (q *request) editRequest() {
	h := q.r.Header
	q.dropProtected(h)
	q.edited = true
	if edits := q.route.Edits.Request; edits != nil {
		q.fact().affinity = q.affinityNow() // An edit may replace what the facts come from.
		maps.DeleteFunc(h, func(name string, _ []string) bool { return edited(edits, name) })
		q.applyEdits(h, edits)
	}
}

// edited reports whether some edit sets or removes a field, in any spelling.
func edited(edits []config.HeaderEdit, field string) bool {
	return slices.ContainsFunc(edits, func(e config.HeaderEdit) bool { return sameField(e.Name, field) })
}

// editReply applies response_headers: the listener's, if the request has no route.
func (q *request) editReply(h http.Header) {
	edits := q.listener.edits.Response
	if q.route != nil {
		edits = q.route.Edits.Response
	}
	q.applyEdits(h, edits)
}

// applyEdits leaves out a header whose value comes out empty.
func (q *request) applyEdits(h http.Header, edits []config.HeaderEdit) {
	for _, e := range edits {
		if e.CookieFlags != nil {
			flagCookies(h[e.Name], e.CookieFlags)
		} else if value := strings.TrimSpace(e.Value.Fill(q.placeholder)); value != "" {
			h[e.Name] = []string{value}
		} else {
			delete(h, e.Name)
		}
	}
}

// flagCookies adds flags to the values of Set-Cookie, in place of any of the same names.
func flagCookies(cookies, flags []string) {
	name := func(attribute string) string {
		name, _, _ := strings.Cut(attribute, "=")
		return strings.ToLower(strings.TrimSpace(name))
	}
	for i, cookie := range cookies {
		parts := strings.Split(cookie, ";")
		kept := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			return name(attribute) == "" || slices.ContainsFunc(flags, func(flag string) bool { return name(flag) == name(attribute) })
		})
		cookies[i] = strings.Join(parts[:1+len(kept)], ";") + "; " + strings.Join(flags, "; ")
	}
}

// logHeaders adds the chosen headers to the access log's entry, as they went
// upstream. A request that did not get so far shows none that its caller forged.
func (q *request) logHeaders(e *telemetry.Entry) {
	if q.facts != nil {
		e.RequestID = q.facts.requestID
	}
	for _, name := range q.listener.loggedHeaders {
		values := q.r.Header[name]
		if values == nil || !q.edited && q.mayBeForged(name) {
			continue
		}
		if e.Headers == nil {
			e.Headers = map[string]string{}
		}
		value := strings.Join(values, ", ")
		e.Headers[name] = strings.Clone(value[:min(len(value), maxLoggedValue)])
	}
}

// mayBeForged reports whether a header would have been removed or replaced on its way upstream.
func (q *request) mayBeForged(name string) bool {
	edits := q.listener.edits.Request
	if q.route != nil {
		edits = q.route.Edits.Request
	}
	return edited(edits, name) || containsField(q.listener.protected, name) || forwarding(name) && !q.listener.trusts(q.conn.Peer)
}

// maxLoggedValue keeps callers from filling the log, or the memory of the lines that wait.
const maxLoggedValue = 1 << 10
