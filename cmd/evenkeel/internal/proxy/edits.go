package proxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// deriveHeaders sets the headers that tell of the caller by a placeholder. It comes
// before rate limits and auth, which must not be shown the caller's own word for them.
func (x *exchange) deriveHeaders() {
	for i, e := range x.route.Edits.Request {
		if e.Derived() {
			x.fact() // An edit may replace X-Forwarded-For.
			maps.DeleteFunc(x.r.Header, func(name string, _ []string) bool { return sameField(name, e.Name) })
			x.applyEdits(x.r.Header, x.route.Edits.Request[i:i+1])
		}
	}
}

// editRequest removes what the caller may not send upstream, and applies
// request_headers. It follows the auth call, which needs the caller's own
// credentials and must not be given the upstream's.
func (x *exchange) editRequest() {
	h := x.r.Header
	x.dropProtected(h)
	x.edited = true
	if edits := x.route.Edits.Request; edits != nil {
		x.fact().affinity = x.affinityNow() // An edit may replace what the facts come from.
		maps.DeleteFunc(h, func(name string, _ []string) bool { return edited(edits, name) })
		x.applyEdits(h, edits)
	}
}

// edited reports whether some edit sets or removes a field, in any spelling.
func edited(edits []config.HeaderEdit, field string) bool {
	return slices.ContainsFunc(edits, func(e config.HeaderEdit) bool { return sameField(e.Name, field) })
}

// editReply applies response_headers: the listener's, if the request has no route.
func (x *exchange) editReply(h http.Header) {
	edits := x.listener.edits.Response
	if x.route != nil {
		edits = x.route.Edits.Response
	}
	x.applyEdits(h, edits)
}

// applyEdits leaves out a header whose value comes out empty.
func (x *exchange) applyEdits(h http.Header, edits []config.HeaderEdit) {
	for _, e := range edits {
		if e.CookieFlags != nil {
			flagCookies(h[e.Name], e.CookieFlags)
		} else if value := strings.TrimSpace(e.Value.Fill(x.placeholder)); value != "" {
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
func (x *exchange) logHeaders() {
	if x.facts != nil {
		x.entry.RequestID = x.facts.requestID
	}
	for _, name := range x.listener.loggedHeaders {
		values := x.r.Header[name]
		if values == nil || !x.edited && x.mayBeForged(name) {
			continue
		}
		if x.entry.Headers == nil {
			x.entry.Headers = map[string]string{}
		}
		value := strings.Join(values, ", ")
		x.entry.Headers[name] = strings.Clone(value[:min(len(value), maxLoggedValue)])
	}
}

// mayBeForged reports whether a header would have been removed or replaced on its way upstream.
func (x *exchange) mayBeForged(name string) bool {
	edits := x.listener.edits.Request
	if x.route != nil {
		edits = x.route.Edits.Request
	}
	return edited(edits, name) || containsField(x.listener.protected, name) || forwarding(name) && !x.listener.trusts(x.conn.Peer)
}

// maxLoggedValue keeps callers from filling the log, or the memory of the lines that wait.
const maxLoggedValue = 1 << 10
