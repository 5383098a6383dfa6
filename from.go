package evenkeel

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"evenkeel.example/evenkeel/internal/dial"
)

// From returns a Transport with the proxy, TLS settings, dialers, protocols and
// limits of old. A nil Proxy stays direct, and a nil old gives the zero value.
// The idle counts are dropped, and set-up and idle timeouts that old leaves at
// zero get this package's defaults. The result's fields may be changed before
// its first use; later changes to old have no effect on it.
//
// If old has a protocol of its own in TLSNextProto, every request fails with an
// error that says so. Schemes added with RegisterProtocol cannot be seen, and
// are refused as unsupported.
func From(old *http.Transport) *Transport {
	if old == nil {
		return &Transport{}
	}
	// Clone waits for net/http's own first-use changes to the fields.
	same := old.Clone()
	t := &Transport{
		Proxy:                  same.Proxy,
		OnProxyConnectResponse: same.OnProxyConnectResponse,
		ProxyConnectHeader:     same.ProxyConnectHeader,
		GetProxyConnectHeader:  same.GetProxyConnectHeader,
		DialContext:            either(same.DialContext, same.Dial),       //nolint:staticcheck // The old transport may use the deprecated field.
		DialTLSContext:         either(same.DialTLSContext, same.DialTLS), //nolint:staticcheck // This field is deprecated too.
		TLSClientConfig:        same.TLSClientConfig,
		Protocols:              same.Protocols,
		HTTP2:                  same.HTTP2,
		TLSHandshakeTimeout:    same.TLSHandshakeTimeout,
		IdleConnTimeout:        same.IdleConnTimeout,
		ResponseHeaderTimeout:  same.ResponseHeaderTimeout,
		ExpectContinueTimeout:  same.ExpectContinueTimeout,
		MaxConnsPerHost:        same.MaxConnsPerHost,
		MaxResponseHeaderBytes: same.MaxResponseHeaderBytes,
		WriteBufferSize:        same.WriteBufferSize,
		ReadBufferSize:         same.ReadBufferSize,
		DisableKeepAlives:      same.DisableKeepAlives,
		DisableCompression:     same.DisableCompression,
	}
	if t.Proxy == nil {
		t.Proxy = http.ProxyURL(nil)
	}
	// By now net/http has put "h2" here if, by all of its rules, it speaks it.
	_, speaksHTTP2 := old.TLSNextProto["h2"]
	if old.TLSNextProto == nil {
		// It has not if https is registered, as it is by package shim. The clone tells.
		same.CloseIdleConnections()
		_, speaksHTTP2 = same.TLSNextProto["h2"]
	}
	if t.Protocols == nil {
		t.Protocols = new(http.Protocols)
		t.Protocols.SetHTTP1(true)
		t.Protocols.SetHTTP2(speaksHTTP2)
	}
	for name := range old.TLSNextProto {
		if name != "h2" && name != "unencrypted_http2" {
			t.unusable = fmt.Errorf("evenkeel: cannot honour Transport.TLSNextProto[%q]: only HTTP/1.1 and HTTP/2 are spoken", name)
		}
	}
	return t
}

// either prefers the hook that takes a context, as net/http does.
func either(withContext dial.Func, without func(network, addr string) (net.Conn, error)) dial.Func {
	if withContext != nil || without == nil {
		return withContext
	}
	return func(_ context.Context, network, addr string) (net.Conn, error) { return without(network, addr) }
}
