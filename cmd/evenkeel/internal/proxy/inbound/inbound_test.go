package inbound

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

const ambiguous = "POST / HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"

// passes scans data in pieces of the given size.
func passes(f *framing, data []byte, size int) bool {
	for ; len(data) > 0; data = data[min(size, len(data)):] {
		if _, ok := f.scan(data[:min(size, len(data))]); !ok {
			return false
		}
	}
	return true
}

func TestBodiesAndHTTP2AreNotTakenForHeads(t *testing.T) {
	for _, text := range []string{
		"POST / HTTP/1.1\r\nContent-Length: 71\r\n\r\n" + ambiguous,
		"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n47;a=b\r\n" + ambiguous + "\r\n0\r\nA: b\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + ambiguous,
	} {
		for size := 1; size <= len(text); size++ {
			if !passes(new(framing), []byte(text), size) {
				t.Fatalf("refused %q in pieces of %d", text, size)
			}
		}
	}
}

// Wherever net/http finds the end of a request, framing is ready for the next.
func FuzzFraming(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\nHost: a\n\n"), uint8(3))
	f.Add([]byte("POST / HTTP/1.0\r\ncontent-length:\t2 \r\nContent-Length: 2\r\n\r\nab"), uint8(200))
	f.Add([]byte("POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\nA;x\r\n0123456789\r\n0 \r\nA: b\r\n\r\n"), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		source := bytes.NewReader(data)
		in := bufio.NewReader(source)
		req, err := http.ReadRequest(in)
		if err != nil || req.ProtoMajor != 1 {
			return
		}
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return
		}
		var state framing
		if request := data[:len(data)-source.Len()-in.Buffered()]; !passes(&state, request, int(size)+1) {
			return
		}
		if state.state != atRequestLine || passes(&state, []byte(ambiguous), int(size)+1) {
			t.Errorf("lost its place after %q", data)
		}
	})
}

func TestBindReplacesOnlyADeadSocket(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the test's folder may have too long a name for a socket")
	}
	address := config.Address{Network: "unix", Addr: filepath.Join(t.TempDir(), "s")}
	first, err := Bind(address)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Bind(address); err == nil {
		t.Error("took over a live socket")
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	second, err := Bind(address)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
	if err := os.WriteFile(address.Addr, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Bind(address); err == nil {
		t.Error("replaced a regular file")
	}
}
