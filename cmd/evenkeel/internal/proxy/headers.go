package proxy

import (
	"net/http"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/internal/message"
)

// maxPasses is how often a request may have been through an Evenkeel proxy.
// A chain of sidecars and gateways stays far below it, and a loop gets there at once.
const maxPasses = 10

// Many requests share these values, so nothing may write to them.
var (
	via10, via11  = []string{"1.0 evenkeel"}, []string{"1.1 evenkeel"}
	via2, via3    = []string{"2 evenkeel"}, []string{"3 evenkeel"}
	schemeHTTP    = []string{"http"}
	schemeHTTPS   = []string{"https"}
	valueTrailers = []string{"trailers"}
	valueUpgrade  = []string{"Upgrade"}
	usualMethods  = []string{"GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"}
	valueEmpty    = []string{""}
)

// hopByHop reports whether a canonical name is never forwarded (RFC 9110, 7.6.1 and 11.7).
func hopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade",
		"Proxy-Authenticate", "Proxy-Authorization", "Proxy-Authentication-Info":
		return true
	}
	return false
}

// ofConnection reports whether a field stays behind, given the values of its
// message's Connection.
func ofConnection(name string, options []string) bool {
	return hopByHop(name) || httpguts.HeaderValuesContainsToken(options, name)
}

// dropConnectionOptions removes the fields that a message's Connection names, and
// returns its values.
func dropConnectionOptions(h http.Header) (options []string) {
	options = h["Connection"]
	for _, value := range options {
		if value == "keep-alive" || value == "close" {
			continue
		}
		for name := range strings.SplitSeq(value, ",") {
			delete(h, http.CanonicalHeaderKey(textproto.TrimString(name)))
		}
	}
	return options
}

// dropHopByHop removes the fields of a reply's connection, and returns the values
// of its Connection.
func dropHopByHop(h http.Header) (options []string) {
	options = dropConnectionOptions(h)
	for name := range h {
		if hopByHop(name) {
			delete(h, name)
		}
	}
	return options
}

// sameField reports whether some server would take the two names for one. CGI
// and its successors turn all punctuation into an underscore.
func sameField(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if foldField(a[i]) != foldField(b[i]) {
			return false
		}
	}
	return true
}

func foldField(c byte) byte {
	switch {
	case 'a' <= c|0x20 && c|0x20 <= 'z':
		return c | 0x20
	case '0' <= c && c <= '9':
		return c
	}
	return '-'
}

func containsField(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return sameField(n, name) })
}

// forwarding reports whether a field tells of a request's path through proxies.
func forwarding(name string) bool {
	const prefix = "X-Forwarded-"
	return name == "Forwarded" || sameField(name, "X-Real-Ip") || len(name) > len(prefix) && sameField(name[:len(prefix)], prefix)
}

// mimicsFraming reports whether some server would take a field for one that
// frames the request, although it is not.
func mimicsFraming(name string) bool {
	return sameField(name, "Transfer-Encoding") || name != "Content-Length" && sameField(name, "Content-Length")
}

func countPasses(h http.Header) (n int) {
	for _, value := range h["Via"] {
		n += strings.Count(value, " evenkeel")
	}
	return n
}

// upgradeOf returns the protocols that a request offers to switch to. HTTP is
// not among them: inside such a tunnel, requests would escape routes and auth.
func upgradeOf(r *inbound.Request) []string {
	offer := r.Header["Upgrade"]
	if offer == nil || r.Major != 1 || r.Old() || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return nil
	}
	for token := range strings.SplitSeq(strings.ToLower(strings.Join(offer, ",")), ",") {
		switch name, _, _ := strings.Cut(textproto.TrimString(token), "/"); name {
		case "h2c", "h2", "http", "tls", "":
			return nil
		}
	}
	return offer
}

func (l *listener) trusts(peer netip.Addr) bool {
	if !peer.IsValid() {
		return l.trusted.Unix
	}
	return slices.ContainsFunc(l.trusted.Networks, func(n netip.Prefix) bool { return n.Contains(peer) })
}

// prepareHeader turns the caller's header, in place, into the one to forward.
// Fields are removed before any is added, so that the caller's Connection has
// no power over ours.
func (q *request) prepareHeader() {
	r, h := q.r, q.r.Header
	q.upgrade = upgradeOf(r)
	if q.upgrade != nil {
		q.kind = upstream.Upgrade
	} else if r.Major > 1 && message.IsGRPC(h) {
		q.kind = upstream.GRPC
	}
	wantsTrailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	q.options = dropConnectionOptions(h)
	trusted := q.listener.trusts(q.conn.Peer)
	for name := range h {
		if hopByHop(name) || mimicsFraming(name) || !trusted && forwarding(name) {
			delete(h, name)
		}
	}

	if wantsTrailers {
		h["Te"] = valueTrailers
	}
	via := via11
	switch {
	case r.Major == 3:
		via = via3
	case r.Major == 2:
		via = via2
	case r.Old():
		via = via10
	}
	appendToField(h, "Via", via)
	peer := q.conn.Peer
	local := !peer.IsValid() || peer.IsLoopback()
	q.asClient = q.listener.destinations != nil || local && !trusted && q.route.upstream.Config.URL.Scheme == "https"
	if !q.asClient {
		q.describeCaller(h)
	}
}

// describeCaller adds the X-Forwarded fields. Any that h has are a trusted peer's.
func (q *request) describeCaller(h http.Header) {
	if q.conn.PeerText != nil {
		appendToField(h, "X-Forwarded-For", q.conn.PeerText)
	}
	if h["X-Forwarded-Host"] == nil && q.r.Host != "" {
		q.host[0] = q.r.Host
		h["X-Forwarded-Host"] = q.host[:]
	}
	if h["X-Forwarded-Proto"] == nil {
		h["X-Forwarded-Proto"] = q.scheme()
	}
}

func (q *request) scheme() []string {
	if q.conn.Secure() {
		return schemeHTTPS
	}
	return schemeHTTP
}

// appendToField adds to a list, which it leaves on one line for servers that read only one.
func appendToField(h http.Header, name string, value []string) {
	if before := h[name]; before != nil {
		value = []string{strings.Join(before, ", ") + ", " + value[0]}
	}
	h[name] = value
}
