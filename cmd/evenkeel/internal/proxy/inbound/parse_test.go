package inbound

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// faulty has heads with what must be found wrong in each. A newline stands for
// CRLF, and a caret for a bare LF.
var faulty = map[string]Fault{
	"GET / HTTP/1.1^Host: a^^":              BadHead,
	"GET / HTTP/1.1\nHost: a^\n":            BadHead,
	"GET / HTTP/1.1\nHost: a\n^":            BadHead,
	"GET / HTTP/1.1\nHost: a\nA: b\rc\n\n":  BadHead,
	"GET / HTTP/1.1\nHost: a\nA: b\x00\n\n": BadHead,
	"GET / HTTP/1.1\nHost: a\nA: b\n c\n\n": BadHead,
	"GET / HTTP/1.1\n Host: a\n\n":          BadHead,
	"GET / HTTP/1.1\nHost : a\n\n":          BadHead,
	"GET / HTTP/1.1\nHost\t: a\n\n":         BadHead,
	"GET / HTTP/1.1\nHost: a\n: b\n\n":      BadHead,
	"GET / HTTP/1.1\nHost: a\nb\n\n":        BadHead,
	"GET / HTTP/1.1 \nHost: a\n\n":          BadHead,
	"GET\t/ HTTP/1.1\nHost: a\n\n":          BadHead,
	" GET / HTTP/1.1\nHost: a\n\n":          BadHead,
	"GET / http/1.1\nHost: a\n\n":           BadHead,
	"\n\n\nGET / HTTP/1.1\nHost: a\n\n":     BadHead,
	"GET /\n":                               BadHead,
	"\x16\x03\x01":                          BadHead,

	"GET / HTTP/2.0\n\n": BadVersion,

	"GET  / HTTP/1.1\nHost: a\n\n":         BadTarget,
	"GET /a b HTTP/1.1\nHost: a\n\n":       BadTarget,
	"GET /a\rb HTTP/1.1\nHost: a\n\n":      BadTarget,
	"GET /%4 HTTP/1.1\nHost: a\n\n":        BadTarget,
	"GET a HTTP/1.1\nHost: a\n\n":          BadTarget,
	"GET / HTTP/1.1\n\n":                   BadTarget,
	"GET / HTTP/1.1\nHost: a\nHost: a\n\n": BadTarget,
	"GET / HTTP/1.1\nHost: a/b\n\n":        BadTarget,

	post + "Content-Length: 1\nTransfer-Encoding: chunked\n\n":          BadFraming,
	post + "Content-Length: 1\nContent-Length: 01\n\n":                  BadFraming,
	post + "Content-Length: 1, 1\n\n":                                   BadFraming,
	post + "Content-Length: +1\n\n":                                     BadFraming,
	post + "Content-Length:\n\n":                                        BadFraming,
	post + "Content-Length: 9223372036854775808\n\n":                    BadFraming,
	post + "Transfer-Encoding: gzip, chunked\n\n":                       BadFraming,
	post + "Transfer-Encoding: chun\u212aed\n\n":                        BadFraming,
	post + "Transfer-Encoding: chunked\nTransfer-Encoding: chunked\n\n": BadFraming,
	post + "Transfer-Encoding: chunked\nTrailer: content-length\n\n":    BadFraming,
	"POST / HTTP/1.0\nTransfer-Encoding: chunked\n\n":                   BadFraming,

	post + "Expect: a-miracle\n\n": BadExpect,
}

const (
	post        = "POST / HTTP/1.1\nHost: a\n"
	postChunked = post + "Transfer-Encoding: chunked\n\n"
)

var badChunks = []string{
	"1^a\n0\n\n", "1\na^0\n\n", "1\nab\n0\n\n", "+1\na\n0\n\n", "0x1\na\n0\n\n", " 1\na\n0\n\n", "\n", "10000000000000001\na\n0\n\n",
	"1;a\rb\na\n0\n\n", "1;a=\"\na\n0\n\n", "1;a=\"\\\"\na\n0\n\n", "1;\x00\na\n0\n\n",
	"0\n^", "0\nA: b^\n", "0\nA: b^C: d\n\n", "0\nA : b\n\n", "0\nA: b\n c\n\n", "0\nGET / HTTP/1.1\n\n",
}

