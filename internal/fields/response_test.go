package fields

import (
	"net/http"
	"reflect"
	"slices"
	"testing"
)

func collect(t *testing.T, pairs ...string) http.Header {
	t.Helper()
	c := Collector{Limit: 1 << 20}
	for pair := range slices.Chunk(pairs, 2) {
		if err := c.Add(pair[0], pair[1]); err != nil {
			t.Fatal(err)
		}
	}
	return c.Take().Header
}

func TestSectionLeavesOutMisplacedFields(t *testing.T) {
	sent := []string{
		"connection", "close", "keep-alive", "timeout=1", "proxy-connection", "close", "transfer-encoding", "chunked", "upgrade", "h2",
		"content-length", "7", "trailer", "sum", "link", "</a>",
	}
	for name, c := range map[string]struct {
		status []string
		want   http.Header
	}{
		"final":    {[]string{":status", "200"}, http.Header{"Link": {"</a>"}, "Content-Length": {"7"}, "Trailer": {"sum"}}},
		"interim":  {[]string{":status", "103"}, http.Header{"Link": {"</a>"}}},
		"trailers": {nil, http.Header{"Link": {"</a>"}}},
	} {
		if got := collect(t, append(c.status, sent...)...); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDeclaredLengthLeavesOneValidValueOrNone(t *testing.T) {
	for _, values := range [][]string{{"7"}, {"7", "7", "7"}} {
		header := http.Header{"Content-Length": values}
		if n := declaredLength(header); n != 7 || !slices.Equal(header["Content-Length"], []string{"7"}) {
			t.Errorf("%q: got %d and %v", values, n, header)
		}
	}
	for _, values := range [][]string{{""}, {"-7"}, {"+7"}, {"0x7"}, {"7 "}, {"7,7"}, {"9223372036854775808"}, {"7", "8"}, {"7", ""}} {
		header := http.Header{"Content-Length": values}
		if n := declaredLength(header); n != -1 || len(header) > 0 {
			t.Errorf("%q: got %d and %v", values, n, header)
		}
	}
}

func TestFramingFieldsAreNotAnnouncedAsTrailers(t *testing.T) {
	got := declaredTrailers(http.Header{"Trailer": {"content-length, sum", "TRAILER,transfer-encoding, connection"}})
	if want := (http.Header{"Sum": nil}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestResponseIsTheSameInBothVersions(t *testing.T) {
	for major, proto := range map[int]string{2: "HTTP/2.0", 3: "HTTP/3.0"} {
		head := Section{Header: http.Header{"Content-Length": {"7"}, "Trailer": {"sum"}}}
		var got http.Response
		head.Response(&got, http.StatusNotModified, major)
		want := http.Response{
			Status: "304 Not Modified", StatusCode: http.StatusNotModified, Proto: proto, ProtoMajor: major,
			Header: http.Header{"Content-Length": {"7"}}, Trailer: http.Header{"Sum": nil}, ContentLength: 7,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestBodyLength(t *testing.T) {
	for _, c := range []struct {
		status int
		isHead bool
		want   int64
	}{{200, false, 7}, {404, false, 7}, {200, true, 0}, {204, false, 0}, {304, false, 0}} {
		if got := BodyLength(&http.Response{StatusCode: c.status, ContentLength: 7}, c.isHead); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestLimit(t *testing.T) {
	for configured, want := range map[int64]int64{-1: 10 << 20, 0: 10 << 20, 1000: 1320, 1 << 40: 1<<29 + 319} {
		if got := Limit(configured); got != want {
			t.Errorf("Limit(%d) = %d, want %d", configured, got, want)
		}
	}
}
