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

	"golang.org/x/net/idna"
)

// parseAddress reads a place to listen at. Without a host it is on loopback.
func parseAddress(s string) (Address, error) {
	if len(s) > 5 && strings.EqualFold(s[:5], "unix:") {
		return Address{"unix", strings.TrimPrefix(s[5:], "//")}, nil
	}
	hostPort := s
	if strings.HasPrefix(strings.ToLower(s), "http://") {
		hostPort = strings.TrimSuffix(s[len("http://"):], "/")
	}
	if !strings.Contains(hostPort, ":") {
		hostPort = ":" + hostPort
	}
	host, port, err := net.SplitHostPort(hostPort)
	number, portErr := strconv.ParseUint(port, 10, 16)
	host, ok := hostName(cmp.Or(host, "127.0.0.1"))
	if err != nil || portErr != nil || !ok {
		return Address{}, fmt.Errorf("%q is not an address; write a port, host:port or unix:/path", truncate(s))
	}
	return Address{"tcp", net.JoinHostPort(host, strconv.FormatUint(number, 10))}, nil
}

var labels = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?$`)

// hostName returns a name or an IP address as it goes on the wire.
func hostName(s string) (string, bool) {
	if ip, err := netip.ParseAddr(strings.Trim(s, "[]")); err == nil {
		return ip.String(), true
	}
	if lower := strings.ToLower(s); labels.MatchString(lower) {
		return lower, true
	}
	ascii, err := idna.Lookup.ToASCII(s)
	return ascii, err == nil && labels.MatchString(ascii)
}

// parseHostPattern reads the host of a route.
func parseHostPattern(s string) (string, error) {
	rest, wild := strings.CutPrefix(s, "*.")
	host, ok := hostName(rest)
	if !ok || host == "_" { // In nginx, "_" stands for any other host.
		return "", fmt.Errorf(`%q is not a host; write api.example.com or "*.example.com", without scheme or port, or remove the key to match all`, truncate(s))
	}
	host = strings.TrimSuffix(host, ".")
	if wild {
		return "*." + host, nil
	}
	return host, nil
}

// parseHostPort reads an upstream's address. Port is zero if there is none.
func parseHostPort(s string) (HostPort, error) {
	if host, ok := hostName(s); ok {
		return HostPort{Host: host}, nil
	}
	host, port, err := net.SplitHostPort(s)
	number, portErr := strconv.ParseUint(port, 10, 16)
	host, ok := hostName(host)
	if err != nil || portErr != nil || number == 0 || !ok {
		return HostPort{}, fmt.Errorf("%q is not an address; write host or host:port, without a scheme", truncate(s))
	}
	return HostPort{host, uint16(number)}, nil
}

// Endpoint is the host and port that a valid URL names.
func Endpoint(u *url.URL) HostPort {
	port, _ := strconv.ParseUint(u.Port(), 10, 16)
	if port == 0 {
		port = 80
		if u.Scheme == "https" {
			port = 443
		}
	}
	return HostPort{u.Hostname(), uint16(port)}
}

func parseNetwork(s string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(s); err == nil {
		ip = ip.Unmap().WithZone("")
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	network, err := netip.ParsePrefix(s)
	if err != nil {
		return network, fmt.Errorf("%q is not a network; write one such as 10.0.0.0/8, or an IP address", truncate(s))
	}
	return network.Masked(), nil
}

// barePort stands for loopback, as it does in a listener's address.
var barePort = regexp.MustCompile(`^:?\d+(/|$)`)

// parseURL reads an http or https URL. Its errors never quote the URL, which
// may hold a secret.
func parseURL(s string) (*url.URL, error) {
	if scheme, _, _ := strings.Cut(s, ":/"); strings.EqualFold(scheme, "unix") {
		return nil, errors.New("a URL cannot name a Unix socket; write one such as http://localhost, and in a config file give the upstream addresses: [unix:/path]")
	}
	if barePort.MatchString(s) {
		s = "127.0.0.1:" + strings.TrimPrefix(s, ":")
	}
	if scheme, _, _ := strings.Cut(strings.ToLower(s), "/"); !strings.Contains(s, "://") && slices.Contains([]string{"http", "https", "http:", "https:"}, scheme) {
		return nil, errors.New("the scheme is mistyped; begin the URL with http:// or https://")
	}
	typed := strings.Contains(s, "://")
	if !typed {
		s = "https://" + s
	}
	u, err := url.Parse(s)
	if err != nil || strings.ContainsAny(s, " #") {
		return nil, errors.New("this is not a URL; write one such as https://api.example.com:8443, with no spaces or #")
	}
	host, ok := hostName(u.Hostname())
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	switch {
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("the scheme is %q; begin the URL with http:// or https://", truncate(u.Scheme))
	case u.User != nil:
		return nil, errors.New("the URL has a user name; remove it, and let callers send an Authorization header")
	case !ok || portErr != nil || port == 0:
		return nil, errors.New("the URL has no valid host and port; write one such as https://api.example.com:8443")
	}
	if !typed && port != 443 || !typed && u.Port() == "" && isLoopback(host) {
		if port != 80 && !isLoopback(host) {
			return nil, fmt.Errorf("port %d may or may not speak TLS; begin the URL with http:// or https://", port)
		}
		u.Scheme = "http"
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if u.Port() != "" {
		host += ":" + strconv.FormatUint(port, 10)
	}
	u.Host = host
	return u, nil
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

// parseBaseURL reads a URL that paths will be added to.
func parseBaseURL(s string) (*url.URL, error) {
	u, err := parseURL(s)
	if err != nil {
		return nil, err
	}
	if u.RawQuery != "" || u.ForceQuery {
		return nil, errors.New("the URL has a query; remove it")
	}
	if strings.ContainsAny(s, "{}") {
		return nil, errors.New("the URL has a variable in another syntax; write ${NAME} for one from the environment, or %7B and %7D for plain braces")
	}
	if u.Path != "" {
		_, err = parsePrefix(u.EscapedPath())
	}
	return u, err
}

// BasePath is the path of an upstream's URL, in the form of a route's Path.
func BasePath(u *url.URL) string {
	path, _ := parsePrefix(u.EscapedPath()) // It fails only on the empty path.
	return path
}

// parsePrefix reads whole segments of a path, and returns them escaped and
// without a final slash.
func parsePrefix(s string) (string, error) {
	plain, err := url.PathUnescape(s)
	switch {
	case !strings.HasPrefix(s, "/"):
		return "", fmt.Errorf("%q does not begin with a slash; write %q", truncate(s), "/"+truncate(s))
	case strings.Contains(s, "*"):
		return "", fmt.Errorf("%q has a *; remove it, as a path already matches all that is below it", truncate(s))
	case err != nil || strings.ContainsAny(plain, `?#;\%`) || strings.Count(plain, "/") != strings.Count(s, "/"):
		return "", fmt.Errorf(`%q is not a plain path; remove any ?, #, ;, \, %%2F or %%25`, truncate(s))
	case strings.Contains(plain, "//") || strings.Contains(plain+"/", "/./") || strings.Contains(plain+"/", "/../"):
		return "", fmt.Errorf("%q has an empty, . or .. segment; remove it", truncate(s))
	}
	return escapePath(strings.TrimSuffix(plain, "/")), nil
}

func escapePath(plain string) string {
	var escaped strings.Builder
	for _, c := range []byte(plain) {
		if PlainInPath(c) {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", c)
		}
	}
	return escaped.String()
}

// PlainInPath reports whether a byte stands unescaped in a path (RFC 3986,
// section 3.3). In a route's Path exactly these do.
func PlainInPath(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("/-._~!$&'()*+,;=:@", c) >= 0
}

func parseTarget(s string) (string, error) {
	if _, err := url.ParseRequestURI(s); err != nil || s[0] != '/' || strings.ContainsAny(s, " #") {
		return "", fmt.Errorf("%q is not a path; write one such as /healthz", truncate(s))
	}
	return s, nil
}
