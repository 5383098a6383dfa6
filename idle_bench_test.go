package evenkeel_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/h2/h2test"
	"evenkeel.example/evenkeel/internal/simtest"
	"evenkeel.example/evenkeel/internal/testcert"
)

const idleConns = 500

// BenchmarkIdleHTTP2 shows the heap and the stacks that a conn holds, six seconds after
// its one request. They include its share of what is kept for the origin, and the
// server's bare socket, which is the same for both clients.
func BenchmarkIdleHTTP2(b *testing.B) {
	cert, roots := testcert.New("127.0.0.1")
	config := &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"h2"}}
	for _, c := range []struct{ origins, reply int }{{1, 256}, {1, 128 << 10}, {idleConns, 256}} {
		for _, name := range []string{"evenkeel", "std"} {
			b.Run(fmt.Sprintf("origins=%d/reply=%d/%s", c.origins, c.reply, name), func(b *testing.B) {
				listeners := make([]net.Listener, c.origins)
				for i := range listeners {
					listener, err := net.Listen("tcp", "127.0.0.1:0")
					if err != nil {
						b.Fatal(err)
					}
					defer listener.Close()
					listeners[i] = listener
				}
				var heap, stacks float64
				for b.Loop() {
					client := idleClient(name, roots)
					heapBefore, stacksBefore := memoryAfter(time.Second)
					sockets := leaveIdle(b, client.Transport, listeners, config, make([]byte, c.reply))
					heapAfter, stacksAfter := memoryAfter(6 * time.Second)
					heap, stacks = heap+heapAfter-heapBefore, stacks+stacksAfter-stacksBefore
					client.CloseIdleConnections()
					for _, socket := range sockets {
						socket.Close()
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(heap/float64(b.N*idleConns), "heap-B/conn")
				b.ReportMetric(stacks/float64(b.N*idleConns), "stack-B/conn")
			})
		}
	}
}

func idleClient(name string, roots *x509.CertPool) *http.Client {
	config := &tls.Config{RootCAs: roots}
	if name == "std" {
		return &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: idleConns}}
	}
	return &http.Client{Transport: &evenkeel.Transport{TLSClientConfig: config}}
}

func memoryAfter(wait time.Duration) (heap, stacks float64) {
	time.Sleep(wait)
	for range 4 { // It takes several collections to empty each sync.Pool, and to shrink stacks.
		runtime.GC()
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc), float64(m.StackInuse)
}

// leaveIdle makes each request need a conn, by allowing one stream on each and
// ending no reply before all have begun. It returns the server's sockets.
func leaveIdle(b *testing.B, client http.RoundTripper, listeners []net.Listener, config *tls.Config, reply []byte) (sockets []net.Conn) {
	var peers []*h2test.Peer
	var bodies []io.ReadCloser
	for i := range idleConns {
		listener, begun := listeners[i%len(listeners)], make(chan *h2test.Peer, 1)
		go func() { begun <- beginReply(listener, config) }()
		resp, err := client.RoundTrip(simtest.NewRequest(b.Context(), http.MethodGet, "https://"+listener.Addr().String(), nil))
		if err != nil {
			b.Fatal(err)
		}
		peers, bodies = append(peers, <-begun), append(bodies, resp.Body)
	}
	for i, peer := range peers {
		peer.Data(1, true, reply)
		if n, err := io.Copy(io.Discard, bodies[i]); err != nil || int(n) != len(reply) {
			b.Fatal(n, err)
		}
		bodies[i].Close()
		sockets = append(sockets, peer.Conn.(*tls.Conn).NetConn())
	}
	return sockets
}

// beginReply accepts a conn and sends the head for its first request. The client
// reports any failure.
func beginReply(listener net.Listener, config *tls.Config) *h2test.Peer {
	socket, err := listener.Accept()
	if err != nil {
		return nil
	}
	peer, err := h2test.New(tls.Server(socket, config))
	if err != nil {
		return nil
	}
	peer.Serve(func(f h2test.Frame) bool { return !f.End }, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
	peer.Head(1, false, http.StatusOK, "content-type", "text/plain", "date", time.Now().Format(http.TimeFormat))
	return peer
}
