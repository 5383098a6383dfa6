package inbound

import (
	"crypto/sha256"
	"crypto/tls"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
)

// sites are a listener's certificates, when it has several.
type sites struct {
	byName map[string][]*site // The keys are names, wildcards and IP addresses.
	first  *site              // It serves the names that no certificate has.
	mixed  bool               // They do not all ask the same of callers.
	rivals bool               // They have more than one client_ca.
}

// A site is one certificate, and what it asks of callers.
type site struct {
	config, quicConfig *tls.Config
	peerSum            [sha256.Size]byte
}

func newSites(all []config.Material) *sites {
	s := &sites{byName: map[string][]*site{}}
	authorities := map[[sha256.Size]byte]bool{}
	for _, m := range all {
		// Each seals tickets with keys of its own, so that a session cannot be
		// resumed under another's name.
		c := m.Config.Clone()
		c.NextProtos = protocols
		next := &site{c, forQUIC(c), m.PeerSum}
		c.WrapSession, c.UnwrapSession = c.EncryptTicket, c.DecryptTicket
		if s.first == nil {
			s.first = next
		}
		s.mixed = s.mixed || next.peerSum != s.first.peerSum
		if c.ClientCAs != nil {
			authorities[m.PeerSum] = true
		}
		leaf := c.Certificates[0].Leaf
		names := slices.Clone(leaf.DNSNames)
		for _, ip := range leaf.IPAddresses {
			names = append(names, ip.String())
		}
		for _, name := range names {
			name = strings.ToLower(name)
			s.byName[name] = append(s.byName[name], next)
		}
	}
	s.rivals = len(authorities) > 1
	return s
}

// named returns the sites for a name in lower case: those that have it, or else
// those with the longest wildcard above it. Like a route's, that is at any depth.
func (s *sites) named(name string) []*site {
	found := s.byName[name]
	for more := true; found == nil && more; {
		_, name, more = strings.Cut(name, ".")
		found = s.byName["*."+name]
	}
	return found
}

func (s *sites) forServerName(name string) []*site {
	if found := s.named(strings.ToLower(name)); found != nil {
		return found
	}
	return []*site{s.first}
}

// choose prefers a certificate that the caller can use, as when a name has both RSA and ECDSA.
// What is asked of the caller depends on the name alone.
func (s *sites) choose(hello *tls.ClientHelloInfo) *site {
	found := s.forServerName(hello.ServerName)
	for _, candidate := range found {
		if len(found) > 1 && candidate.peerSum == found[0].peerSum && hello.SupportsCertificate(&candidate.config.Certificates[0]) == nil {
			return candidate
		}
	}
	return found[0]
}

func (s *sites) configFor(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	return s.choose(hello).config, nil
}

// Misdirected reports whether a request is for a host whose client_ca its caller
// has avoided, by naming another host in the handshake.
func (c *Conn) Misdirected(host string) bool {
	s := c.security.sites
	if s == nil || !s.mixed {
		return false
	}
	wanted := s.named(route.BareHost(host))
	return wanted != nil && wanted[0].config.ClientCAs != nil && wanted[0].peerSum != s.forServerName(c.serverName)[0].peerSum
}
