package message

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"testing"
)

func TestParseDecimal(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "007": 7, "9223372036854775807": 1<<63 - 1} {
		got, ok := ParseDecimal(text)
		equal(t, got, want)
		equal(t, ok, true)
	}
	for _, text := range []string{"", "+1", "-1", "1 ", "0x1", "1_0", "9223372036854775808"} {
		if n, ok := ParseDecimal(text); ok {
			t.Errorf("%q was taken for %d", text, n)
		}
	}
}

func TestAnnouncedTrailersAreCanonicalAndNeverEmpty(t *testing.T) {
	keys := slices.Collect(AnnouncedTrailers([]string{"x-sum ,\tETAG", "", ", last"}))
	equal(t, strings.Join(keys, "|"), "X-Sum|Etag|Last")
}

func TestAddTrailerKeepsTheMapThatTheCallerHas(t *testing.T) {
	var resp http.Response
	AddTrailer(&resp, http.Header{})
	equal(t, resp.Trailer == nil, true)
	AddTrailer(&resp, http.Header{"A": {"1"}})
	seen := resp.Trailer
	AddTrailer(&resp, http.Header{"B": {"2"}})
	equal(t, seen.Get("A")+seen.Get("B"), "12")
}

func TestIsGRPC(t *testing.T) {
	for contentType, want := range map[string]bool{
		"application/grpc": true, "application/grpc+proto": true, "application/grpc;charset=utf-8": true,
		"application/grpc-web": false, "application/grpc-web+proto": false, "application/grpcish": false, "": false,
	} {
		if IsGRPC(http.Header{"Content-Type": {contentType}}) != want {
			t.Errorf("want %t for %q", want, contentType)
		}
	}
}

func TestTracerFiresOnlyTheHooksThatAreSet(t *testing.T) {
	var fired []string
	note := func(name string) func() { return func() { fired = append(fired, name) } }
	full := &httptrace.ClientTrace{
		GotConn:              func(httptrace.GotConnInfo) { note("conn")() },
		WroteHeaders:         note("head"),
		Wait100Continue:      note("wait"),
		Got100Continue:       note("continue"),
		WroteRequest:         func(info httptrace.WroteRequestInfo) { note(info.Err.Error())() },
		GotFirstResponseByte: note("byte"),
		PutIdleConn:          func(error) { note("idle")() },
		Got1xxResponse:       func(int, textproto.MIMEHeader) error { return io.ErrClosedPipe },
	}
	for _, tracer := range []Tracer{{}, {new(httptrace.ClientTrace)}, {full}} {
		tracer.GotConn(httptrace.GotConnInfo{})
		tracer.WroteHeaders()
		tracer.Wait100Continue()
		tracer.Got100Continue()
		tracer.WroteRequest(io.EOF)
		tracer.GotFirstResponseByte()
		tracer.PutIdleConn(nil)
		err := tracer.Got1xxResponse(http.StatusEarlyHints, nil)
		equal(t, errors.Is(err, io.ErrClosedPipe) && IsCallerError(err), tracer.Hooks == full)
	}
	equal(t, strings.Join(fired, " "), "conn head wait continue EOF byte idle")
}
