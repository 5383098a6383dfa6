package shim

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"evenkeel.example/evenkeel"
)

type (
	proxyFunc = func(*http.Request) (*url.URL, error)
	dialFunc  = func(network, addr string) (net.Conn, error)
)

// fields reads the transport that the library holds.
type fields struct {
	std *http.Transport
	// filled is the TLSClientConfig that it began with, if old spoke HTTP/2 unasked.
	// A config of the user's own would turn that off.
	filled *tls.Config
	// These hooks for WebSockets may be in std, where they stand for oldProxy and nil.
	proxyHook, oldProxy proxyFunc
	dialHook            dialFunc
}

// An occasion is when net/http reads a field. To read one at any other time could
// race with a program that is correct with net/http.
type occasion int

const (
	eachRequest occasion = iota
	eachConn
	eachSecureConn
)

func occasionOf(field string) occasion {
	switch field {
	case "Proxy", "DisableKeepAlives", "DisableCompression", "MaxIdleConnsPerHost", "MaxConnsPerHost", "IdleConnTimeout",
		"ResponseHeaderTimeout", "ExpectContinueTimeout", "MaxResponseHeaderBytes":
		return eachRequest
	case "TLSClientConfig", "TLSHandshakeTimeout", "TLSNextProto", "ForceAttemptHTTP2", "DialTLS", "DialTLSContext":
		return eachSecureConn
	}
	return eachConn
}

// A reading is a private copy of the fields. It never changes.
type reading struct {
	*http.Transport
	proxy proxyFunc      // This was in the field, even if it is our hook.
	roots *x509.CertPool // The copy's RootCAs was made from this.
}

// sameForRequests reports whether the fields of eachRequest are as they were.
func (f *fields) sameForRequests(last reading) bool {
	std := f.std
	return sameFunc(std.Proxy, last.proxy) && std.DisableKeepAlives == last.DisableKeepAlives &&
		std.DisableCompression == last.DisableCompression && std.MaxIdleConnsPerHost == last.MaxIdleConnsPerHost &&
		std.IdleConnTimeout == last.IdleConnTimeout && std.ResponseHeaderTimeout == last.ResponseHeaderTimeout &&
		std.ExpectContinueTimeout == last.ExpectContinueTimeout && std.MaxResponseHeaderBytes == last.MaxResponseHeaderBytes &&
		std.MaxConnsPerHost == last.MaxConnsPerHost
}

// read takes the fields of an occasion and of the more frequent ones, and the rest from last.
func (f *fields) read(last reading, upTo occasion) reading {
	now := reading{new(http.Transport), f.std.Proxy, last.roots}
	copyFields(now.Transport, f.std, func(name string) bool { return occasionOf(name) <= upTo })
	copyFields(now.Transport, last.Transport, func(name string) bool { return occasionOf(name) > upTo })
	if sameFunc(now.Proxy, f.proxyHook) {
		now.Proxy = f.oldProxy
	}
	if upTo < eachConn {
		return now
	}
	if sameFunc(now.Dial, f.dialHook) {
		now.Dial = nil
	}
	now.ProxyConnectHeader = now.ProxyConnectHeader.Clone()
	if now.Protocols != nil {
		now.Protocols = new(*now.Protocols)
	}
	if now.HTTP2 != nil {
		now.HTTP2 = new(*now.HTTP2)
	}
	if upTo < eachSecureConn {
		return now
	}
	config := now.TLSClientConfig
	ownDialer := now.DialContext != nil || now.DialTLSContext != nil || now.Dial != nil || now.DialTLS != nil
	now.ForceAttemptHTTP2 = now.ForceAttemptHTTP2 || config == f.filled && config != nil && !ownDialer
	now.TLSNextProto = maps.Clone(now.TLSNextProto)
	now.TLSClientConfig, now.roots = cloneTLS(config), nil
	if config != nil {
		now.roots = config.RootCAs
	}
	return now
}

// cloneTLS also copies what Clone would share and a program may change in place,
// since a handshake that no request waits for could be reading it just then.
func cloneTLS(config *tls.Config) *tls.Config {
	if config == nil {
		return nil
	}
	config = config.Clone()
	config.Certificates, config.NextProtos = slices.Clone(config.Certificates), slices.Clone(config.NextProtos)
	config.CipherSuites, config.CurvePreferences = slices.Clone(config.CipherSuites), slices.Clone(config.CurvePreferences)
	config.EncryptedClientHelloConfigList = slices.Clone(config.EncryptedClientHelloConfigList)
	if config.RootCAs != nil {
		config.RootCAs = config.RootCAs.Clone()
	}
	return config
}

// convert returns a Transport that shares nothing changeable with r.
func (r reading) convert() *evenkeel.Transport {
	std := new(http.Transport) // From uses it, upon which net/http changes some fields.
	copyFields(std, r.Transport, func(string) bool { return true })
	std.TLSClientConfig, std.TLSNextProto = cloneTLS(r.TLSClientConfig), maps.Clone(r.TLSNextProto)
	t := evenkeel.From(std)
	t.DisableKeepAlives = r.DisableKeepAlives || r.MaxIdleConnsPerHost < 0
	return t
}

// copyFields copies the exported fields that are chosen.
func copyFields[T any](to, from *T, chosen func(name string) bool) {
	for field, value := range reflect.ValueOf(to).Elem().Fields() {
		if field.IsExported() && chosen(field.Name) {
			value.Set(reflect.ValueOf(from).Elem().FieldByIndex(field.Index))
		}
	}
}
