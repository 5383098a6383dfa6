//go:build unix

package inbound

import (
	"bufio"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

type fileListener interface {
	net.Listener
	File() (*os.File, error)
}

// A busyListener never gets round to accepting.
type busyListener struct {
	fileListener
	closed chan struct{}
}

func (l busyListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l busyListener) Close() error {
	close(l.closed)
	return l.fileListener.Close()
}

func TestDrainAnswersCallersThatWereNotAcceptedYet(t *testing.T) {
	for _, c := range []struct{ network, address, peer string }{
		{"tcp", "127.0.0.1:0", "127.0.0.1"},
		{"unix", filepath.Join(t.TempDir(), "s"), "invalid IP"},
	} {
		port, err := net.Listen(c.network, c.address)
		if err != nil {
			t.Fatal(err)
		}
		l := Serve(busyListener{port.(fileListener), make(chan struct{})}, config.Material{}, handlerFunc(func(s Stream) {
			say(s, s.Conn().Peer.String())
		}), log.New(io.Discard, "", 0))
		callers := make([]net.Conn, 5)
		for i := range callers {
			if callers[i], err = net.Dial(c.network, port.Addr().String()); err != nil {
				t.Fatal(err)
			}
			_, _ = callers[i].Write(wire(get)) // A failure shows as a missing reply.
		}
		l.StopAccepting()
		for _, caller := range callers {
			reply, err := http.ReadResponse(bufio.NewReader(caller), nil)
			if err != nil {
				t.Fatalf("%s: %v", c.network, err)
			}
			if body, _ := io.ReadAll(reply.Body); string(body) != c.peer || !reply.Close {
				t.Errorf("%s: got %q, with close %t", c.network, body, reply.Close)
			}
			reply.Body.Close()
			caller.Close()
		}
		if !l.Drain(t.Context()) {
			t.Errorf("%s: the drain did not finish", c.network)
		}
	}
}
