package proxy

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// BenchmarkForward times requests of 32 callers through the proxy. The callers
// and the upstream parse nothing and allocate nothing, so the allocations are the
// proxy's, and the time is the proxy's and the kernel's.
func BenchmarkForward(b *testing.B) {
	for _, size := range []int{100, 1 << 20} {
		b.Run(fmt.Sprint(size, " bytes"), func(b *testing.B) { benchForward(b, size, "", "upstream: up") })
	}
}

// BenchmarkCounted is BenchmarkForward with the metrics and the debug page.
func BenchmarkCounted(b *testing.B) { benchForward(b, 100, "admin: 'localhost:0'", "upstream: up") }

// BenchmarkRoutes is BenchmarkForward with more prefixes to choose from.
func BenchmarkRoutes(b *testing.B) {
	for _, count := range []int{1, 10_000} {
		routes := make([]string, count)
		for i := range routes {
			routes[i] = fmt.Sprint("upstream: up, path: /things/", count-i)
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) { benchForward(b, 100, "", routes...) })
	}
}

func benchForward(b *testing.B, size int, more string, routes ...string) {
	const request = "GET /things/1?a=b HTTP/1.1\r\nHost: a\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"
	reply := []byte(fmt.Sprintf("HTTP/1.1 200 OK\r\nDate: now\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size)))
	c := must(parse("%s", gateway("http://"+parrot(b, reply), "", routes...)+more))
	s := must(Start(c, Options{Stdout: io.Discard, Stderr: io.Discard}))
	defer s.Shutdown()
	addr := s.Addr(config.Address{Network: "tcp", Addr: "127.0.0.1:0"}).String()
	b.ReportAllocs()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		conn := must(net.Dial("tcp", addr))
		defer conn.Close()
		for out, in := []byte(request), make([]byte, len(reply)); pb.Next(); {
			must(conn.Write(out))
			must(io.ReadFull(conn, in))
		}
	})
}

// parrot answers each read with reply.
func parrot(b *testing.B, reply []byte) (addr string) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	b.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				for in := make([]byte, 4096); ; {
					if _, err := conn.Read(in); err != nil {
						return
					}
					_, _ = conn.Write(reply)
				}
			}()
		}
	}()
	return l.Addr().String()
}
