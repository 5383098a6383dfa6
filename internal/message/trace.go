package message

import (
	"net/http"
	"net/http/httptrace"
	"net/textproto"
)

// A Tracer fires those of an exchange's hooks that the caller has set. The zero
// value has none. The hooks are the user's code, so its methods need every lock
// to be free.
type Tracer struct{ Hooks *httptrace.ClientTrace }

// GotConn fires that hook.
func (t Tracer) GotConn(info httptrace.GotConnInfo) {
	if t.Hooks != nil && t.Hooks.GotConn != nil {
		t.Hooks.GotConn(info)
	}
}

// WantsFields reports whether WroteHeaderField is set. The engines call that
// hook themselves, since its arguments cost allocations.
func (t Tracer) WantsFields() bool { return t.Hooks != nil && t.Hooks.WroteHeaderField != nil }

// WantsWrites reports whether a hook is to fire between getting a conn and writing to it.
func (t Tracer) WantsWrites() bool {
	return t.Hooks != nil && (t.Hooks.GotConn != nil || t.Hooks.WroteHeaderField != nil || t.Hooks.WroteHeaders != nil || t.Hooks.WroteRequest != nil)
}

// WroteHeaders fires that hook.
func (t Tracer) WroteHeaders() {
	if t.Hooks != nil && t.Hooks.WroteHeaders != nil {
		t.Hooks.WroteHeaders()
	}
}

// Wait100Continue fires that hook.
func (t Tracer) Wait100Continue() {
	if t.Hooks != nil && t.Hooks.Wait100Continue != nil {
		t.Hooks.Wait100Continue()
	}
}

// WroteRequest fires that hook.
func (t Tracer) WroteRequest(err error) {
	if t.Hooks != nil && t.Hooks.WroteRequest != nil {
		t.Hooks.WroteRequest(httptrace.WroteRequestInfo{Err: err})
	}
}

// GotFirstResponseByte fires that hook.
func (t Tracer) GotFirstResponseByte() {
	if t.Hooks != nil && t.Hooks.GotFirstResponseByte != nil {
		t.Hooks.GotFirstResponseByte()
	}
}

// Got100Continue fires that hook.
func (t Tracer) Got100Continue() {
	if t.Hooks != nil && t.Hooks.Got100Continue != nil {
		t.Hooks.Got100Continue()
	}
}

// WantsInterim reports whether Got1xxResponse is set. If so, 1xx heads do not
// add up towards the limit on a head, since the hook can put its own end to them.
func (t Tracer) WantsInterim() bool { return t.Hooks != nil && t.Hooks.Got1xxResponse != nil }

// Got1xxResponse fires that hook. Its error, as a HookError, ends the exchange.
func (t Tracer) Got1xxResponse(status int, header http.Header) error {
	if !t.WantsInterim() {
		return nil
	}
	if err := t.Hooks.Got1xxResponse(status, textproto.MIMEHeader(header)); err != nil {
		return HookError{err}
	}
	return nil
}

// PutIdleConn fires that hook.
func (t Tracer) PutIdleConn(err error) {
	if t.Hooks != nil && t.Hooks.PutIdleConn != nil {
		t.Hooks.PutIdleConn(err)
	}
}
