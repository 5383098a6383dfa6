package inbound

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/memnet"
)

type handlerFunc func(Stream)

func (f handlerFunc) Serve(s Stream) { f(s) }

// rig is a listener in a synctest bubble.
type rig struct {
	*Listener
	t      *testing.T
	socket *memnet.Listener
}

func listen(t *testing.T, handler handlerFunc) *rig {
	socket := memnet.Listen()
	r := &rig{Serve(socket, config.Material{}, handler, log.New(io.Discard, "", 0)), t, socket}
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		r.Drain(ctx)
	})
	return r
}

// dial connects and sends text.
func (r *rig) dial(text string) net.Conn {
	conn, err := r.socket.DialContext(r.t.Context(), "tcp", "")
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { conn.Close() })
	_, _ = conn.Write(wire(text)) // A refusal may cut it short.
	return conn
}

// wire is text with CRLF for each newline, and a bare LF for each caret.
func wire(text string) []byte {
	return []byte(strings.NewReplacer("\n", "\r\n", "^", "\n").Replace(text))
}

func say(s Stream, text string) {
	s.Reply(Reply{Status: http.StatusOK, Header: http.Header{"Date": {"now"}}, Length: int64(len(text))})
	_ = s.Write([]byte(text))
	_ = s.End(nil)
}

// seenRequest is a request as a handler found it.
type seenRequest struct {
	parsedHead
	body    string
	bodyErr error
}

// served sends data in pieces, and then EOF if asked to. It returns the requests
// that have reached the handler when no more time has passed.
func served(t *testing.T, data []byte, piece int, eof bool) (seen []seenRequest) {
	conn := listen(t, func(s Stream) {
		body, err := io.ReadAll(s)
		head := s.(*http1Stream).head
		head.Header = head.Header.Clone()
		seen = append(seen, seenRequest{head, string(body), err})
		say(s, "")
	}).dial("")
	go io.Copy(io.Discard, conn) //nolint:errcheck // It ends with the connection.
	for part := range slices.Chunk(data, piece) {
		_, _ = conn.Write(part) // A refusal may cut it short.
		synctest.Wait()
	}
	if eof {
		_ = closeWrite(conn)
		synctest.Wait()
	}
	return seen
}
