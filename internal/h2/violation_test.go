package h2

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h2/h2test"
)

// expectGoAway reads up to the client's hanging up, which is to follow a GOAWAY.
func (s *script) expectGoAway(code http2.ErrCode) {
	s.Helper()
	frames := s.sent()
	if n := len(frames); n == 0 || frames[n-1].Type != http2.FrameGoAway || frames[n-1].Code != code {
		s.Errorf("got %+v, want GOAWAY with %v", frames, code)
	}
	s.check(s.peer.Conn.SetReadDeadline(time.Time{}))
	if _, err := s.peer.Next(); err != io.EOF {
		s.Errorf("after GOAWAY: %v", err)
	}
	s.closedFor(exchange.ProtocolError)
}

func TestConnectionErrors(t *testing.T) {
	const protocol, flow, size = http2.ErrCodeProtocol, http2.ErrCodeFlowControl, http2.ErrCodeFrameSize
	type sender func(*h2test.Peer) error
	raw := func(kind http2.FrameType, flags http2.Flags, id uint32, payload string) sender {
		return func(p *h2test.Peer) error { return p.WriteRawFrame(kind, flags, id, []byte(payload)) }
	}
	set := func(id http2.SettingID, value uint32) sender {
		return func(p *h2test.Peer) error { return p.WriteSettings(http2.Setting{ID: id, Val: value}) }
	}
	const whole = http2.FlagHeadersEndHeaders
	for name, test := range map[string]struct {
		code http2.ErrCode
		send []sender
	}{
		"DATA on stream 0":        {protocol, []sender{raw(http2.FrameData, 0, 0, "x")}},
		"DATA on an idle stream":  {protocol, []sender{raw(http2.FrameData, 0, 3, "x")}},
		"HEADERS on an even one":  {protocol, []sender{raw(http2.FrameHeaders, whole, 2, "\x88")}},
		"reset of an idle stream": {protocol, []sender{raw(http2.FrameRSTStream, 0, 9, "\x00\x00\x00\x00")}},
		"credit for an idle one":  {protocol, []sender{raw(http2.FrameWindowUpdate, 0, 9, "\x00\x00\x00\x01")}},
		"PUSH_PROMISE":            {protocol, []sender{raw(http2.FramePushPromise, whole, 1, "\x00\x00\x00\x02")}},
		"stray CONTINUATION":      {protocol, []sender{raw(http2.FrameContinuation, whole, 1, "")}},
		"interrupted block":       {protocol, []sender{raw(http2.FrameHeaders, 0, 1, "\x88"), raw(http2.FramePing, 0, 0, "12345678")}},
		"too much padding":        {protocol, []sender{raw(http2.FrameHeaders, whole|http2.FlagHeadersPadded, 1, "\x09\x88")}},
		"DATA with as much":       {protocol, []sender{raw(http2.FrameData, http2.FlagDataPadded, 1, "\x02x")}},
		"push enabled":            {protocol, []sender{set(http2.SettingEnablePush, 1)}},
		"tiny frames":             {protocol, []sender{set(http2.SettingMaxFrameSize, 1)}},
		"unasked acknowledgement": {protocol, []sender{(*h2test.Peer).WriteSettingsAck}},
		"zero credit":             {protocol, []sender{raw(http2.FrameWindowUpdate, 0, 0, "\x00\x00\x00\x00")}},
		"bad HPACK index":         {http2.ErrCodeCompression, []sender{raw(http2.FrameHeaders, whole, 1, "\xff\x7f")}},
		"cut HPACK":               {http2.ErrCodeCompression, []sender{raw(http2.FrameHeaders, whole, 1, "\x00\x05a")}},
		"short PING":              {size, []sender{raw(http2.FramePing, 0, 0, "1")}},
		"no pad length":           {size, []sender{raw(http2.FrameData, http2.FlagDataPadded, 1, "")}},
		"huge frame":              {size, []sender{raw(http2.FrameData, 0, 1, strings.Repeat("x", minFrameSize+1))}},
		"huge window":             {flow, []sender{set(http2.SettingInitialWindowSize, 1<<31)}},
		"conn window overflow":    {flow, []sender{raw(http2.FrameWindowUpdate, 0, 0, "\x7f\xff\xff\xff")}},
		"stream window overflow":  {flow, []sender{raw(http2.FrameWindowUpdate, 0, 1, "\x00\x00\x00\x01"), set(http2.SettingInitialWindowSize, maxWindow)}},
		"DATA past the window":    {flow, []sender{raw(http2.FrameData, 0, 1, strings.Repeat("x", 101))}},
	} {
		t.Run(name, func(t *testing.T) {
			config := http.HTTP2Config{MaxReadFrameSize: minFrameSize, MaxReceiveBufferPerStream: 100}
			play(t, exchange.Settings{HTTP2: config}, func(s *script) {
				c := s.get()
				for _, send := range test.send {
					s.check(send(s.peer))
				}
				s.expectGoAway(test.code)
				if <-c.done; !errors.Is(c.err, http2.ConnectionError(test.code)) || c.outcome.Unprocessed() {
					s.Errorf("got outcome %d and %v", c.outcome, c.err)
				}
			})
		})
	}
}

