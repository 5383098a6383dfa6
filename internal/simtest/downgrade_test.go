package simtest

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/h2/h2test"
)

func TestServerThatRequiresHTTP1(t *testing.T) {
	for name, refuse := range map[string]func(*h2test.Peer, uint32){
		"RST_STREAM": func(p *h2test.Peer, id uint32) { _ = p.WriteRSTStream(id, http2.ErrCodeHTTP11Required) },
		"GOAWAY":     func(p *h2test.Peer, _ uint32) { _ = p.WriteGoAway(0, http2.ErrCodeHTTP11Required, nil) },
	} {
		for _, allowed := range []bool{true, false} {
			InWorld(t, func(w *World) {
				var refusals atomic.Int64
				refuseAll := func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
					if p, err := h2test.New(conn); err == nil {
						p.Serve(func(f h2test.Frame) bool {
							if f.End {
								refusals.Add(1)
								refuse(p, f.StreamID)
							}
							return true
						})
					}
				}
				w.Serve("10.0.0.1", true, func(rw http.ResponseWriter, r *http.Request) { _, _ = io.Copy(rw, r.Body) }, func(s *http.Server) {
					s.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": refuseAll}
				})
				w.Protocols = new(http.Protocols)
				w.Protocols.SetHTTP2(true)
				w.Protocols.SetHTTP1(allowed)

				_, echo, err := Fetch(w, Post(w.Context()))
				served, told := err == nil && echo == "data", err != nil && strings.Contains(err.Error(), "HTTP_1_1_REQUIRED")
				if served != allowed || told == allowed || refusals.Load() != 1 {
					w.Errorf("%s, HTTP/1.1 allowed %t: got %q and %v after %d refusals", name, allowed, echo, err, refusals.Load())
				}
			})
		}
	}
}
