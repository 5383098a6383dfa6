package proxy

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
)

// facts are what is worked out for a request only if the config asks for it.
type facts struct {
	clientIP, requestID string
	affinity            string // It is the key from before request_headers.
}

// fact returns the request's facts. They hold from the first call on, whatever
// is then done to its header.
func (q *request) fact() *facts {
	if q.facts == nil {
		q.facts = &facts{clientIP: q.findClient()}
	}
	return q.facts
}

// findClient returns the rightmost forwarded address that is not a trusted peer's,
// or else the peer's. Whatever stands left of that is only the client's word.
func (q *request) findClient() string {
	if q.listener.trusts(q.conn.Peer) {
		hops := strings.Split(strings.Join(q.r.Header["X-Forwarded-For"], ","), ",")
		for _, hop := range slices.Backward(hops) {
			ip, ok := parseHop(strings.TrimSpace(hop))
			if !ok {
				break
			}
			if !q.listener.trusts(ip) {
				return ip.String()
			}
		}
	}
	if q.conn.PeerText == nil {
		return ""
	}
	return q.conn.PeerText[0]
}

// parseHop allows for the load balancers that add a port.
func parseHop(s string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(strings.Trim(s, "[]"))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(s) // If it fails, the address is invalid.
		ip = withPort.Addr()
	}
	return ip.Unmap().WithZone(""), ip.IsValid()
}

// placeholder returns the value of one, which is safe to put in a header.
func (q *request) placeholder(name string) string {
	var value string
	switch name {
	case config.ClientIP:
		value = q.fact().clientIP
	case config.Host:
		value = route.BareHost(q.r.Host)
		if strings.Contains(value, ":") {
			value = "[" + value + "]"
		}
	case config.URI:
		value = q.path + q.query
	case config.Scheme:
		value = q.scheme()[0]
	case config.RequestID:
		value = q.requestID()
	case config.Caller:
		value = q.conn.Caller()
	}
	return escapeBytes(value, func(c byte) bool { return c < ' ' || c == 0x7f })
}

func (q *request) requestID() string {
	f := q.fact()
	if f.requestID == "" {
		var id [16]byte
		rand.Read(id[:])
		f.requestID = hex.EncodeToString(id[:])
	}
	return f.requestID
}

// escapeBytes writes the unwanted bytes of s as in a URL.
func escapeBytes(s string, unwanted func(byte) bool) string {
	var out []byte
	copied := 0
	for i := range len(s) {
		if unwanted(s[i]) {
			out = fmt.Appendf(append(out, s[copied:i]...), "%%%02X", s[i])
			copied = i + 1
		}
	}
	return string(out) + s[copied:]
}
