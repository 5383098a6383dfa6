package dial

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// HostPort gives the name and port to dial for a URL.
func HostPort(u *url.URL) (host, port string) {
	host, port = u.Hostname(), u.Port()
	if !isASCII(host) {
		if ascii, err := idna.Lookup.ToASCII(host); err == nil {
			host = ascii
		}
	}
	if port != "" {
		return host, port
	}
	switch u.Scheme {
	case "https":
		return host, "443"
	case "socks5", "socks5h":
		return host, "1080"
	}
	return host, "80"
}

// CheckHost refuses a URL whose host has a label that IDNA maps to nothing, as
// it does a soft hyphen. What is left is another name, or the empty one, which
// dialers and proxies take for their own machine.
func CheckHost(u *url.URL) error {
	if isASCII(u.Host) {
		return nil
	}
	// A name that IDNA refuses is checked too, as whoever gets it may be more lenient.
	mapped, _ := idna.Lookup.ToASCII(u.Hostname())
	if slices.Contains(strings.Split(strings.TrimSuffix(mapped, "."), "."), "") {
		return fmt.Errorf("http: invalid host %+q: IDNA maps it to a name with an empty label", u.Hostname())
	}
	return nil
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
