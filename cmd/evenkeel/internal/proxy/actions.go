package proxy

import (
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/internal/message"
)

// noUpstream has the default settings, for the routes that send nothing to one.
var noUpstream = func() *upstream.Upstream {
	c := config.NewUpstream("")
	c.URL = new(url.URL)
	return &upstream.Upstream{Config: c}
}()

// A branch is a split route as it applies to one of its upstreams.
type branch struct {
	*rule
	upTo int // It is the sum of its weight and those before it.
}

// addBranches gives a split route a rule for each upstream. They share its guards.
func (p *plan) addBranches(r *rule) {
	total := 0
	for _, share := range r.Split {
		c := r.Route
		c.Upstream, c.Split = share.Upstream, nil
		b := p.newRule(c)
		b.guards, b.authService, b.protected, b.tally = r.guards, r.authService, r.protected, r.tally
		total += share.Weight
		r.branches = append(r.branches, branch{b, total})
	}
}

// choose returns the rule for one request: r itself, unless it is split.
func (r *rule) choose() *rule {
	if r.branches == nil {
		return r
	}
	lot := rand.N(r.branches[len(r.branches)-1].upTo)
	return r.branches[slices.IndexFunc(r.branches, func(b branch) bool { return lot < b.upTo })].rule
}

// allow takes a token from the bucket that the request counts against. Without
// exactly one value of a limit's header, that is the client's.
func (q *request) allow(l *policy.Limit, now time.Time) (wait time.Duration, ok bool) {
	if !l.PerClient() {
		return l.Allow(now)
	}
	if values := q.r.Header[l.Header()]; len(values) == 1 && values[0] != "" {
		return l.AllowClient(now, "header "+values[0])
	}
	return l.AllowClient(now, q.fact().clientIP)
}

// withinRouteLimit applies the route's rate limit, and replies if it is used up.
func (x *exchange) withinRouteLimit() bool {
	wait, ok := x.allow(x.route.guards.Limit, x.r.Began)
	if !ok {
		x.reply.refuse(rateLimited, wait)
	}
	return ok
}

// limitsAfterAuth reports whether the route's limit counts by a header that only an auth service may set.
func (r *rule) limitsAfterAuth() bool {
	name := r.Policy.RateLimit.Header
	return name != "" && containsField(r.protected, name)
}

// answerItself replies for a route that has redirect or respond, and reports whether it did.
func (x *exchange) answerItself() bool {
	var status int
	var body string
	switch r := x.route; {
	case r.Redirect != nil:
		status = r.Redirect.Status
		x.reply.header()["Location"] = []string{x.location()}
	case r.Respond != nil:
		status, body = r.Respond.Status, r.Respond.Body
	default:
		return false
	}
	h := x.reply.header()
	if body != "" {
		h["Content-Type"] = plainText
	}
	if !message.Bodyless(status) {
		h["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	x.reply.answer(status, h, body)
	return true
}

// location is where a redirect leads, with the request's query.
func (q *request) location() string {
	to := q.route.Redirect.To
	parts := route.Parts(&q.route.Route, q.path)
	query := strings.TrimPrefix(q.query, "?")
	var filled strings.Builder
	for i, item := range to {
		if i%2 == 1 {
			value, ok := parts[item]
			if !ok {
				value = q.placeholder(item)
			}
			if item == config.URI {
				query = ""
			}
			if strings.ContainsAny(filled.String(), "?#") { // In a query, a value must stay one value.
				value = escapeBytes(value, func(c byte) bool { return strings.IndexByte("&+;=#", c) >= 0 || c == '%' && item == config.URI })
			}
			item = value
		}
		filled.WriteString(item)
	}
	location, fragment, hasFragment := strings.Cut(filled.String(), "#")
	if query != "" && strings.Contains(location, "?") {
		location += "&" + query
	} else if query != "" {
		location += "?" + query
	}
	if hasFragment {
		location += "#" + fragment
	}
	// A browser takes a path that begins with two slashes, of either kind, for another site.
	location = escapeBytes(location, func(c byte) bool { return c <= ' ' || c >= 0x7f || c == '\\' })
	if strings.HasPrefix(location, "//") && !strings.HasPrefix(to[0], "//") {
		location = "/" + strings.TrimLeft(location, "/")
	}
	return location
}
