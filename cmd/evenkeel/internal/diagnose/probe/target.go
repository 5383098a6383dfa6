package probe

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// target is what to ask for. No error from this file quotes the URL or a
// header's value, since either may hold a credential.
type target struct {
	url    url.URL // It has no user or fragment.
	header http.Header
	// schemeGuessed is true if the user typed no scheme.
	schemeGuessed bool
	// mayHoldCredentials is true if the request may carry a credential.
	mayHoldCredentials bool
	// secrets are the strings that no output may hold.
	secrets []string
}

var (
	schemePrefix = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	// mistypedScheme would otherwise be read as a host named http or https.
	mistypedScheme = regexp.MustCompile(`(?i)^https?(:/[^/]|//|:?\\)`)
)

func parseTarget(raw string, headers []string) (*target, error) {
	t := &target{header: make(http.Header)}
	raw = strings.TrimSpace(strings.TrimPrefix(raw, "\uFEFF"))
	if mistypedScheme.MatchString(raw) {
		return nil, errors.New("the URL's scheme should end in ://, as in https://host:port/path")
	}
	t.schemeGuessed = !schemePrefix.MatchString(raw)
	if t.schemeGuessed {
		if addr, err := netip.ParseAddr(raw); err == nil && addr.Is6() {
			raw = "[" + raw + "]"
		}
		raw = "https://" + strings.TrimPrefix(raw, "//")
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("that is not a URL: it should look like https://host:port/path")
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the URL's scheme is %s, and only http and https can be probed", diagnose.Clean(u.Scheme))
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port is not between 1 and 65535")
	}
	u.Host, err = asciiHost(u)
	if err != nil {
		return nil, errors.New("the URL's host is not a valid name")
	}
	if t.schemeGuessed && u.Port() == "80" {
		u.Scheme = "http"
	}
	for i, line := range headers {
		if err := t.addHeader(line); err != nil {
			return nil, fmt.Errorf("header %d %w", i+1, err)
		}
	}
	t.mayHoldCredentials = len(headers) > 0 || u.User != nil || u.RawQuery != ""
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		t.secrets = append(t.secrets, u.User.Username(), password, basic)
		if t.header.Get("Authorization") == "" {
			t.header.Set("Authorization", "Basic "+basic)
		}
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		value := pair[strings.Index(pair, "=")+1:]
		plain, _ := url.QueryUnescape(value)
		t.secrets = append(t.secrets, value, plain)
	}
	if t.header.Get("User-Agent") == "" {
		t.header.Set("User-Agent", "evenkeel-probe")
	}
	u.User, u.Fragment = nil, ""
	t.url = *u
	return t, nil
}

func asciiHost(u *url.URL) (string, error) {
	if strings.HasPrefix(u.Host, "[") {
		return u.Host, nil
	}
	// Service names hold underscores, which the strict rules refuse.
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false)).ToASCII(u.Hostname())
	if err == nil && (strings.Trim(name, ".") == "" || !httpguts.ValidHostHeader(name)) {
		err = errors.ErrUnsupported
	}
	if u.Port() != "" {
		name = net.JoinHostPort(name, u.Port())
	}
	return name, err
}

// framing lists the headers that would change what is being measured.
var framing = []string{"Connection", "Content-Length", "Expect", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding", "Upgrade"}

func (t *target) addHeader(line string) error {
	name, value, found := strings.Cut(line, ":")
	name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
	switch {
	case !found || !httpguts.ValidHeaderFieldName(name):
		return errors.New(`should look like "Name: value"`)
	case !httpguts.ValidHeaderFieldValue(value):
		return errors.New("has a line break or a control character in its value")
	case slices.Contains(framing, name):
		return fmt.Errorf("is %s, which the probe must control", name)
	case name == "Host" && !httpguts.ValidHostHeader(value):
		return errors.New("is not a valid Host")
	}
	t.header.Add(name, value)
	if name != "Host" {
		t.secrets = append(t.secrets, value)
		t.secrets = append(t.secrets, strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(` ;,="`, r) })...)
	}
	return nil
}

func (t *target) secure() bool { return t.url.Scheme == "https" }

// peer returns the host and port to dial.
func (t *target) peer() string {
	port := t.url.Port()
	if port == "" {
		port = map[bool]string{true: "443", false: "80"}[t.secure()]
	}
	return net.JoinHostPort(t.url.Hostname(), port)
}

// authority returns the value for Host.
func (t *target) authority() string {
	if host := t.header.Get("Host"); host != "" {
		return host
	}
	return t.url.Host
}

// shownURL leaves out the query, where signed URLs keep their secret.
func (t *target) shownURL() string {
	u := t.url
	if u.RawQuery != "" {
		u.RawQuery = "..."
	}
	return u.String()
}

// sanitize makes a server's text safe to print, since it may repeat what we sent.
func (t *target) sanitize(text string) string {
	// A shorter value, such as the 1 of page=1, would match innocent text.
	const shortest = 4
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	for _, secret := range slices.SortedFunc(slices.Values(t.secrets), longestFirst) {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return diagnose.Clean(text)
}
