package clients

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func echoSocket(rw http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/private" {
		http.Error(rw, "members only", http.StatusForbidden)
		return
	}
	conn, err := websocket.Accept(rw, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // It may be closed already.
	conn.SetReadLimit(-1)
	for {
		kind, message, err := conn.Read(r.Context())
		switch {
		case err != nil || string(message) == "crash":
			return
		case string(message) == "leave":
			_ = conn.Close(websocket.StatusGoingAway, "as told")
		default:
			_ = conn.Write(r.Context(), kind, message)
		}
	}
}

func TestWebSocket(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		s, client := w.serve(t, echoSocket), w.client(t)
		client.Timeout = time.Minute
		options := &websocket.DialOptions{HTTPClient: client}

		// A plain request goes first, so that the origin is known to speak HTTP/2 if it does.
		read(t, must(client.Get(s.URL+"/private")).Body)
		if _, resp, err := websocket.Dial(t.Context(), s.URL+"/private", options); err == nil || resp == nil || read(t, resp.Body) != "members only\n" {
			t.Errorf("a refused handshake gave %v, %v", resp, err)
		}

		converse := func() *websocket.Conn {
			ctx, cancel := context.WithCancel(t.Context())
			conn, _, err := websocket.Dial(ctx, s.URL, options)
			cancel() // None of these may reach an upgraded connection.
			client.CloseIdleConnections()
			check(t, err)
			t.Cleanup(func() { _ = conn.CloseNow() })
			conn.SetReadLimit(-1)
			for _, message := range []string{"small", strings.Repeat("large", 50_000)} {
				check(t, conn.Write(t.Context(), websocket.MessageText, []byte(message)))
				_, got, err := conn.Read(t.Context())
				check(t, err)
				if string(got) != message {
					t.Errorf("got %d bytes of %d", len(got), len(message))
				}
			}
			return conn
		}
		after := func(word string) error {
			conn := converse()
			check(t, conn.Write(t.Context(), websocket.MessageText, []byte(word)))
			_, _, err := conn.Read(t.Context())
			return err
		}
		check(t, converse().Close(websocket.StatusNormalClosure, "done"))
		if err := after("leave"); websocket.CloseStatus(err) != websocket.StatusGoingAway {
			t.Errorf("the server's goodbye came as %v", err)
		}
		if err := after("crash"); !errors.Is(err, io.EOF) {
			t.Errorf("a hang-up came as %v", err)
		}

		// The library ends a read by closing the body under it.
		conn := converse()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, _, err := conn.Read(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a read past its deadline gave %v", err)
		}
	})
}
