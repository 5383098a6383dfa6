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
		if n := DeclaredLength(header); n != 7 || !slices.Equal(header["Content-Length"], []string{"7"}) {
			t.Errorf("%q: got %d and %v", values, n, header)
		}
	}
	for _, values := range [][]string{{""}, {"-7"}, {"+7"}, {"0x7"}, {"7 "}, {"7,7"}, {"9223372036854775808"}, {"7", "8"}, {"7", ""}} {
		header := http.Header{"Content-Length": values}
		if n := DeclaredLength(header); n != -1 || len(header) > 0 {
			t.Errorf("%q: got %d and %v", values, n, header)
		}
	}
}

func TestFramingFieldsAreNotAnnouncedAsTrailers(t *testing.T) {
	got := DeclaredTrailers(http.Header{"Trailer": {"content-length, sum", "TRAILER,transfer-encoding, connection"}})
	if want := (http.Header{"Sum": nil}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
