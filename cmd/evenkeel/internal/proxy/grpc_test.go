package proxy

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/h2/h2test"
)

func TestGRPCCallEndsAsItWouldWithoutTheProxy(t *testing.T) {
	t.Parallel()
	const dies = http2.ErrCode(0xffff)
	for code, want := range map[http2.ErrCode]string{
		dies: "14", http2.ErrCodeCancel: "1", http2.ErrCodeInternal: "13", http2.ErrCodeEnhanceYourCalm: "8",
	} {
		for _, begun := range []bool{false, true} {
			r := scripted(t, func(p *h2test.Peer, stream uint32) {
				if begun {
					p.Head(stream, false, 200, "content-type", "application/grpc")
					p.Data(stream, false, make([]byte, 5))
				}
				if code == dies {
					p.Conn.Close()
				} else {
					_ = p.WriteRSTStream(stream, code)
				}
			})
			res := r.do(r.h2, r.request("POST", "/a.B/C", strings.NewReader("\x00\x00\x00\x00\x00"), "Content-Type", "application/grpc", "TE", "trailers"))
			got := fmt.Sprint(res.StatusCode, " ", res.Header.Get("Content-Type"), " ", res.Header.Get("Grpc-Status"), res.Trailer.Get("Grpc-Status"))
			if got != "200 application/grpc "+want {
				t.Errorf("%v, begun %t: got %s", code, begun, got)
			}
		}
	}
}
