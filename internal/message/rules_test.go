package message

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestValidateNamesTheFaultButNoValue(t *testing.T) {
	const secret = "hunter2\n"
	for phrase, spoil := range map[string]func(*http.Request){
		"nil Request.URL":                      func(r *http.Request) { r.URL = nil },
		"nil Request.Header":                   func(r *http.Request) { r.Header = nil },
		`unsupported protocol scheme "ftp"`:    func(r *http.Request) { r.URL.Scheme = "ftp" },
		"no Host in request URL":               func(r *http.Request) { r.URL.Host = "" },
		`invalid method "GE T"`:                func(r *http.Request) { r.Method = "GE T" },
		"control character":                    func(r *http.Request) { r.URL.RawQuery = secret },
		`invalid header field name "A B"`:      func(r *http.Request) { r.Header["A B"] = nil },
		`invalid header field value for "A"`:   func(r *http.Request) { r.Header["A"] = []string{"", secret} },
		`invalid trailer field value for "A"`:  func(r *http.Request) { r.Trailer = http.Header{"A": {secret}} },
		`invalid Trailer key "Content-Length"`: func(r *http.Request) { r.Trailer = http.Header{"content-length": nil} },
		"ContentLength=1 with nil Body":        func(r *http.Request) { r.ContentLength = 1 },
	} {
		req := &http.Request{URL: &url.URL{Scheme: "http", Host: "origin.test"}, Header: http.Header{}}
		equal(t, Validate(req), nil)
		spoil(req)
		if err := Validate(req); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, phrase)
		}
	}
}

func TestReplayable(t *testing.T) {
	body := io.NopCloser(strings.NewReader("a"))
	again := func() (io.ReadCloser, error) { return body, nil }
	for req, want := range map[*http.Request]bool{
		{}:                           true,
		{Body: http.NoBody}:          true,
		{Body: body}:                 false,
		{Body: body, GetBody: again}: true,
		{Method: http.MethodTrace}:   true,
		{Method: http.MethodPut}:     false,
		{Method: http.MethodPost, Header: http.Header{"Idempotency-Key": nil}}:               true,
		{Method: http.MethodPost, Header: http.Header{"X-Idempotency-Key": {"k"}}}:           true,
		{Method: http.MethodPost, Header: http.Header{"Idempotency-Key": {"k"}}, Body: body}: false,
	} {
		if Replayable(req) != want {
			t.Errorf("want %t for %+v", want, req)
		}
	}
}

func TestContextError(t *testing.T) {
	cause := errors.New("why")
	cancelled := func(cause error) error {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		return ContextError(ctx)
	}
	timeout := func(err error) bool { return (&url.Error{Err: err}).Timeout() }
	equal(t, cancelled(nil), context.Canceled)
	equal(t, cancelled(Abort{cause}), cause)

	err := cancelled(cause)
	equal(t, errors.Is(err, cause) && errors.Is(err, context.Canceled) && !timeout(err), true)
	equal(t, err.Error(), "why")
	equal(t, timeout(cancelled(Timeout("late"))), true)

	ctx, cancel := context.WithDeadlineCause(t.Context(), time.Unix(1, 0), cause)
	defer cancel()
	err = ContextError(ctx)
	equal(t, errors.Is(err, cause) && errors.Is(err, context.DeadlineExceeded) && timeout(err), true)
}

func packed(t *testing.T, text string) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	equal(t, errors.Join(err, w.Close()), nil)
	return b.Bytes()
}

func gunzipped(wire io.ReadCloser) io.ReadCloser {
	resp := &http.Response{Header: http.Header{"Content-Encoding": {"GZIP"}}, ContentLength: -1, Body: wire}
	Gunzip(resp, nil)
	return resp.Body
}

func TestEndedGzipBodyNeverReadsFromADecoderThatHasMovedOn(t *testing.T) {
	for want, end := range map[error]func(io.ReadCloser){
		io.EOF:        func(b io.ReadCloser) { read(t, b, 100) },
		ErrBodyClosed: func(b io.ReadCloser) { read(t, b, 1); b.Close() },
	} {
		first := gunzipped(io.NopCloser(bytes.NewReader(packed(t, "first"))))
		end(first)
		second := gunzipped(io.NopCloser(bytes.NewReader(packed(t, "second"))))
		equal(t, read(t, second, 3), "sec")
		n, err := first.Read(make([]byte, 10))
		equal(t, n, 0)
		equal(t, err, want)
		first.Close()
		equal(t, read(t, second, 100), "ond")
	}
}

func TestClosingAGzipBodyUnblocksItsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wire, _ := io.Pipe()
		body, failed := gunzipped(wire), make(chan error)
		go func() {
			_, err := body.Read(make([]byte, 1))
			failed <- err
		}()
		synctest.Wait()
		body.Close()
		equal(t, <-failed, io.ErrClosedPipe)
	})
}

func TestGzipGivesWhatHasArrived(t *testing.T) {
	var flushed bytes.Buffer
	w := gzip.NewWriter(&flushed)
	_, err := io.WriteString(w, "event")
	equal(t, errors.Join(err, w.Flush()), nil)
	member := packed(t, "event")
	for name, arrived := range map[string][]byte{
		"a flush":                 flushed.Bytes(),
		"a member":                member,
		"an empty member first":   slices.Concat(packed(t, ""), member),
		"half of the next header": slices.Concat(member, member[:4]),
		"half of the checksum":    member[:len(member)-6],
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // A Read that waits is a deadlock.
				open, _ := io.Pipe()
				equal(t, read(t, gunzipped(io.NopCloser(io.MultiReader(bytes.NewReader(arrived), open))), 5), "event")
			})
		})
	}
}

func TestGzipMembersAreJoinedAndChecked(t *testing.T) {
	long := strings.Repeat("0123456789", 9000)
	whole := slices.Concat(packed(t, long), packed(t, ""), packed(t, "end"))
	for _, pace := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
		decode := func(wire []byte) io.Reader { return gunzipped(io.NopCloser(pace(bytes.NewReader(wire)))) }
		equal(t, iotest.TestReader(decode(whole), []byte(long+"end")), nil)
		for back := 1; back <= trailerSize; back++ {
			spoilt := slices.Clone(whole)
			spoilt[len(spoilt)-back]++
			_, err := io.ReadAll(decode(spoilt))
			equal(t, err, gzip.ErrChecksum)
		}
		_, err := io.ReadAll(decode(slices.Concat(whole, []byte("and something else"))))
		equal(t, err, gzip.ErrHeader)
	}
}

func TestTruncatedGzipIsABareUnexpectedEOF(t *testing.T) {
	whole := packed(t, "some text")
	for n := 1; n < len(whole); n++ {
		_, err := io.ReadAll(gunzipped(io.NopCloser(bytes.NewReader(whole[:n]))))
		equal(t, err, io.ErrUnexpectedEOF)
	}
}
