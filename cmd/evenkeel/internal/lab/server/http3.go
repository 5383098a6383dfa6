package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel/internal/h3"
)

// offerHTTP3 serves the site's handler with quic-go's defaults on the UDP port of
// the same number, and says so in replies on TCP.
func (s *Site) offerHTTP3() error {
	addr := s.Listener.Addr().(*net.TCPAddr).AddrPort()
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return err
	}
	next, offer := s.Server.Handler, []string{fmt.Sprintf(`h3=":%d"`, addr.Port())}
	s.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Alt-Svc"] = offer
		if strings.HasSuffix(r.Header.Get("Via"), "3 evenkeel") { // The request reached a sidecar over HTTP/3.
			s.shared.onHTTP3.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	server := &http3.Server{
		TLSConfig: s.Server.TLSConfig.Clone(),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.requests.Add(1)
			s.shared.onHTTP3.Add(1)
			next.ServeHTTP(w, r)
		}),
		ConnContext: func(ctx context.Context, c *quic.Conn) context.Context {
			s.shared.countConn(nil, http.StateNew)
			context.AfterFunc(c.Context(), func() { s.shared.countConn(nil, http.StateClosed) })
			return ctx
		},
	}
	go server.Serve(h3.Quiet(socket)) //nolint:errcheck // It ends with the process, and a failure shows in the caller's figures.
	return nil
}