var sound = []string{
	"GET / HTTP/1.0\n\n",
	"\nGET /a%2Fb?%zz HTTP/1.1\nhost:a\nA:\nA: \t b \nPragma: no-cache\n\n",
	"GET //caf\u00e9|x HTTP/1.1\nHost:\n\n",
	"GET http://b:80/c HTTP/1.2\nHost: a\nConnection: close\n\n",
	"OPTIONS * HTTP/1.1\nHost: a\n\n",
	"CONNECT a:1 HTTP/1.1\n\n",
	post + "content-length: 02\nContent-Length: 02\nExpect: 100-Continue\n\nab\n" + post + "\n",
	post + "Trailer: a, B\nTransfer-Encoding: Chunked\n\nA;x=\"\\\";\"\n0123456789\n0 \nA: b\nC: d\n\n" + post + "\n",
}

func TestFaultyHeadsAreRefusedAtOnce(t *testing.T) {
	for text, want := range faulty {
		for _, piece := range []int{1, len(text) * 2} {
			synctest.Test(t, func(t *testing.T) {
				if got := served(t, wire(text), piece, false); len(got) != 1 || got[0].Fault != want {
					t.Errorf("%q in pieces of %d: got %+v, want fault %d", text, piece, got, want)
				}
			})
		}
	}
}

func TestFaultyChunksEndTheConnection(t *testing.T) {
	for _, text := range badChunks {
		synctest.Test(t, func(t *testing.T) {
			if got := served(t, wire(postChunked+text+post+"\n"), 1000, true); len(got) != 1 || got[0].bodyErr == nil {
				t.Errorf("%q: got %+v", text, got)
			}
		})
	}
}

func TestSoundRequestsAreServed(t *testing.T) {
	for _, text := range sound {
		synctest.Test(t, func(t *testing.T) {
			got := served(t, wire(text), 3, true)
			refused := slices.ContainsFunc(got, func(r seenRequest) bool { return r.Fault != 0 || r.bodyErr != nil })
			if refused || len(got) != strings.Count(text, " HTTP/1.") {
				t.Errorf("%q: got %+v", text, got)
			}
		})
	}
}

// Whatever the server accepts, net/http accepts with the same head and body, and
// finds the next request in the same place.
func FuzzRequests(f *testing.F) {
	for i, text := range slices.Concat(sound, slices.Sorted(maps.Keys(faulty))) {
		f.Add(wire(text), uint8(i))
	}
	for i, text := range badChunks {
		f.Add(wire(postChunked+text), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		synctest.Test(t, func(t *testing.T) {
			if bytes.HasPrefix(bytes.TrimLeft(data, "\r\n"), []byte(http2Line)) {
				return
			}
			in := bufio.NewReader(bytes.NewReader(data))
			for _, ours := range served(t, data, int(piece)+1, true) {
				if ours.Fault != 0 || ours.bodyErr != nil {
					return
				}
				for next, _ := in.Peek(2); string(next) == "\r\n"; next, _ = in.Peek(2) {
					_, _ = in.Discard(2)
				}
				theirs, err := http.ReadRequest(in)
				if err != nil {
					t.Fatalf("net/http refuses %+v: %v", ours, err)
				}
				compare(t, ours, theirs)
			}
		})
	})
}

func compare(t *testing.T, ours seenRequest, theirs *http.Request) {
	body, err := io.ReadAll(theirs.Body)
	if ours.Header["Cache-Control"] == nil {
		delete(theirs.Header, "Cache-Control") // net/http makes one up for Pragma.
	}
	equal := func(a, b http.Header) bool { return maps.EqualFunc(a, b, slices.Equal) }
	if err != nil || string(body) != ours.body || theirs.ContentLength != ours.Length ||
		theirs.Method != ours.Method || theirs.RequestURI != ours.Target || theirs.Proto != ours.Proto || theirs.Host != ours.Host ||
		!equal(theirs.Header, ours.Header) || !equal(theirs.Trailer, ours.trailer) || theirs.Close != ours.last {
		t.Fatalf("we read %+v, and net/http %+v with body %q, %v", ours, theirs, body, err)
	}
}
