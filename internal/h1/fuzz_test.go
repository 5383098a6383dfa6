package h1

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpguts"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/sock"
)

// stutter gives a few bytes at a time, with an interruption before each Read.
type stutter struct {
	text  string
	step  int
	ready bool
}

func (s *stutter) Read(p []byte) (int, error) {
	if s.ready = !s.ready; s.ready {
		return 0, sock.ErrWouldBlock
	}
	if s.text == "" {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), s.step)], s.text)
	s.text = s.text[n:]
	return n, nil
}

// strictHead and strictBody are what net/http lets through and we refuse: a sign
// in a status code, and an LF without a CR at the end of trailers.
var (
	strictHead = regexp.MustCompile(`^\S+ +[+-]`)
	strictBody = regexp.MustCompile(`[^\r]\n`)
)

func decodeAsNetHTTPDoes(t *testing.T, wire string, step uint8, bodyless bool) {
	req := &http.Request{Method: http.MethodGet}
	if bodyless {
		req.Method = http.MethodHead
	}
	theirs := bufio.NewReader(strings.NewReader(wire))
	want, wantErr := http.ReadResponse(theirs, req)

	source := &stutter{text: wire, step: int(step) + 1}
	d := decoder{Decoder: h1wire.Decoder{In: h1wire.Input{Source: source, Size: h1wire.SmallestBuffer}}, bodyless: bodyless, headLimit: message.HeadLimit(0)}
	var got http.Response
	err := error(sock.ErrWouldBlock)
	for h1wire.IsInterruption(err) {
		_, err = d.head(&got)
	}
	if (err == nil) != (wantErr == nil) && (err == nil || !strictHead.MatchString(wire)) {
		t.Fatalf("head: got %v, want %v", err, wantErr)
	}
	if err != nil {
		return
	}
	wantBody := want.Body
	want.Body, want.Request = nil, nil
	if !reflect.DeepEqual(&got, want) {
		t.Fatalf("head:\n got %#v\nwant %#v", got, *want)
	}
	if interim(got.StatusCode) {
		return
	}

	wantData, wantErr := io.ReadAll(wantBody)
	var data bytes.Buffer
	for err = sock.ErrWouldBlock; h1wire.IsInterruption(err); {
		_, err = data.ReadFrom(&d)
	}
	switch {
	case err != nil && wantErr == nil && d.Stage == h1wire.AtTrailer && strictBody.MatchString(wire):
	case (err == nil) != (wantErr == nil):
		t.Fatalf("body: got %v, want %v", err, wantErr)
	case err == nil:
		equal(t, data.String(), string(wantData))
		equal(t, string(d.In.Unread())+source.text, string(must(io.ReadAll(theirs))))
		for key, values := range want.Trailer {
			equal(t, fmt.Sprintf("%q", d.Trailer[key]), fmt.Sprintf("%q", values))
		}
	}
}

func FuzzHead(f *testing.F) {
	for _, c := range goodReplies {
		f.Add(c.wire, uint8(0), c.method == http.MethodHead)
	}
	for _, c := range badReplies {
		f.Add(c.wire, uint8(255), false)
	}
	f.Add("HTTP/1.0 200  OK\r\nPragma: no-cache\r\nTransfer-Encoding: x\r\nConnection: close\r\nA:\r\n \r\n b\r\n\r\nrest", uint8(3), false)
	f.Add(statusOK+"Transfer-Encoding: chunked\r\nTrailer: a, ,b\r\n\r\n0\r\na: 1\r\nA: 2\r\n\r\n", uint8(3), false)
	f.Fuzz(decodeAsNetHTTPDoes)
}

func FuzzChunks(f *testing.F) {
	f.Add("5;a=b\r\nhello\r\nA \r\n0123456789\r\n0\r\nA: b\r\n c\r\n\r\nrest", uint8(0))
	f.Add("0000000000000001\r\na\r\n0\r\n\r\n", uint8(9))
	for _, c := range badReplies {
		if chunks, ok := strings.CutPrefix(c.wire, chunkedReply); ok && len(chunks) < h1wire.SmallestBuffer {
			f.Add(chunks, uint8(2))
		}
	}
	for _, n := range []int{4091, 4092, 4093} {
		f.Add("1;"+strings.Repeat("x", n)+"\r\na\r\n0\r\n\r\n", uint8(200))
	}
	f.Fuzz(func(t *testing.T, chunks string, step uint8) {
		decodeAsNetHTTPDoes(t, chunkedReply+chunks, step, false)
	})
}

func TestKeepAliveHint(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"timeout=5, max=100":    5 * time.Second,
		`max=1,Timeout = "7"`:   7 * time.Second,
		"timeout=9, timeout=2":  2 * time.Second,
		"timeout=0":             0,
		"timeout=9999999999999": longestHint,
		"timeout=-1":            exchange.NoHint,
		"timeout=":              exchange.NoHint,
		"xtimeout=3":            exchange.NoHint,
		"300":                   exchange.NoHint,
	} {
		equal(t, keepAliveHint([]string{value}), want)
	}
}

