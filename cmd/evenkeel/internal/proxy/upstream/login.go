package upstream

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// A login is a connection on which NTLM or Negotiate has been spoken. These
// schemes log in the connection and not the request (RFC 4559, section 6), so
// it is in no pool: it has a transport to itself, and serves one caller.
//
// An HTTP/1 caller keeps it until its own connection closes. On HTTP/2 and
// HTTP/3 one connection may carry the requests of many users, so there a login
// is kept only from one leg to the next, and ends with the request that it lets in.
type login struct {
	key       loginKey
	caller    Caller
	transport *evenkeel.Transport
	addr      atomic.Pointer[netip.AddrPort] // It is the address that was dialled, or nil through an egress proxy.
}

// loginKey tells one caller's logins apart.
type loginKey struct {
	protocol    config.Protocol
	multiplexed bool
	host, uri   string // They are set for a multiplexed caller, since each leg repeats them.
}

// takeLogin returns the login for a request, for it alone until endLogin, or
// nil if the request may share a connection.
func (c *Client) takeLogin(caller Caller, in *inbound.Request, sent http.Header, protocol config.Protocol) *login {
	key := loginKey{protocol: protocol, multiplexed: in.Major > 1}
	logsIn := hasLoginToken(sent["Authorization"]) || hasLoginToken(sent["Proxy-Authorization"])
	if key.multiplexed {
		if !logsIn {
			return nil
		}
		key.host, key.uri = in.Host, in.Target
	}
	if l := c.logins.take(caller, key); l != nil {
		if addr := l.addr.Load(); addr == nil || c.discovery == nil || c.discovery.hasAddress(*addr) {
			return l
		}
		l.transport.Close()
	}
	if !logsIn {
		return nil
	}
	return c.newLogin(caller, key)
}

func (c *Client) endLogin(l *login, res *http.Response) {
	continues := res != nil && res.StatusCode == http.StatusUnauthorized && hasLoginToken(res.Header["Www-Authenticate"])
	if continues || !l.key.multiplexed {
		c.logins.put(l)
	} else {
		l.transport.Close()
	}
}

// newLogin makes a transport that never leaves its one connection by choice.
// With a dial function and no resolver, it does not balance over addresses.
func (c *Client) newLogin(caller Caller, key loginKey) *login {
	t := newTransport(c.config, key.protocol, c.tls)
	t.MaxConnsPerHost, t.MaxConnAge, t.IdleConnTimeout, t.DisableSalvage = 1, -1, -1, true
	l := &login{key: key, caller: caller, transport: t}
	switch {
	case c.Dialer != nil:
		t.DialContext = c.Dialer.DialContext
	case c.tunnelled != nil: // An egress proxy that reads requests pools its own connections.
		t.DialContext = c.egress.tunnel
	case c.egress != egress{}:
		t.Proxy = c.egress.proxy
	default:
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, addr, err := c.dialAny(ctx)
			if err == nil {
				l.addr.Store(&addr)
			}
			return conn, err
		}
	}
	return l
}

// loginSchemes are those that log in a connection.
var loginSchemes = [...]string{"NTLM", "Negotiate", "Nego2", "Kerberos"}

// hasLoginToken reports whether any credentials or challenge among values is a
// leg of a connection's login. A scheme's bare name is only an offer.
func hasLoginToken(values []string) bool {
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			for _, scheme := range loginSchemes {
				if len(item) > len(scheme) && strings.EqualFold(item[:len(scheme)], scheme) {
					return true
				}
			}
		}
	}
	return false
}
