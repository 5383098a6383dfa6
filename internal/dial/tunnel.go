package dial

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"

	"evenkeel.example/evenkeel/internal/message"
)

// tunnelTimeout is net/http's.
const tunnelTimeout = time.Minute

// CheckProxy refuses a proxy that cannot be used.
func CheckProxy(u *url.URL) error {
	var err error
	switch u.Scheme {
	case "http", "https", "socks5", "socks5h", "":
		err = CheckHost(u)
	default:
		err = fmt.Errorf("unsupported proxy scheme %q", u.Scheme)
	}
	if err != nil {
		return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	return nil
}

// IsSOCKS reports whether the proxy speaks SOCKS5 and not HTTP.
func IsSOCKS(u *url.URL) bool { return strings.HasPrefix(u.Scheme, "socks5") }

// ProxyAuthorization is the header value for the proxy's userinfo, if it has any.
func ProxyAuthorization(u *url.URL) string {
	if u.User == nil {
		return ""
	}
	password, _ := u.User.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
}

// tunnel asks the proxy for a path to the origin.
func (s *setup) tunnel(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tunnelTimeout)
	defer cancel()
	raw := s.Raw
	stop := context.AfterFunc(ctx, func() { discard(raw) })
	var err error
	if IsSOCKS(s.Proxy) {
		err = s.socks(ctx)
	} else {
		err = s.connect(ctx)
	}
	if !stop() {
		return ctx.Err()
	}
	s.Link.TLS = nil // That state was the proxy's.
	return err
}

// dialled offers the conn that we already have to package proxy.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func (s *setup) socks(ctx context.Context) error {
	var auth *proxy.Auth
	if user := s.Proxy.User; user != nil {
		auth = &proxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	client, err := proxy.SOCKS5("tcp", s.FirstHop(), auth, dialled{s.Conn})
	if err != nil {
		return err
	}
	err = ctx.Err()
	if err == nil {
		_, err = client.Dial("tcp", s.Target()) // A cancel interrupts it by closing the conn.
	}
	return err
}

func (s *setup) connect(ctx context.Context) error {
	header := s.ProxyConnectHeader
	if s.GetProxyConnectHeader != nil {
		var err error
		header, err = s.GetProxyConnectHeader(ctx, s.Proxy, s.Target())
		if err != nil {
			return err
		}
	}
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: s.Target()}, Host: s.Target(), Header: header.Clone()}
	if req.Header == nil {
		req.Header = make(http.Header)
	}
	if auth := ProxyAuthorization(s.Proxy); auth != "" {
		req.Header.Set("Proxy-Authorization", auth)
	}
	if err := req.Write(s.Conn); err != nil {
		return err
	}
	limit := message.HeadLimit(s.MaxResponseHeaderBytes)
	limited := &io.LimitedReader{R: s.Conn, N: limit}
	buffered := bufio.NewReader(limited)
	resp, err := http.ReadResponse(buffered, req)
	for err == nil && resp.StatusCode < http.StatusOK && resp.StatusCode != http.StatusSwitchingProtocols {
		resp, err = http.ReadResponse(buffered, req)
	}
	if err != nil {
		if limited.N <= 0 {
			return fmt.Errorf("net/http: proxy's CONNECT response headers exceeded %d bytes: %w", limit, err)
		}
		return err
	}
	if s.OnProxyConnectResponse != nil {
		if err := s.OnProxyConnectResponse(ctx, s.Proxy, req, resp); err != nil {
			return err
		}
	}
	if resp.StatusCode != http.StatusOK {
		_, reason, _ := strings.Cut(resp.Status, " ")
		return errors.New(cmp.Or(reason, "unknown status code"))
	}
	// An HTTP/2 server in cleartext may speak first; a TLS server cannot.
	if early, _ := buffered.Peek(buffered.Buffered()); len(early) > 0 && !s.Route.TLS {
		s.Conn = prefixed{s.Conn, io.MultiReader(bytes.NewReader(early), s.Conn)}
	}
	return nil
}

// prefixed is a conn of which some bytes were read too soon.
type prefixed struct {
	net.Conn
	all io.Reader
}

func (p prefixed) Read(b []byte) (int, error) { return p.all.Read(b) }
