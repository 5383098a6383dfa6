package h1

import (
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// tracer fires the hooks that its trace has. The zero value has none.
type tracer struct{ hooks *httptrace.ClientTrace }

func (t tracer) gotConn(w *wire, a *exchange.Attempt) {
	if t.hooks != nil && t.hooks.GotConn != nil {
		t.hooks.GotConn(httptrace.GotConnInfo{Conn: w.public(), Reused: a.Reused, WasIdle: a.WasIdle, IdleTime: a.IdleTime})
	}
}

// wroteHead reports the fields of a head that appendHead wrote.
func (t tracer) wroteHead(head []byte) {
	if t.hooks == nil {
		return
	}
	if t.hooks.WroteHeaderField != nil {
		_, fields := cutLine(string(head))
		t.wroteFields(fields)
	}
	if t.hooks.WroteHeaders != nil {
		t.hooks.WroteHeaders()
	}
}

func (t tracer) wroteFields(text string) {
	var values []string
	for line, text := cutLine(text); line != ""; line, text = cutLine(text) {
		key, value, _ := strings.Cut(line, ": ")
		if values = append(values, value); key == "Trailer" {
			values = strings.Split(value, ",")
		}
		if !strings.HasPrefix(text, line[:len(key)+1]) {
			t.hooks.WroteHeaderField(key, values)
			values = nil
		}
	}
}

func (t tracer) wait100Continue() {
	if t.hooks != nil && t.hooks.Wait100Continue != nil {
		t.hooks.Wait100Continue()
	}
}

func (t tracer) wroteRequest(err error) {
	if t.hooks != nil && t.hooks.WroteRequest != nil {
		t.hooks.WroteRequest(httptrace.WroteRequestInfo{Err: err})
	}
}

func (t tracer) gotFirstByte() {
	if t.hooks != nil && t.hooks.GotFirstResponseByte != nil {
		t.hooks.GotFirstResponseByte()
	}
}

func (t tracer) got100Continue() {
	if t.hooks != nil && t.hooks.Got100Continue != nil {
		t.hooks.Got100Continue()
	}
}

// gotInterim reports whether a hook saw the head, and what it made of it.
func (t tracer) gotInterim(resp *http.Response) (seen bool, err error) {
	if t.hooks == nil || t.hooks.Got1xxResponse == nil {
		return false, nil
	}
	if err := t.hooks.Got1xxResponse(resp.StatusCode, textproto.MIMEHeader(resp.Header)); err != nil {
		return true, message.HookError{Err: err}
	}
	return true, nil
}

func (t tracer) putIdleConn(err error) {
	if t.hooks != nil && t.hooks.PutIdleConn != nil {
		t.hooks.PutIdleConn(err)
	}
}
