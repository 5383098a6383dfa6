// Package shim puts Evenkeel beneath libraries that insist on an [*http.Transport]:
//
//	http.DefaultTransport, _ = shim.From(nil)
//
// The result is a real one, which a library may go on changing. Its settings are
// read at its first request. Later changes count as they do in net/http: Proxy
// and the limits on a request from the next request, and dialers and TLS settings
// from the next connection.
//
// # What stays with net/http
//
// A Clone of the result is plain net/http with the same fields, as is a
// connection from its NewClientConn. [Handle.Stats] shows whether a library's
// requests really pass through Evenkeel.
//
// net/http also keeps WebSocket requests over TLS to itself, and sends them by the
// result's fields. They do pass through a Dialer that configure has set. If
// configure has changed the way to a server otherwise, they fail with an error
// that names the setting.
package shim

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/message"
)

// From returns a new transport with the settings of old, whose http and https
// requests go through Evenkeel. A nil old stands for the settings of
// [http.DefaultTransport], less its dialer. Later changes to old have no effect.
//
// At the first request, the result's fields are converted as by [evenkeel.From],
// and then each configure may change what that gave. It may keep the Transport, to
// call its methods later. It must not wait for a request through the result.
func From(old *http.Transport, configure ...func(*evenkeel.Transport)) (*http.Transport, *Handle) {
	h := &Handle{configure: slices.Clone(configure), ready: make(chan struct{})}
	std, speaksHTTP2 := copyOf(old)
	h.fields.std = std
	if speaksHTTP2 {
		h.fields.filled = std.TLSClientConfig
	}
	if len(configure) > 0 {
		h.guardWebSockets()
	}
	std.RegisterProtocol("http", registered{relay{h}})
	std.RegisterProtocol("https", registered{relay{h}})
	return std, h
}

// copyOf returns an unused transport with the settings of old. Where net/http
// would turn HTTP/2 on by itself, it has also filled in TLSClientConfig, which
// libraries count on.
func copyOf(old *http.Transport) (std *http.Transport, speaksHTTP2 bool) {
	if old == nil {
		std, speaksHTTP2 = copyOf(defaultTransport())
		std.DialContext, std.Dial = nil, nil //nolint:staticcheck // The deprecated field is a dialer too.
		return std, speaksHTTP2
	}
	std = old.Clone()
	if old.TLSNextProto["h2"] == nil || std.TLSNextProto != nil || std.TLSClientConfig == nil {
		return std, false
	}
	// net/http added these. They would break a clone that does not speak HTTP/2.
	if slices.Equal(std.TLSClientConfig.NextProtos, []string{"h2", "http/1.1"}) {
		std.TLSClientConfig.NextProtos = nil
	}
	return std, true
}

func defaultTransport() *http.Transport {
	if std, ok := http.DefaultTransport.(*http.Transport); ok {
		return std
	}
	// The program has put another type there, so these are the values that it began with.
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConns: 100,
		IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 10 * time.Second, ExpectContinueTimeout: time.Second,
	}
}

// A Handle is the Evenkeel side of a transport that [From] has returned.
type Handle struct {
	fields    fields
	configure []func(*evenkeel.Transport)

	starting atomic.Bool
	ready    chan struct{}          // It is closed once configure has returned or panicked.
	source   atomic.Pointer[source] // It is nil until configure has returned.
}

// Stats describes the requests that have gone through Evenkeel. It has no origins
// before the first, and does not cause the settings to be read.
func (h *Handle) Stats() evenkeel.Stats {
	if s := h.source.Load(); s != nil {
		return s.transport.Stats()
	}
	return new(evenkeel.Transport).Stats()
}

var errConfigure = errors.New("evenkeel: shim: configure has panicked")

// started reads the settings and runs configure, or waits for the call that does.
func (h *Handle) started(ctx context.Context) (*source, error) {
	if s := h.source.Load(); s != nil {
		return s, nil
	}
	if h.starting.CompareAndSwap(false, true) {
		defer close(h.ready)
		s := newSource(&h.fields, h.configure)
		h.source.Store(s)
		return s, nil
	}
	select {
	case <-h.ready:
	case <-ctx.Done():
		return nil, message.ContextError(ctx)
	}
	if s := h.source.Load(); s != nil {
		return s, nil
	}
	return nil, errConfigure
}

// registered has the one shape to which net/http forwards CloseIdleConnections: a
// struct whose only field is exported and has that method.
type registered struct{ Relay relay }

func (r registered) RoundTrip(req *http.Request) (*http.Response, error) {
	s, err := r.Relay.handle.started(req.Context())
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	return s.transport.RoundTrip(withOwnBody(req))
}

type relay struct{ handle *Handle }

func (r relay) CloseIdleConnections() {
	if s := r.handle.source.Load(); s != nil {
		s.transport.CloseIdleConnections()
	}
}

// withOwnBody takes off the wrapper that net/http puts on a body. It would hide
// that the body is in memory or in a file, which decides how that is sent.
func withOwnBody(req *http.Request) *http.Request {
	if req.Body == nil {
		return req
	}
	wrapper := reflect.Indirect(reflect.ValueOf(req.Body))
	if wrapper.Kind() != reflect.Struct || wrapper.Type().Name() != "readTrackingBody" || wrapper.Type().PkgPath() != "net/http" {
		return req
	}
	if field := wrapper.Field(0); field.CanInterface() {
		if body, ok := reflect.TypeAssert[io.ReadCloser](field); ok {
			req = new(*req)
			req.Body = body
		}
	}
	return req
}
