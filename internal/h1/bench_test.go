package h1

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

var typicalReply = fmt.Sprintf("%sContent-Type: application/json\r\nDate: Mon, 02 Jan 2006 15:04:05 GMT\r\nContent-Length: 256\r\n\r\n%256s", statusOK, "")

// answerAll is a peer that costs little, and allocates nothing.
func answerAll(peer net.Conn) {
	heard, reply := make([]byte, h1wire.SmallestBuffer), []byte(typicalReply)
	for {
		if _, err := peer.Read(heard); err != nil {
			return
		}
		_, _ = peer.Write(reply)
	}
}

// idleKeeper keeps every conn, and costs nothing.
type idleKeeper struct{ exchange.Keeper }

func (idleKeeper) Release(time.Duration) error { return nil }
func (idleKeeper) Closed(exchange.Reason)      {}

// BenchmarkRoundTrip is a GET with a deadline. Its time includes the peer's.
func BenchmarkRoundTrip(b *testing.B) {
	loop := func(b *testing.B, roundTrip func(*http.Request) (*http.Response, error)) {
		base := request(context.Background(), http.MethodGet, nil)
		b.ReportAllocs()
		for b.Loop() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			resp := must(roundTrip(base.WithContext(ctx)))
			must(io.Copy(io.Discard, resp.Body))
			resp.Body.Close()
			cancel()
		}
	}
	for _, m := range media[3:] {
		b.Run(m.name+"/h1", func(b *testing.B) {
			link, peer := m.connect(b)
			go answerAll(peer)
			c := New(link, idleKeeper{}, new(exchange.Settings))
			defer c.Close(exchange.Shutdown)
			loop(b, func(req *http.Request) (*http.Response, error) {
				resp, _, err := c.RoundTrip(exchange.Attempt{Request: req, Context: req.Context(), Reused: true, Gzip: true})
				return resp, err
			})
		})
		b.Run(m.name+"/net-http", func(b *testing.B) {
			m.wrapped = true // which keeps our socket out of it
			link, peer := m.connect(b)
			go answerAll(peer)
			transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return link.Conn, nil }}
			defer transport.CloseIdleConnections()
			loop(b, transport.RoundTrip)
		})
	}
}

func BenchmarkReadHead(b *testing.B) {
	source := new(strings.Reader)
	b.Run("h1", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			source.Reset(typicalReply)
			d := decoder{Decoder: h1wire.Decoder{In: h1wire.Input{Source: source, Size: h1wire.SmallestBuffer}}, headLimit: message.HeadLimit(0)}
			must(d.head(new(http.Response)))
			d.In.Free()
		}
	})
	b.Run("net-http", func(b *testing.B) {
		b.ReportAllocs()
		buffered := bufio.NewReader(source)
		for b.Loop() {
			source.Reset(typicalReply)
			buffered.Reset(source)
			must(http.ReadResponse(buffered, nil))
		}
	})
}
