package shim

import (
	"crypto/tls"
	"net/http"
	"slices"
	"sync"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/follow"
)

// source keeps a Transport's settings in step with the fields that the library
// holds. What configure has set stands until the library changes that very field.
type source struct {
	fields    *fields
	transport *evenkeel.Transport
	converted *evenkeel.Transport // These were the settings before configure.

	// mu guards the rest. The fields are read under it, and only while a request
	// is under way: after the last, the program may be writing them.
	mu       sync.Mutex
	requests int
	last     reading
	settings *evenkeel.Transport // These are in force. It is nil while configure runs.
}

func newSource(f *fields, configure []func(*evenkeel.Transport)) *source {
	s := &source{fields: f, last: f.read(reading{}, eachSecureConn)}
	s.transport = s.last.convert()
	s.converted = s.transport.Clone()
	s.converted.TLSClientConfig = cloneTLS(s.transport.TLSClientConfig)
	follow.Attach(s.transport, s)
	for _, change := range configure {
		if change != nil {
			change(s.transport)
		}
	}
	settings := s.transport.Clone()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
	return s
}

// Begin implements follow.Source.
func (s *source) Begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if !s.fields.sameForRequests(s.last) {
		s.update(eachRequest)
	}
}

// End implements follow.Source.
func (s *source) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests--
}

// BeforeConn implements follow.Source.
func (s *source) BeforeConn(secure bool) (current bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.requests == 0:
		return false
	case secure:
		s.update(eachSecureConn)
	default:
		s.update(eachConn)
	}
	return true
}

// renamed has the fields that bear on a setting of another name.
var renamed = map[string]string{
	"Dial": "DialContext", "DialTLS": "DialTLSContext", "TLSNextProto": "Protocols", "MaxIdleConnsPerHost": "DisableKeepAlives",
}

// update reads the fields of an occasion, and puts into force what has changed.
func (s *source) update(upTo occasion) {
	if s.settings == nil {
		return
	}
	last, now := s.last, s.fields.read(s.last, upTo)
	changed, changedTLS := differences(last.Transport, now.Transport), differences(last.TLSClientConfig, now.TLSClientConfig)
	if now.roots != last.roots { // Equal pools may differ in their constraints.
		changed["TLSClientConfig"], changedTLS["RootCAs"] = true, true
	}
	// net/http too settles once whether to attempt HTTP/2, and idle conns are not counted here.
	delete(changed, "ForceAttemptHTTP2")
	delete(changed, "MaxIdleConns")
	if last.MaxIdleConnsPerHost < 0 == (now.MaxIdleConnsPerHost < 0) {
		delete(changed, "MaxIdleConnsPerHost")
	}
	s.last = now
	if len(changed) == 0 {
		return
	}
	for field, setting := range renamed {
		if changed[field] {
			delete(changed, field)
			changed[setting] = true
		}
	}

	next := now.convert()
	copyFields(next, s.settings, func(name string) bool { return !changed[name] })
	if changed["TLSClientConfig"] {
		next.TLSClientConfig = merge(s.settings.TLSClientConfig, now.TLSClientConfig, changedTLS)
		offer := next.TLSClientConfig.NextProtos
		if changedTLS["NextProtos"] && now.Protocols == nil && len(offer) > 0 {
			next.Protocols = new(http.Protocols)
			next.Protocols.SetHTTP1(true)
			next.Protocols.SetHTTP2(slices.Contains(offer, "h2"))
		}
	}
	change := reach(changed, s.settings, next)
	change.Roots, change.Certificate = changedTLS["RootCAs"], changedTLS["Certificates"] || changedTLS["GetClientCertificate"]
	s.settings = next
	follow.Reload(s.transport, next, change)
}

// merge returns a copy of config with the changed fields of now. Either may be nil.
func merge(config, now *tls.Config, changed map[string]bool) *tls.Config {
	if config = config.Clone(); config == nil {
		config = new(tls.Config)
	}
	if now == nil {
		now = new(tls.Config)
	}
	copyFields(config, now, func(name string) bool { return changed[name] })
	return config
}

// reach says what the changed settings concern.
func reach(changed map[string]bool, old, next *evenkeel.Transport) (c follow.Change) {
	for name := range changed {
		switch name {
		case "Proxy", "DisableCompression":
		case "TLSClientConfig", "ProxyConnectHeader", "GetProxyConnectHeader", "OnProxyConnectResponse", "DialContext", "DialTLSContext":
			c.Dial = true
		default:
			c.Pool = true
		}
	}
	// Whether there is a dial function decides who resolves names, and whether QUIC is used.
	c.Pool = c.Pool || (old.DialContext == nil) != (next.DialContext == nil) || (old.DialTLSContext == nil) != (next.DialTLSContext == nil)
	return c
}
