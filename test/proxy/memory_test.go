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

// checkIdleMemory returns a process's resident megabytes. Most of them are pages
// of the program's file, which processes share and the kernel can take back, so
// the process's private memory has a tighter bound of its own.
func checkIdleMemory(t *testing.T, name string, pid int) float64 {
	t.Helper()
	resident, private := megabytes(t, pid, "VmRSS"), megabytes(t, pid, "RssAnon")
	t.Logf("%s has %.1f MB resident when idle, of which %.1f MB are private", name, resident, private)
	if resident > 40 || private > 10 {
		t.Error("want at most 40 MB resident, and 10 MB private")
	}
	return resident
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
	idle := checkIdleMemory(t, "the proxy", s.PID)
	// This resets the peak that start-up left.
	check(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.PID), []byte("5"), 0))
	pass(size)
	peak := megabytes(t, s.PID, "VmHWM")
	t.Logf("at most %.1f MB were resident while 1 GiB passed each way", peak)
	if peak > idle+10 {
		t.Error("want at most 10 MB more than when idle")
	}
}
