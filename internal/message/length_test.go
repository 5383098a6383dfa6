package message

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

var errExcess = errors.New("excess")

func declared(source io.Reader, length int64) *Reader {
	return NewBody(&http.Request{Body: io.NopCloser(source), ContentLength: length}).Open(KeepNone)
}

var lengthCases = map[int64]error{4: errExcess, 5: nil, 6: LengthError(6, 5)}

func TestAppendToHoldsABodyToItsLength(t *testing.T) {
	for length, want := range lengthCases {
		got, err := declared(strings.NewReader("hello"), length).AppendTo([]byte("head "), errExcess)
		equal(t, err, want)
		if want == nil {
			equal(t, string(got), "head hello")
		} else {
			equal(t, string(got), "head ")
		}
	}
}

func TestOnlyASizedBodyInMemoryFits(t *testing.T) {
	equal(t, declared(strings.NewReader("hello"), 5).FitsIn(5), true)
	equal(t, declared(strings.NewReader("hello"), 5).FitsIn(4), false)
	equal(t, declared(strings.NewReader("hello"), -1).FitsIn(5), false)
	equal(t, declared(iotest.OneByteReader(strings.NewReader("hello")), 5).FitsIn(5), false)
}

func TestSizedReaderWithholdsTheEndOfAnOverlongBody(t *testing.T) {
	for length, want := range lengthCases {
		body := declared(iotest.OneByteReader(strings.NewReader("hello")), length)
		got, err := io.ReadAll(&SizedReader{Body: body, TooLong: errExcess})
		equal(t, err, want)
		equal(t, int64(len(got)) == length, want == nil)
	}
	equal(t, read(t, &SizedReader{Body: declared(strings.NewReader("hello"), -1)}, 100), "hello")
}
