// Package altsvc reads the Alt-Svc header of RFC 7838.
package altsvc

import (
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	defaultAge = 24 * time.Hour // Section 3.1 sets it.
	// longestAge is in seconds, and stands for any greater number (RFC 9111, section 1.2.2).
	longestAge = 1 << 31
	// sizeLimit is several times what a server needs to list every draft of HTTP/3.
	sizeLimit = 4096
)

// Offer is what a reply's Alt-Svc says of HTTP/3. The zero value is none.
type Offer struct {
	Host   string // It is in lower case, without brackets, and empty for the origin's own host.
	Port   string
	MaxAge time.Duration
}

// Parse reads the lines of one reply's header, and gives the first usable
// alternative for "h3". A header replaces all that was known, so the zero Offer
// withdraws an earlier one. ok is false if the header is absent, malformed or
// huge, and so says nothing.
func Parse(values []string) (offer Offer, ok bool) {
	size := 0
	for _, line := range values {
		size += len(line) + 1
		if size > sizeLimit {
			return Offer{}, false
		}
	}
	cleared := false
	for _, line := range values {
		s := scanner{rest: line}
		for s.nextElement() {
			protocol := s.token()
			if protocol == "clear" && s.acceptEnd() {
				ok, cleared = true, true
				continue
			}
			alternative := s.alternative()
			if s.failed || !s.acceptEnd() {
				return Offer{}, false
			}
			ok = true
			if offer == (Offer{}) && isHTTP3(protocol) {
				offer = alternative
			}
		}
	}
	if cleared { // A "clear" wins even beside alternatives (section 3).
		return Offer{}, true
	}
	return offer, ok
}

func isHTTP3(protocol string) bool {
	name, err := url.PathUnescape(protocol)
	return err == nil && name == "h3"
}

// alternative reads what follows a protocol's name. It gives the zero Offer for
// one that is well formed but of no use.
func (s *scanner) alternative() Offer {
	s.expect('=')
	authority, age := s.quoted(), defaultAge
	for s.skipSpace(); !s.failed && s.accept(';'); s.skipSpace() {
		if s.acceptEnd() { // Some servers leave a semicolon at the end.
			break
		}
		name := s.token()
		s.expect('=')
		if value := s.value(); strings.EqualFold(name, "ma") {
			age = s.seconds(value)
		}
	}
	colon := strings.LastIndexByte(authority, ':')
	if colon < 0 || !allDigits(authority[colon+1:]) {
		s.failed = true
		return Offer{}
	}
	host, usable := hostOf(authority[:colon])
	port, err := strconv.ParseUint(authority[colon+1:], 10, 16)
	if !usable || err != nil || port == 0 || age == 0 {
		return Offer{}
	}
	return Offer{Host: host, Port: strconv.FormatUint(port, 10), MaxAge: age}
}

func (s *scanner) seconds(value string) time.Duration {
	if value == "" || !allDigits(value) {
		s.failed = true
		return 0
	}
	n, _ := strconv.ParseUint(value, 10, 64) // Too many digits give the greatest value.
	return time.Duration(min(n, longestAge)) * time.Second
}

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

// hostOf accepts an IPv6 literal, or what could be a DNS name or IPv4 address.
func hostOf(host string) (string, bool) {
	if literal, ok := strings.CutPrefix(host, "["); ok {
		literal, ok = strings.CutSuffix(literal, "]")
		addr, err := netip.ParseAddr(literal)
		return addr.String(), ok && err == nil && addr.Is6() && addr.Zone() == ""
	}
	const longestName = 254 // This includes the final dot.
	foreign := strings.ContainsFunc(host, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '.' && r != '_'
	})
	return strings.ToLower(host), !foreign && len(host) <= longestName
}
