package shim

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel"
)

// guardWebSockets keeps WebSocket requests over TLS from slipping past configure.
// net/http hands those to no registered protocol, but does call two fields for them.
func (h *Handle) guardWebSockets() {
	f := &h.fields
	f.oldProxy, f.proxyHook, f.dialHook = f.std.Proxy, h.proxy, h.dial
	f.std.Proxy = f.proxyHook
	if f.std.Dial == nil { //nolint:staticcheck // The deprecated field gives way to any dialer that a library sets.
		f.std.Dial = f.dialHook //nolint:staticcheck // So the hook goes there.
	}
}

func (h *Handle) proxy(req *http.Request) (*url.URL, error) {
	if req.URL != nil && req.URL.Scheme == "https" && httpguts.HeaderValuesContainsToken(req.Header["Upgrade"], "websocket") {
		s, err := h.started(req.Context())
		if err != nil {
			return nil, err
		}
		if name := s.outOfReach(); name != "" {
			return nil, fmt.Errorf("evenkeel: shim: net/http would send this WebSocket request without the %s that configure has set; "+
				"set it on the http.Transport, or give the WebSocket library an evenkeel.Transport", name)
		}
	}
	if h.fields.oldProxy == nil {
		return nil, nil
	}
	return h.fields.oldProxy(req)
}

func (h *Handle) dial(network, addr string) (net.Conn, error) {
	ctx := context.Background()
	s, err := h.started(ctx)
	switch {
	case err != nil:
		return nil, err
	case s.transport.Dialer != nil:
		return s.transport.Dialer.DialContext(ctx, network, addr)
	case s.transport.DialContext != nil && s.converted.DialContext == nil:
		return s.transport.DialContext(ctx, network, addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// outOfReach names a setting of configure's that decides which server is reached
// or trusted, and that net/http would not honour.
func (s *source) outOfReach() string {
	t := s.transport.Clone()
	changed := differences(s.converted, t)
	std := s.fields.std
	viaHook := std.DialContext == nil && sameFunc(std.Dial, s.fields.dialHook) //nolint:staticcheck // The hook is in the deprecated field.
	// The hook has no request's context to give.
	changed["Dialer"] = t.Dialer != nil && (t.Dialer.ControlContext != nil || !viaHook && (t.Dialer.Control != nil || t.Dialer.LocalAddr != nil || t.Dialer.Resolver != nil))
	changed["DialContext"] = changed["DialContext"] && t.DialContext != nil
	changed["Resolver"] = t.Resolver != nil && t.Resolver != evenkeel.Resolver(net.DefaultResolver)
	for _, name := range []string{
		"Proxy", "ProxyConnectHeader", "GetProxyConnectHeader", "OnProxyConnectResponse",
		"Dialer", "DialContext", "DialTLSContext", "TLSClientConfig", "Resolver",
	} {
		if changed[name] {
			return name
		}
	}
	return ""
}