func TestServerOfAnotherProtocol(t *testing.T) {
	for greeting, phrase := range map[string]string{
		"HTTP/1.1 400 Bad Request\r\n\r\n":             "looked like an HTTP/1.1 header",
		"\x00\x00\x08\x06\x00\x00\x00\x00\x0012345678": "began with PING",
	} {
		playCold(t, exchange.Settings{}, func(s *script) {
			c := s.get()
			_, _ = io.WriteString(s.peer.Conn, greeting)
			c.fails(exchange.Unanswered, phrase)
			s.closedFor(exchange.ProtocolError)
		})
	}
}

func TestFloods(t *testing.T) {
	const open, closed, answered = 1, 3, 5
	filler := bytes.Repeat([]byte{0x90}, minFrameSize) // one indexed field a byte
	continuation := func(fragment []byte) func(*h2test.Peer, int) {
		return func(p *h2test.Peer, i int) {
			if i == 0 {
				_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: open})
			}
			_ = p.WriteContinuation(open, false, fragment)
		}
	}
	for name, send := range map[string]func(*h2test.Peer, int){
		"PING":               func(p *h2test.Peer, _ int) { _ = p.WritePing(false, [8]byte{}) },
		"PING answers":       func(p *h2test.Peer, _ int) { _ = p.WritePing(true, [8]byte{}) },
		"SETTINGS":           func(p *h2test.Peer, _ int) { _ = p.WriteSettings() },
		"WINDOW_UPDATE":      func(p *h2test.Peer, _ int) { _ = p.WriteWindowUpdate(0, 1) },
		"PRIORITY":           func(p *h2test.Peer, _ int) { _ = p.WritePriority(open, http2.PriorityParam{}) },
		"GOAWAY":             func(p *h2test.Peer, _ int) { _ = p.WriteGoAway(answered, http2.ErrCodeNo, nil) },
		"unknown frames":     func(p *h2test.Peer, _ int) { _ = p.WriteRawFrame(0xee, 0, 0, nil) },
		"resets":             func(p *h2test.Peer, _ int) { _ = p.WriteRSTStream(closed, http2.ErrCodeCancel) },
		"empty DATA":         func(p *h2test.Peer, _ int) { p.Data(answered, false, nil) },
		"DATA after the end": func(p *h2test.Peer, _ int) { p.Data(closed, false, []byte("x")) },
		"1xx heads":          func(p *h2test.Peer, _ int) { p.Head(open, false, 102) },
		"empty CONTINUATION": continuation(nil),
		"endless fields":     continuation(filler),
	} {
		t.Run(name, func(t *testing.T) {
			play(t, exchange.Settings{MaxResponseHeaderBytes: 64 << 10}, func(s *script) {
				s.get()
				s.peer.Reply(s.get().id, "")
				c := s.download()
				s.check(s.peer.Conn.SetReadDeadline(time.Time{}))
				go func() { _, _ = io.Copy(io.Discard, s.peer.Conn) }()
				for i := 0; i < 3*floodBurst && s.conn.status.steady.Load().Retired != exchange.ProtocolError; i++ {
					send(s.peer, i)
				}
				s.closedFor(exchange.ProtocolError)
				if _, err := io.ReadAll(c.res.Body); !errors.Is(err, http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)) {
					s.Errorf("the error is %v", err)
				}
			})
		})
	}
}

func TestUnreadAnswersAreBounded(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		for i := 0; s.peer.WritePing(false, [8]byte{}) == nil; i++ {
			if i > maxBacklog/8 {
				s.Fatal("the client keeps every answer")
			}
			if i%100 == 0 {
				time.Sleep(100 * floodRefill) // too slow for a flood
			}
		}
		s.closedFor(exchange.ProtocolError)
	})
}

func TestChattyServerIsNoFlood(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		const n = 2 * floodBurst
		c := s.open(s.attempt("PUT", zeros(n)))
		s.expectData(n, true)
		for range n {
			s.check(s.peer.WriteWindowUpdate(0, 1))
		}
		s.peer.Head(c.id, false, 200)
		c.response().Body.Close()
		for range n {
			s.peer.Data(c.id, false, []byte("crossed the reset"))
		}
		s.stillWorks()
	})
}