func FuzzKeepAliveHint(f *testing.F) {
	f.Add("timeout=5, max=100", uint16(3))
	f.Add(`max=1,Timeout = "7",,timeout=99999999999999999999`, uint16(60))
	f.Fuzz(func(t *testing.T, value string, seconds uint16) {
		alone, want := keepAliveHint([]string{value}), time.Duration(seconds)*time.Second
		if alone != exchange.NoHint {
			if want = min(want, alone); alone < 0 || alone > longestHint {
				t.Fatalf("hint of %v", alone)
			}
		}
		equal(t, keepAliveHint([]string{fmt.Sprintf("%s, timeout=%d", value, seconds)}), want)
	})
}

// FuzzRequest compares the bytes on the wire with those of http.Request.Write.
func FuzzRequest(f *testing.F) {
	for shape := range uint8(128) {
		method := []string{"", "POST", "DELETE", "CONNECT", "HEAD"}[shape%5]
		f.Add(method, "http://origin.test/a b?c=d", "", "x-Key", " value ", "", shape)
		f.Add(method, "https://[fe80::1%25en0]:8", "", "User-Agent", "", "x", shape)
	}
	f.Add("GET", "http://a/?", "bücher.example", "Connection", "keep-alive, close", "", uint8(1))
	f.Add("GET", "http://a/", "bad host", "Content-Length", "9", "", uint8(0))
	f.Add("GET", "http://a/", "bad host", "Host", "b", "", uint8(2))
	f.Fuzz(func(t *testing.T, method, target, host, key, value, data string, shape uint8) {
		u, err := url.Parse(target)
		if err != nil {
			return
		}
		if _, err := httpguts.PunycodeHostPort(cmp.Or(host, u.Host)); err != nil {
			return // the copy of x/net inside net/http refuses fewer names
		}
		data = data[:min(len(data), 1)] // so that both cut it into the same chunks
		build := func() *http.Request {
			req := &http.Request{Method: method, URL: u, Host: host, Close: shape&1 != 0, Header: http.Header{key: {value, "2"}, "M": {"m"}}}
			switch shape >> 2 & 3 {
			case 1:
				req.Body = http.NoBody
			case 2:
				req.Body = io.NopCloser(strings.NewReader(data))
			case 3:
				req.Body, req.ContentLength = io.NopCloser(strings.NewReader(data)), int64(len(data))
			}
			req.TransferEncoding = [][]string{nil, nil, {"chunked"}, {"identity"}}[shape>>4&3]
			if shape&64 != 0 {
				req.Trailer = http.Header{"b": {"1"}, "A": nil}
			}
			return req
		}
		closing := httpguts.HeaderValuesContainsToken([]string{value}, "close")
		if message.Validate(build()) != nil || key == "Connection" && !closing && strings.Contains(strings.ToLower(value), "close") {
			return // net/http also takes a space to part the options of Connection
		}
		forward := shape&2 != 0
		var want bytes.Buffer
		synctest.Test(t, func(t *testing.T) {
			write := build().Write
			if forward {
				write = build().WriteProxy
			}
			wantErr := write(&want)
			r, a := newRig(t, media[0]), attempt(build())
			a.Forward = forward
			done := r.startAttempt(a)
			go func() {
				time.Sleep(time.Hour)
				r.conn.Close(exchange.Shutdown)
			}()
			got := r.readAll(r.heard)
			if equal(t, (<-done).outcome == exchange.Withdrawn, wantErr != nil); wantErr == nil {
				equal(t, fmt.Sprintf("%q", got), fmt.Sprintf("%q", want.String()))
			}
		})
	})
}

func TestHostThatIDNAForbidsIsRefused(t *testing.T) {
	_, err := hostField(&http.Request{Host: "\u035c.test"}, false) // begins with a combining mark
	equal(t, err != nil, true)
}

func TestTransportsOwnFields(t *testing.T) {
	req := request(t.Context(), http.MethodGet, nil)
	a := exchange.Attempt{Request: req, Gzip: true, Close: true, Forward: true, ProxyAuthorization: "Basic eA=="}
	equal(t, string(must(appendHead(nil, &a, new(plan)))), "GET http://origin.test/path HTTP/1.1\r\nHost: origin.test\r\n"+
		"User-Agent: Go-http-client/1.1\r\nAccept-Encoding: gzip\r\nConnection: close\r\nProxy-Authorization: Basic eA==\r\n\r\n")

	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"chat"}}
	equal(t, strings.Contains(string(must(appendHead(nil, &a, new(plan)))), "close"), false)
}
