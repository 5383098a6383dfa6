package dial

import (
	"net/url"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// HostPort gives the name and port to dial for a URL.
func HostPort(u *url.URL) (host, port string) {
	host, port = u.Hostname(), u.Port()
	for i := range len(host) {
		if host[i] >= utf8.RuneSelf {
			if ascii, err := idna.Lookup.ToASCII(host); err == nil {
				host = ascii
			}
			break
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
