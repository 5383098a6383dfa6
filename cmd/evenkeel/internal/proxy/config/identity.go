package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// An Identity stands for some of the names that a certificate may have. It is a URI,
// which may end in "/*", or a DNS name in lower case, which may begin with "*.".
type Identity string

// IsURI reports whether a name is a URI, as no DNS name has a colon.
func IsURI(name string) bool { return strings.Contains(name, ":") }

// Matches reports whether id stands for a name from a certificate.
func (id Identity) Matches(name string) bool {
	pattern := string(id)
	if IsURI(pattern) != IsURI(name) {
		return false
	}
	if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
		rest, below := strings.CutPrefix(name, prefix)
		return below && plainSegments(rest)
	}
	if IsURI(pattern) {
		return name == pattern
	}
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return len(name) > len(suffix) && strings.EqualFold(name[len(name)-len(suffix):], suffix)
	}
	return strings.EqualFold(name, pattern)
}

// plainSegments reports whether no reading of a relative path leads out of its parent.
func plainSegments(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || segment == "." || segment == ".." || strings.ContainsAny(segment, `%?#\;`) {
			return false
		}
	}
	return true
}

// uriName is scheme://host/path, or a URN.
var uriName = regexp.MustCompile(`^(?i:[a-z][a-z0-9+.-]*://[^/]+|urn:.)`)

func parseIdentity(s string) (Identity, error) {
	if !IsURI(s) {
		name, err := parseHostPattern(s)
		if _, notIP := netip.ParseAddr(name); err != nil || notIP == nil {
			return "", fmt.Errorf(`%q is no URI or DNS name; write one such as spiffe://example.org/ns/shop/sa/cart, "spiffe://example.org/ns/shop/*" or cart.example.org`, truncate(s))
		}
		return Identity(name), nil
	}
	exact, wild := strings.CutSuffix(s, "/*")
	u, err := url.Parse(exact)
	switch {
	case strings.Contains(exact, "*"):
		return "", fmt.Errorf(`%q has a * that is not its whole last segment; write it as in "spiffe://example.org/ns/shop/*"`, truncate(s))
	case err != nil || !uriName.MatchString(exact) || strings.ContainsAny(exact, " ,?#{}"):
		return "", fmt.Errorf("%q is no URI name; write one such as spiffe://example.org/ns/shop/sa/cart, and several as a list", truncate(s))
	case strings.HasSuffix(exact, "/") && u.Scheme == "spiffe":
		return "", fmt.Errorf("%q ends in a slash, as no SPIFFE ID does; remove it, or add * for all that is below", truncate(s))
	case u.Scheme == "spiffe":
		u.Host = strings.ToLower(u.Host)
	}
	if wild {
		return Identity(u.String() + "/*"), nil
	}
	return Identity(u.String()), nil
}

// Callers are those whom a route lets in. Without Identities it has no list, and asks for no name.
type Callers struct {
	Identities []Identity
	place      Place
}

// Allow reports whether a caller that has proved these names is on the list.
func (c *Callers) Allow(names []string) bool {
	return slices.ContainsFunc(c.Identities, func(id Identity) bool { return slices.ContainsFunc(names, id.Matches) })
}

func (c *Callers) decode(n node) {
	c.place = n.place()
	list(&c.Identities, parseIdentity)(n)
}

// checkCallers refuses allow_callers where no caller could prove a name, or where
// the file does not say which authority's word is taken for it.
func checkCallers(n node, l Listener) {
	authorities := l.TLS.authorities()
	for _, r := range l.Routes {
		n.key, n.line = "allow_callers", r.Callers.place.Line
		switch {
		case r.Callers.Identities == nil:
		case len(authorities) == 0:
			n.failf("callers are known by their certificates, and this listener asks for none; give it tls with client_ca")
		case len(authorities) > 1 && r.Hosts == nil:
			n.failf("each of this listener's %d client_ca files could vouch for these names; give the route hosts, so that only theirs counts", len(authorities))
		}
	}
}

// decodeServerName reads the name that a server must prove, which may be a URI.
func (t *TLS) decodeServerName(n node) {
	value(&t.ServerName, func(s string) (_ string, err error) {
		if !IsURI(s) {
			return parseName(s)
		}
		t.ServerURI, err = parseIdentity(s)
		return "", err
	})(n)
}

// requireURI makes c accept a server by a URI name, in place of its host's name.
func requireURI(c *tls.Config, want Identity) {
	roots := c.RootCAs
	c.InsecureSkipVerify = true // It is the only way to leave the host's name out.
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if err := verifyURI(state.PeerCertificates, roots, want); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	// Without a cache of ours a transport would not resume. That is safe here, since
	// the certificate of a resumed session is verified again.
	c.ClientSessionCache = tls.NewLRUClientSessionCache(0)
}

// verifyURI takes a server's chain, which crypto/tls never leaves empty.
func verifyURI(chain []*x509.Certificate, roots *x509.CertPool, want Identity) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	var names []string
	for _, uri := range chain[0].URIs {
		names = append(names, uri.String())
	}
	if !slices.ContainsFunc(names, want.Matches) {
		return fmt.Errorf("the certificate's URI names are %q, not %s", names, want)
	}
	return nil
}

// Guarded reports whether a route turns some callers away, so that none of its
// requests may be allowed to slip to another route.
func (r *Route) Guarded() bool { return r.Auth != nil || r.Callers.Identities != nil }
