package h1

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

func TestHooksFireInOrder(t *testing.T) {
	inMemory(t, func(r *rig) {
		var mu sync.Mutex
		var events []string
		note := func(parts ...any) {
			mu.Lock()
			defer mu.Unlock()
			events = append(events, strings.TrimSpace(fmt.Sprintln(parts...)))
		}
		ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
			GotConn:              func(i httptrace.GotConnInfo) { note("conn", i.Conn == r.link.Conn, i.Reused) },
			WroteHeaderField:     func(key string, values []string) { note(key, values) },
			WroteHeaders:         func() { note("head") },
			Wait100Continue:      func() { note("wait") },
			WroteRequest:         func(i httptrace.WroteRequestInfo) { note("request", i.Err) },
			GotFirstResponseByte: func() { note("byte") },
			Got100Continue:       func() { note("continue") },
			PutIdleConn:          func(err error) { note("idle", err) },
		})
		r.settings.ExpectContinueTimeout, r.fillError = time.Hour, errors.New("full")
		req := request(ctx, http.MethodPut, strings.NewReader("data"))
		req.Header = http.Header{"Expect": {"100-continue"}, "A": {"1", "2"}}
		a := attempt(req)
		a.Gzip = true
		done, heard := r.startAttempt(a), r.hearHead()
		r.settle()
		r.say("HTTP/1.1 100 Continue\r\n\r\n")
		r.readAll(heard.Body)
		r.say(okReply)
		r.readAll(r.answered(<-done).Body)
		equal(r, strings.Join(events, "; "), "conn true false; Host [origin.test]; User-Agent [Go-http-client/1.1]; Content-Length [4]; "+
			"A [1 2]; Expect [100-continue]; Accept-Encoding [gzip]; head; wait; byte; continue; request <nil>; idle full")
	})
}

func TestGotConnNeverShowsOurWrapper(t *testing.T) {
	for m, want := range map[medium]string{media[3]: "*net.TCPConn", media[5]: "*tls.Conn"} {
		r, shown := newRig(t, m), ""
		trace := &httptrace.ClientTrace{GotConn: func(i httptrace.GotConnInfo) { shown = fmt.Sprintf("%T", i.Conn) }}
		r.ask(request(httptrace.WithClientTrace(r.Context(), trace), http.MethodHead, nil), statusOK+"\r\n")
		equal(r, shown, want)
	}
}

func TestInterimHookTakesOverTheLimit(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.settings.MaxResponseHeaderBytes = 100
		enough, seen := errors.New("enough"), 0
		ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
				equal(r, fmt.Sprint(code, h), "103 map[Link:[a]]")
				if seen++; seen == 50 {
					return enough
				}
				return nil
			},
		})
		got := r.ask(request(ctx, http.MethodGet, nil), strings.Repeat("HTTP/1.1 103 Hints\r\nLink: a\r\n\r\n", 60))
		equal(r, errors.Is(got.err, enough), true)
		r.lost(exchange.Broken)
	})
}

func TestPanicInAHookFreesTheSlot(t *testing.T) {
	for name, trace := range map[string]*httptrace.ClientTrace{
		"GotConn":              {GotConn: func(httptrace.GotConnInfo) { panic("hook") }},
		"GotFirstResponseByte": {GotFirstResponseByte: func() { panic("hook") }},
		"PutIdleConn":          {PutIdleConn: func(error) { panic("hook") }},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(r *rig) {
				body := stream(strings.NewReader("data"))
				defer func() {
					equal(r, recover(), any("hook"))
					<-r.released
					<-body.closed
				}()
				r.say("HTTP/1.1 204 No Content\r\n\r\n")
				r.roundTrip(attempt(request(httptrace.WithClientTrace(r.Context(), trace), http.MethodPut, body)))
			})
		})
	}
}
