package simtest

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// refuseHTTP1 is a distant server that answers HTTP/2 with the body's checksum,
// and HTTP/1.1 with status: at once, or if late, once it has read the body.
func (w *World) refuseHTTP1(status int, late bool) *atomic.Int64 {
	var refusals atomic.Int64
	w.distantServer(64<<10, func(s *http.Server) {
		s.Handler = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			sum := crc32.NewIEEE()
			if r.ProtoMajor == 2 || late {
				_, _ = io.Copy(sum, r.Body)
			}
			if r.ProtoMajor == 1 {
				refusals.Add(1)
				rw.WriteHeader(status)
			}
			fmt.Fprint(rw, sum.Sum32())
		})
	})
	return &refusals
}

// putRandom sends a body that is sized and has a GetBody, or has neither.
func (w *World) putRandom(size int, sized bool) (status int) {
	w.Helper()
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	var body io.Reader = bytes.NewReader(content)
	if !sized {
		body = &SpyBody{Reader: body}
	}
	req := NewRequest(w.Context(), http.MethodPut, SecureURL, body)
	req.Header.Set("Content-Type", "application/x-tar")
	resp, sum, err := Fetch(w, req)
	if err != nil {
		w.Fatal(err)
	}
	if resp.StatusCode == http.StatusOK && sum != fmt.Sprint(crc32.ChecksumIEEE(content)) {
		w.Error("the body arrived changed")
	}
	return resp.StatusCode
}

func TestRefusedMoveGoesOnByHTTP2AndIsRememberedForAWhile(t *testing.T) {
	for _, c := range []struct {
		status      int
		late, sized bool
	}{
		{status: http.StatusLengthRequired},
		{status: http.StatusLengthRequired, late: true},
		{status: http.StatusNotImplemented},
		{status: http.StatusUpgradeRequired, sized: true},
		{status: http.StatusHTTPVersionNotSupported, late: true, sized: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			InWorld(t, func(w *World) {
				refusals := w.refuseHTTP1(c.status, c.late)
				for _, want := range []int64{1, 1, 1, 2} {
					Within(w, "status", w.putRandom(3<<20, c.sized), 200, 200)
					Within(w, "refusals", refusals.Load(), want, want)
					time.Sleep(4 * time.Minute)
				}
			})
		})
	}
}

func TestRefusalOfABodyThatIsGoneReachesTheCallerOnce(t *testing.T) {
	InWorld(t, func(w *World) {
		w.refuseHTTP1(http.StatusLengthRequired, true)
		Within(w, "first status", w.putRandom(9<<20, false), 411, 411)
		Within(w, "second status", w.putRandom(2<<20, false), 200, 200)
	})
}

// trickle gives its source's bytes a piece at a time.
type trickle struct {
	io.Reader
	pause time.Duration
}

func (t trickle) Read(p []byte) (int, error) {
	time.Sleep(t.pause)
	return t.Reader.Read(p[:min(len(p), 16<<10)])
}

func TestOnlyBulkOfUnknownLengthLeavesHTTP2(t *testing.T) {
	for _, c := range []struct {
		size  int64
		pause time.Duration
		major int
	}{
		{300 << 10, 0, 2},
		{1<<20 - 1, 0, 2},
		{2 << 20, 15 * time.Millisecond, 2},
		{2 << 20, 30 * time.Millisecond, 2},
		{2 << 20, 2 * time.Millisecond, 1},
	} {
		InWorld(t, func(w *World) {
			w.distantServer(64 << 10)
			req := NewRequest(w.Context(), http.MethodPatch, SecureURL, trickle{io.LimitReader(Endless{}, c.size), c.pause})
			req.Header.Set("Content-Type", "application/octet-stream")
			if resp, got, err := Fetch(w, req); err != nil || got != fmt.Sprint(c.size) || resp.ProtoMajor != c.major {
				w.Errorf("%+v: the server got %q bytes, with %v, in %+v", c, got, err, resp)
			}
		})
	}
}
