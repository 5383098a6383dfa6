package inbound

import (
	"crypto/tls"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/route"
)

// Caller is the name that the caller's certificate proves: its first URI name, or
// else its first DNS name. It is visible ASCII, and empty if nothing is proved.
func (c *Conn) Caller() string {
	if len(c.names) == 0 {
		return ""
	}
	return c.names[0]
}

// CallerNames are all such names, the URIs first, as far as they hold for a request
// to host: one host's client_ca cannot vouch for another's callers. Nothing may write to them.
func (c *Conn) CallerNames(host string) []string {
	if s := c.security.sites; s != nil && s.rivals &&
		s.forServerName(route.BareHost(host))[0].peerSum != s.forServerName(c.serverName)[0].peerSum {
		return nil
	}
	return c.names
}

func (c *Conn) noteHandshake(state tls.ConnectionState) {
	c.names, c.serverName = provenNames(state), state.ServerName
}

// provenNames returns the URI and DNS names of a verified client certificate, but
// for those that could not stand in a header, or would pass for the other kind.
func provenNames(state tls.ConnectionState) (names []string) {
	if len(state.VerifiedChains) == 0 {
		return nil
	}
	leaf := state.VerifiedChains[0][0]
	for _, uri := range leaf.URIs {
		if uri.Scheme != "" {
			names = append(names, uri.String())
		}
	}
	for _, name := range leaf.DNSNames {
		if !config.IsURI(name) {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' })
	})
}
