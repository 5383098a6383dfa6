package proxy

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/internal/memnet"
	"evenkeel.example/evenkeel/internal/message"
)

type handlerFunc func(inbound.Stream)

func (f handlerFunc) Serve(s inbound.Stream) { f(s) }

func TestConnectionHasOneWatchWhateverItCarries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), consuming)
		watches, socket := map[*message.SharedWatch]bool{}, memnet.Listen()
		front := inbound.Serve(socket, config.Material{}, handlerFunc(func(s inbound.Stream) {
			for _, l := range r.plan.Load().listeners {
				l.Serve(s)
			}
			if l, ok := s.Scope().Spare.(*lane); ok && l.context.Watch != nil {
				watches[l.context.Watch] = true
			}
		}), discardLog)
		r.connect = func() (net.Conn, error) { return socket.DialContext(t.Context(), "tcp", "") }
		w := r.dial("")
		for range 5 {
			for _, rest := range []string{"\n", "\n", "Transfer-Encoding: chunked\n\n1\na\n0\n\n"} {
				w.send("PUT / HTTP/1.1\nHost: a\n" + rest)
				w.reply().want(t, http.StatusOK, "")
			}
		}
		front.Drain(t.Context())
		if len(watches) != 1 {
			t.Errorf("got %d watches", len(watches))
		}
	})
}
