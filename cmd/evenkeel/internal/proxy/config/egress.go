package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Destination is a place that an egress listener may reach.
type Destination struct {
	Scheme string // It is "http" or "https".
	// Host is an IP address, or a name in lower case without a final dot. In a
	// config it may be a wildcard, such as "*.example.com".
	HostPort
}

// Wildcard reports whether d stands for the names below a domain.
func (d Destination) Wildcard() bool { return strings.HasPrefix(d.Host, "*.") }

// Addr is the host and port to dial.
func (d Destination) Addr() string { return net.JoinHostPort(d.Host, strconv.Itoa(int(d.Port))) }

func (d Destination) String() string { return d.Scheme + "://" + d.Addr() }

// maxName is the longest name that DNS has (RFC 1035, section 2.3.4).
const maxName = 253

// numericName is one that some resolvers take for an IP address, such as 127.1 or 0x7f000001.
var numericName = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)

// DestinationOf reads the host and port that a caller asks for. It accepts only
// spellings that every resolver reads alike.
func DestinationOf(scheme, authority string) (_ Destination, ok bool) {
	u := &url.URL{Scheme: scheme, Host: authority}
	host := strings.ToLower(u.Hostname())
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return Destination{}, false
	}
	bracketed := strings.HasPrefix(authority, "[")
	if ip, err := netip.ParseAddr(host); err == nil {
		host, ok = ip.Unmap().String(), ip.Zone() == "" && ip.Is6() == bracketed
	} else {
		ok = !bracketed && len(host) <= maxName+1 && labels.MatchString(host)
		host = strings.TrimSuffix(host, ".")
		ok = ok && !numericName.MatchString(host)
	}
	return Destination{scheme, HostPort{host, Endpoint(u).Port}}, ok
}

// parseDestination reads an item of allow. Its errors quote nothing that could be a secret.
func parseDestination(s string) (Destination, error) {
	scheme, rest, typed := strings.Cut(s, "://")
	if !typed {
		return Destination{}, errors.New(`there is no scheme; write one such as https://api.example.com or "https://*.example.com"`)
	}
	rest, wild := strings.CutPrefix(rest, "*.")
	if strings.Contains(strings.TrimSuffix(rest, "/"), "/") || strings.Contains(rest, "?") {
		return Destination{}, errors.New("only a scheme, a host and a port are checked; remove the path, or write a network's addresses one by one")
	}
	if strings.Contains(rest, "*") {
		return Destination{}, errors.New(`a * stands only for the names below a domain; write it as in "https://*.example.com", and each port in full`)
	}
	u, err := parseURL(scheme + "://" + rest)
	if err != nil {
		return Destination{}, err
	}
	d, ok := DestinationOf(u.Scheme, u.Host)
	if _, notIP := netip.ParseAddr(d.Host); !ok || wild && notIP == nil {
		return Destination{}, fmt.Errorf("%q is no name and no whole IP address; write one such as https://api.example.com or http://10.0.0.7:8080", truncate(s))
	}
	if wild {
		d.Host = "*." + d.Host
	}
	return d, nil
}

// decodeEgress reads the egress key of a listener, which is the node given.
func decodeEgress(listener node, allow *[]Destination) func(node) {
	return func(n node) {
		n.fields(required("allow", list(allow, parseDestination)))
		for i := 0; i < len(listener.Content); i += 2 {
			if k := listener.Content[i]; !slices.Contains([]string{"address", "egress"}, k.Value) {
				n.line = k.Line
				n.failf("this listener takes only address and egress; remove %q, or move it to another listener", truncate(k.Value))
			}
		}
	}
}

// has reports whether a mapping has a key.
func (n node) has(key string) bool {
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return true
		}
	}
	return false
}

// Upstream returns the settings of the pool that serves d. Its callers keep their
// own timeouts, as they would without a proxy.
func (d Destination) Upstream() Upstream {
	u := NewUpstream("egress/" + d.String())
	u.URL, u.Egress, u.Policy.Timeout = &url.URL{Scheme: d.Scheme, Host: d.Addr()}, &d, None
	return u
}
