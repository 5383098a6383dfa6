//go:build unix

package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// megabytes reads a line of a process's status, such as VmRSS.
func megabytes(t *testing.T, pid int, key string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	check(t, err)
	_, rest, _ := strings.Cut(string(status), key+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	check(t, err)
	return kibibytes * 1024 / 1e6
}

func (b binary) memory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	const size = 1 << 30
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.CopyN(w, zeros{}, n)
	}))
	defer server.Close()
	s := b.serve(t, plain("", "url: '"+server.URL+"'"))
	pass := func(size int64) {
		res, err := http.Post("http://"+s.Addr, "", io.LimitReader(zeros{}, size))
		check(t, err)
		defer res.Body.Close()
		if n, err := io.Copy(io.Discard, res.Body); n != size || err != nil {
			t.Fatalf("got %d bytes of %d, %v", n, size, err)
		}
	}
	pass(1)
	idle := megabytes(t, s.PID, "VmRSS")
	check(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.PID), []byte("5"), 0)) // forgets the peak of start-up
	pass(size)
	peak := megabytes(t, s.PID, "VmHWM")
	t.Logf("%.1f MB resident when idle, %.1f MB at most while 1 GiB passed each way", idle, peak)
	if idle > 30 || peak > idle+10 {
		t.Error("want at most 30 MB when idle, and at most 10 MB more")
	}
}
