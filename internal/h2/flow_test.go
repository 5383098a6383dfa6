package h2

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/h2/h2test"
)

func TestSendWindows(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		window := func(size uint32) { s.announce(http2.Setting{ID: http2.SettingInitialWindowSize, Val: size}) }
		window(100)
		c := s.open(s.attempt("PUT", zeros(100_000)))
		s.expectData(100, false)
		window(40) // the stream now owes 60
		s.check(s.peer.WriteWindowUpdate(c.id, 60))
		s.expectNothing()
		window(50)
		s.expectData(10, false)
		s.check(s.peer.WriteWindowUpdate(c.id, 1<<20))
		s.expectData(initialWindow-110, false)

		time.Sleep(time.Second)
		s.peer.Acknowledge(s.expect(http2.FramePing))
		s.starved(true) // No body could be sent here.
		s.check(s.peer.WriteWindowUpdate(0, 1<<20))
		s.expectData(100_000-initialWindow, true)
		s.starved(false)
		if n := s.told().windowStalls; n != 1 {
			s.Errorf("%d stalls were reported for one body", n)
		}

		s.check(s.peer.WriteWindowUpdate(c.id, maxWindow))
		s.expectReset(c.id, http2.ErrCodeFlowControl)
		c.fails(exchange.Failed, "FLOW_CONTROL_ERROR")
	})
}

func TestSmallRequestOvertakesABulkBody(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		s.clog(s.Context())
		s.expect(http2.FrameHeaders)
		s.start(s.attempt("POST", zeros(10)))
		ahead := 0
		for f, _ := s.next(time.Second); f.Type == http2.FrameData && f.StreamID == 1; f, _ = s.next(time.Second) {
			ahead += len(f.Data)
		}
		if f := s.expect(http2.FrameData); ahead > 3*batchSize || f.StreamID != 3 || !f.End {
			s.Errorf("%d bytes went ahead of its head, and then came %v", ahead, f.FrameHeader)
		}
	})
}

type writeCounter struct {
	net.Conn
	writes atomic.Int64
}

func (c *writeCounter) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestWaitingRequestsShareOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe() // holds the first write until it is read
		counter := &writeCounter{Conn: client}
		s := &script{T: t, keeper: newKeeper(t, counter, exchange.Settings{})}
		defer s.conn.Close(exchange.Shutdown)
		synctest.Wait()
		for range 20 {
			s.start(exchange.Attempt{Request: newRequest(t.Context(), "POST", zeros(100)), Reused: true})
		}
		var err error
		s.peer, err = h2test.New(server)
		s.check(err)
		if frames, writes := len(s.sent()), counter.writes.Load(); frames != 2+2*20 || writes != 2 {
			t.Errorf("%d frames took %d writes", frames, writes)
		}
	})
}

// credit sums the client's WINDOW_UPDATEs for a stream, or for the conn.
func credit(frames []h2test.Frame, id uint32) (sum int) {
	for _, f := range frames {
		if f.StreamID == id {
			sum += int(f.Increment)
		}
	}
	return sum
}

// serveRounds sends all that the stream's window allows once per round trip,
// and returns what it allows at the end.
func (c *call) serveRounds(rounds int, rtt time.Duration) int {
	window := defaultStreamWindow
	for range rounds {
		c.peer.Data(c.id, false, make([]byte, window))
		time.Sleep(rtt)
		window = credit(c.sent(), c.id)
	}
	return window
}

func TestReceiveWindowFollowsTheReader(t *testing.T) {
	const rtt = 100 * time.Millisecond
	for name, test := range map[string]struct {
		config      http.HTTP2Config
		pause       time.Duration // after each MiB
		least, most int
	}{
		"fast reader":   {least: maxStreamWindow * 7 / 8, most: maxStreamWindow},
		"slow reader":   {pause: 2 * rtt, least: 1, most: defaultStreamWindow},
		"user's window": {config: http.HTTP2Config{MaxReceiveBufferPerStream: defaultStreamWindow}, least: 1, most: defaultStreamWindow},
	} {
		playCold(t, exchange.Settings{HTTP2: test.config}, func(s *script) {
			time.Sleep(rtt)
			s.announce()
			s.check(s.peer.WriteSettingsAck())
			c := s.download()
			done := make(chan struct{})
			go func() {
				defer close(done)
				for err := error(nil); err == nil; time.Sleep(test.pause) {
					_, err = io.CopyN(io.Discard, c.res.Body, 1<<20)
				}
			}()
			window := c.serveRounds(3, max(rtt, 5*test.pause))
			if window < test.least || window > test.most || len(s.told().asked) > 0 {
				s.Errorf("%s: the window is %d, after PINGs %v", name, window, s.told().asked)
			}
			c.res.Body.Close()
			<-done
		})
	}
}

func TestGrowthIsBounded(t *testing.T) {
	c := &conn{config: config{growWindows: true}, pings: pings{rtt: time.Hour}, createdAt: time.Now()}
	var total int64
	for range 10 {
		w := recvWindow{window: window{size: defaultStreamWindow}}
		for range 10 {
			total += c.grow(&w, w.size)
		}
		if w.size > maxStreamWindow {
			t.Errorf("a window grew to %d", w.size)
		}
	}
	if total != growthBudget {
		t.Errorf("the windows gained %d in all", total)
	}
}

func TestUnreadBodiesHoldNoCreditOfTheConn(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		const downloads = defaultConnWindow / 8 / defaultStreamWindow
		data := make([]byte, defaultStreamWindow)
		for range downloads {
			s.peer.Data(s.download().id, false, data)
		}
		if frames := s.sent(); len(frames) != 1 || credit(frames, 0) != downloads*len(data) {
			s.Errorf("got %+v, want all of the conn's credit and none of the streams'", frames)
		}
	})
}

func TestCappedConnWindow(t *testing.T) {
	const size = 80_000
	play(t, exchange.Settings{HTTP2: http.HTTP2Config{MaxReceiveBufferPerConnection: size}}, func(s *script) {
		unread, padded := s.download(), s.download()
		s.peer.Data(unread.id, false, make([]byte, size/2))
		s.expectNothing()

		for range 40 {
			s.check(s.peer.WriteDataPadded(padded.id, false, nil, make([]byte, 249)))
		}
		if frames := s.sent(); credit(frames, 0) != 10_000 || credit(frames, padded.id) != 10_000 {
			s.Errorf("for padding: %+v", frames)
		}

		unread.res.Body.Close()
		padded.res.Body.Close()
		s.peer.Data(padded.id, false, make([]byte, 10_000))
		if got := credit(s.sent(), 0); got != size/2+10_000 {
			s.Errorf("%d bytes of credit came back for discarded data", got)
		}

		for range 3 {
			s.peer.Data(s.download().id, false, make([]byte, size/2))
		}
		s.expectGoAway(http2.ErrCodeFlowControl)
	})
}
