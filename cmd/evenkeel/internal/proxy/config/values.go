package config

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

func parseVersion(s string) (int, error) {
	if s != "1" {
		return 0, fmt.Errorf("this proxy reads version 1, not %q; write 1 or remove the key", truncate(s))
	}
	return 1, nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("write true or false, not %q", truncate(s))
}

func parseDuration(s string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		return 0, fmt.Errorf("%[1]s has no unit; write %[1]ss or %[1]sms", truncate(s))
	}
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(s), "")))
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a duration above zero; write one such as 250ms, 5s or 2m", truncate(s))
	}
	return d, nil
}

// parseDelay is parseDuration for a wait that may be zero.
func parseDelay(s string) (time.Duration, error) {
	if d, err := time.ParseDuration(s); err == nil && d == 0 {
		return 0, nil
	}
	return parseDuration(s)
}

// parseTimeout is parseDuration for a limit that may be switched off.
func parseTimeout(s string) (time.Duration, error) {
	if strings.EqualFold(s, "none") {
		return None, nil
	}
	if d, err := time.ParseDuration(s); err == nil && d == 0 {
		return 0, errors.New("zero is not a timeout; write none to switch it off")
	}
	return parseDuration(s)
}

func between(low, high int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("write a whole number from %d to %d, not %q", low, high, truncate(s))
		}
		return n, nil
	}
}

var parseCount = between(1, 1_000_000_000)

func parseRate(s string) (float64, error) {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(f) || f <= 0 || f > 1e9 {
		return 0, fmt.Errorf("write a number above zero, such as 100 or 0.5, not %q", truncate(s))
	}
	return f, nil
}

func parseShare(s string) (float64, error) {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(f) || f < 0 || f > 1 {
		return 0, fmt.Errorf("write a number from 0 to 1, such as 0.01, not %q", truncate(s))
	}
	return f, nil
}

// namePattern leaves the length out: a counted repeat of these classes compiles to 4 MB.
var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]*$`)

func parseName(s string) (string, error) {
	if !namePattern.MatchString(s) || utf8.RuneCountInString(s) > 100 {
		return "", fmt.Errorf("%q is not a name; use up to 100 letters, digits, dots, hyphens and underscores", truncate(s))
	}
	return s, nil
}

// oneOf accepts one of the names of a kind of thing.
func oneOf(kind string, names []string) func(string) (string, error) {
	return func(s string) (string, error) {
		if !slices.Contains(names, s) {
			return "", fmt.Errorf("there is no %s %q; %s", kind, truncate(s), suggest(s, names))
		}
		return s, nil
	}
}

func parseProtocol(s string) (Protocol, error) {
	p, err := oneOf("protocol", []string{string(Auto), string(HTTP1), string(HTTP2)})(strings.ToLower(s))
	return Protocol(p), err
}

// http3For reads when to use HTTP/3 with a URL, which is nil if it was invalid.
func http3For(to *url.URL) func(string) (HTTP3, error) {
	return func(s string) (HTTP3, error) {
		if on, err := parseBool(s); err == nil && !on {
			return HTTP3Off, nil
		} else if err == nil {
			s = string(HTTP3Auto)
		}
		mode, err := oneOf("choice", []string{string(HTTP3Off), string(HTTP3Auto), string(HTTP3Known), string(HTTP3Always)})(strings.ToLower(s))
		if err == nil && to != nil && to.Scheme != "https" {
			err = errors.New("HTTP/3 needs TLS; begin the upstream's URL with https://, or turn this off")
		}
		return HTTP3(mode), err
	}
}

// methodName is narrower than HTTP's token, which would take GET|POST for a name.
var methodName = regexp.MustCompile(`^[A-Z0-9][A-Z0-9_-]*$`)

func parseMethod(s string) (string, error) {
	method := strings.ToUpper(s)
	if !methodName.MatchString(method) || method == "ANY" || method == "ALL" {
		return "", fmt.Errorf("%q is not a method; write a list such as [GET, POST], or remove the key to match all", truncate(s))
	}
	if method == http.MethodConnect {
		return "", errors.New("CONNECT is never forwarded; remove it")
	}
	return method, nil
}

// reserved are the headers that frame a message or steer it between proxies.
var reserved = []string{
	"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Proxy-Connection",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Via",
}

func parseAuthHeader(s string) (string, error) {
	name := http.CanonicalHeaderKey(s)
	if !httpguts.ValidHeaderFieldName(s) || strings.Contains(s, "*") {
		return "", fmt.Errorf("%q is not a header's name; give each in full, such as X-User-Id", truncate(s))
	}
	if slices.Contains(reserved, name) {
		return "", fmt.Errorf("%s belongs to the connection and cannot come from the auth service; remove it", name)
	}
	return name, nil
}
