package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// maxSocketPath is the longest that Linux takes.
const maxSocketPath = 107

// IsSocket reports whether h is a Unix socket. Host is then "unix:" and its path.
func (h HostPort) IsSocket() bool { return strings.HasPrefix(h.Host, "unix:") }

func (h HostPort) String() string {
	if h.IsSocket() {
		return h.Host
	}
	return net.JoinHostPort(h.Host, strconv.Itoa(int(h.Port)))
}

// upstreamAddress reads an item of addresses. "unix:8080" is a host and a port.
func (d *decoder) upstreamAddress(s string) (HostPort, error) {
	hostPort, err := parseHostPort(s)
	a, _ := parseAddress(s) // It fails only on what is no socket.
	switch {
	case err == nil:
		return hostPort, nil
	case strings.HasPrefix(s, "/"):
		return HostPort{}, fmt.Errorf("%q is a path; write unix: before it", truncate(s))
	case a.Network != "unix":
		return HostPort{}, err
	}
	path := a.Addr
	if !strings.HasPrefix(path, "@") { // That is a name in Linux's abstract namespace.
		path, _ = d.path(path)
	}
	if len(path) > maxSocketPath || strings.ContainsAny(path, "[]\x00") {
		return HostPort{}, fmt.Errorf("%q cannot be a socket's path; use one of up to %d bytes, without brackets", truncate(path), maxSocketPath)
	}
	return HostPort{Host: "unix:" + path}, nil
}

// http3ForUpstream is http3For, given the upstream's addresses too.
func http3ForUpstream(u *Upstream) func(string) (HTTP3, error) {
	return func(s string) (HTTP3, error) {
		mode, err := http3For(u.URL)(s)
		if err == nil && mode != HTTP3Off && slices.ContainsFunc(u.Addresses, HostPort.IsSocket) {
			err = errors.New("HTTP/3 needs a UDP port, and an address is a Unix socket; remove this key")
		}
		return mode, err
	}
}
